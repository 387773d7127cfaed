/** Create a `tag` element with the given text and properties. */
export const createElement = (tag, textContent = "", properties = {}) =>
  Object.assign(document.createElement(tag), { textContent, ...properties });
