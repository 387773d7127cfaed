// The adapter between a component class and Streamlit's component API.

/** How long a click on a link or button suppresses reruns, which could interrupt the navigation to another page. */
export const RERUN_SUPPRESSION_MS = 4000;

/**
 * Create the function that Streamlit calls, for a class with constructor(root, data), update(component) and close().
 *
 * Streamlit calls it again on every change of data or theme. It calls the returned cleanup function when the component
 * is unmounted, but also when one call is superseded by the next.
 */
export function createMountFunction(rootSelector, ComponentClass) {
  return (component) => {
    const root = component.parentElement.querySelector(rootSelector);
    root.instance ??= new ComponentClass(root, component.data);
    root.instance.update(component);
    return () => root.isConnected || root.instance.close();
  };
}
