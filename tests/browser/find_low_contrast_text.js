// Returns the visible texts of the page, in shadow roots too, whose WCAG contrast is below 4.5. Disabled controls are exempt.
() => {
  const context = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  const parseColor = (color) => {
    context.clearRect(0, 0, 1, 1);
    context.fillStyle = color;
    context.fillRect(0, 0, 1, 1);
    const [red, green, blue, alpha] = context.getImageData(0, 0, 1, 1).data;
    return [red, green, blue, alpha / 255];
  };
  const blendColors = (top, alpha, bottom) => bottom.map((value, index) => alpha * top[index] + (1 - alpha) * value);
  const computeLuminance = (color) =>
    [0.2126, 0.7152, 0.0722].reduce((sum, weight, index) => {
      const value = color[index] / 255;
      return sum + weight * (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
    }, 0);
  const listAncestors = (element) => (element ? [...listAncestors(element.parentElement ?? element.getRootNode().host), element] : []);
  const listElements = (root) => [...root.querySelectorAll("*")].flatMap((element) => [element, ...(element.shadowRoot ? listElements(element.shadowRoot) : [])]);

  return listElements(document.body).flatMap((element) => {
    const text = [...element.childNodes].map((node) => (node.nodeType === Node.TEXT_NODE ? node.data : "")).join("").trim();
    const ancestors = listAncestors(element);
    const isExempt = ancestors.some((ancestor) => ancestor.matches(":disabled, [disabled], [aria-disabled=true], [aria-hidden=true], svg"));
    if (!text || isExempt || !element.getClientRects().length || getComputedStyle(element).visibility !== "visible") return [];
    let [background, opacity] = [[255, 255, 255], 1];
    for (const style of ancestors.map((ancestor) => getComputedStyle(ancestor))) {
      const color = parseColor(style.backgroundColor);
      opacity *= style.opacity;
      background = blendColors(color, color[3] * opacity, background);
    }
    const color = parseColor(getComputedStyle(element).color);
    const luminances = [background, blendColors(color, color[3] * opacity, background)].map(computeLuminance);
    const contrast = (Math.max(...luminances) + 0.05) / (Math.min(...luminances) + 0.05);
    return opacity && contrast < 4.5 ? [`${contrast.toFixed(2)} ${element.closest("[data-testid]")?.dataset.testid} ${text.slice(0, 40)}`] : [];
  });
};
