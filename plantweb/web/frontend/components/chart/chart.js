// A Plotly figure. A click on a point sends that point's customdata to Python.
// Without a figure, the component only preloads Plotly while the user reads the page, which takes over a second.
import { createMountFunction } from "../shared/mount.js";
import { IS_TOUCH_DEVICE } from "../shared/pointer.js";

const MODE_BAR_BUTTONS = ["zoomIn2d", "zoomOut2d", "resetScale2d"];
const PLOTLY_CONFIG = { displaylogo: false, showTips: false, displayModeBar: true, modeBarButtons: [MODE_BAR_BUTTONS] };
const PRELOAD_DELAY_MS = 1500; // the page's own scripts load first
const LOAD_ERROR_MESSAGE = "The chart did not load. Check that plantweb is still running, and load the page again.";

let plotlyLoading = null;

/** Load the script at `src` once, and resolve to whether that succeeded. After a failure, the next call retries. */
function loadPlotly(src) {
  return (plotlyLoading ??= new Promise((resolve) => {
    const onload = () => resolve(true);
    const onerror = () => {
      plotlyLoading = null;
      resolve(false);
    };
    document.head.append(Object.assign(document.createElement("script"), { src, onload, onerror }));
  }));
}

/** Load Plotly and draw a hidden chart, because the first chart takes four times as long as later ones. */
async function warmUpPlotly(src) {
  if (!(await loadPlotly(src))) return;
  const container = Object.assign(document.createElement("div"), { style: "position: fixed; visibility: hidden" });
  const createAxis = () => ({ automargin: true, title: { text: "a<br>b" } });
  const traces = ["lines", "markers"].map((mode) => ({ mode, x: [0, 1], y: [0, 1] }));
  const layout = { xaxis: createAxis(), yaxis: createAxis() };
  await Plotly.react(document.body.appendChild(container), traces, layout, PLOTLY_CONFIG);
  Plotly.purge(container);
  container.remove();
}

/** Draws a figure, and redraws it when its data, width or theme changes. */
class Chart {
  #root;
  #component;
  #resizeObserver = new ResizeObserver(() => this.#drawFigure());
  #renderKey; // the inputs of the last drawing, which most reruns leave unchanged
  #dragMode = !IS_TOUCH_DEVICE && "zoom"; // on a touch screen, a drag must scroll the page
  #didLastTouchScroll = false; // Plotly reports the end of such a touch as a click

  constructor(root) {
    this.#root = root;
    root.onpointerdown = root.onpointercancel = ({ type }) => {
      this.#didLastTouchScroll = type === "pointercancel";
    };
    // Until the axes are reset, a drag pans a zoomed chart. Otherwise only its middle could be seen.
    root.onclick = ({ target }) => {
      const button = target.closest(".modebar-btn");
      if (!IS_TOUCH_DEVICE || !button) return;
      this.#dragMode = button.dataset.val !== "reset" && "pan";
      Plotly.relayout(root, "dragmode", this.#dragMode);
    };
  }

  update(component) {
    const { figure, height, script } = component.data;
    if (!figure) {
      // On `window`, so that the speed benchmark can await it.
      setTimeout(() => (window.plotlyWarmUp ??= warmUpPlotly(script)), PRELOAD_DELAY_MS);
      return;
    }
    this.#component = component;
    this.#root.style.height = height;
    this.#resizeObserver.observe(this.#root);
    this.#drawFigure();
  }

  close() {
    this.#resizeObserver.disconnect();
    if (this.#renderKey) Plotly.purge(this.#root);
  }

  async #drawFigure() {
    const root = this.#root;
    if (!(await loadPlotly(this.#component.data.script))) {
      root.textContent = LOAD_ERROR_MESSAGE;
      return;
    }
    const { color, fontFamily: family } = getComputedStyle(root);
    const { figure, template } = this.#component.data;
    const { clientWidth: width, clientHeight: height } = root;
    const renderKey = [figure, color, width].join();
    if (!width || renderKey === this.#renderKey) return;
    this.#renderKey = renderKey;
    const { data, layout } = JSON.parse(figure);
    const style = {
      template,
      width,
      height,
      font: { color, family, size: 13 },
      modebar: { color, activecolor: color },
    };
    await Plotly.react(root, data, { ...layout, ...style, dragmode: this.#dragMode, uirevision: true }, PLOTLY_CONFIG);
    root.removeAllListeners("plotly_click");
    root.on("plotly_click", ({ points: [{ customdata }] }) => {
      if (!this.#didLastTouchScroll) this.#component.setTriggerValue("clicked", customdata);
    });
  }
}

export default createMountFunction(".plantweb-chart", Chart);
