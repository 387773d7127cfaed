// Draws the report's charts, and resizes them for the screen and for printing.
const PRINT_WIDTH_PX = 680; // the width of A4 inside its margins, which also fits Letter
const DARK_THEME_QUERY = matchMedia("(prefers-color-scheme: dark)");
// No single gray has a contrast of 4.5 in both themes. These are the values of --soft in report.css.
const TEXT_COLORS = { light: "#56615a", dark: "#a5b1a9" };
const template = {{ template | tojson }};
const getTextColor = (isPrinting) => TEXT_COLORS[DARK_THEME_QUERY.matches && !isPrinting ? "dark" : "light"];
const getAxisLength = ({ range }) => Math.abs(range[1] - range[0]);

for (const figureScript of document.querySelectorAll(".chart script")) {
  const { data: traces, layout } = JSON.parse(figureScript.textContent);
  const container = figureScript.previousElementSibling;
  const heightPerWidth = layout.images ? getAxisLength(layout.yaxis) / getAxisLength(layout.xaxis) : null;
  const defaultHeight = layout.height;
  // Set the container's height for `width`, and return the matching layout properties.
  const resizeContainer = (width, isPrinting) => {
    const height = heightPerWidth
      ? Math.min(isPrinting ? 420 : 600, layout.margin.t + width * heightPerWidth)
      : defaultHeight * (isPrinting ? 0.8 : 1);
    container.style.height = `${height}px`;
    const color = getTextColor(isPrinting);
    return { width, height, font: { family: "system-ui, sans-serif", color, size: isPrinting ? 10 : 13 } };
  };
  // On a touch screen, a drag must scroll the page.
  if (matchMedia("(pointer: coarse)").matches) layout.dragmode = false;
  if (!window.Plotly) break;

  // The browser prints before a chart can observe the paper's width, so the width is set explicitly.
  let isPrinting = false;
  // A chart in a closed <details> is drawn when that opens. Plotly throws on a width of 0, as in a hidden frame.
  const resizeChart = () => {
    const width = isPrinting ? PRINT_WIDTH_PX : container.clientWidth;
    const isCurrent = width === container.layout?.width && container.layout.font.color === getTextColor(isPrinting);
    if (!width || isCurrent || container.closest("details:not([open])")) return;
    const size = resizeContainer(width, isPrinting);
    if (container.layout) {
      Plotly.relayout(container, size);
    } else {
      container.replaceChildren(); // removes the fallback text, which remains where scripts do not run
      Plotly.newPlot(container, traces, { ...layout, ...size, template }, { displayModeBar: false });
    }
  };
  resizeChart();
  document.addEventListener("toggle", resizeChart, true); // the event does not bubble
  addEventListener("resize", resizeChart);
  DARK_THEME_QUERY.addEventListener("change", resizeChart);
  for (const eventName of ["beforeprint", "afterprint"]) {
    addEventListener(eventName, () => {
      isPrinting = eventName === "beforeprint";
      resizeChart();
    });
  }
}
