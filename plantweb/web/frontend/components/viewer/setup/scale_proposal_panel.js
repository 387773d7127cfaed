// The scales that the server has found in the images: a ruler's ticks, a file's resolution and a dish's outline.

const CIRCLE_SEGMENT_COUNT = 72;

function createElement(tagName, properties) {
  return Object.assign(document.createElement(tagName), properties);
}

/** Offers each proposal with a button. It creates its own elements, and sets `rulerTool`'s part of the marks. */
export class ScaleProposalPanel {
  #rulerTool;
  #panel = createElement("div", { className: "scale-proposals", ariaLive: "polite", hidden: true });
  #confirmButton; // beside the hint, which asks about the ruler
  #renderedKey;
  #hasSoughtRuler = false;

  constructor(rulerTool) {
    this.#rulerTool = rulerTool;
    this.#confirmButton = createElement("button", { className: "use-ruler", textContent: "Use this ruler" });
    this.#confirmButton.hidden = true;
    this.#confirmButton.onclick = () => this.#useRuler();
    rulerTool.findElement(".hint-row").append(this.#confirmButton);
    rulerTool.findElement("[data-tool=ruler]").parentElement.prepend(this.#panel);
  }

  render() {
    const tool = this.#rulerTool;
    const isAskedInHint = Boolean(this.#isToolActive && tool.proposedRuler && !tool.layer.isLocked);
    this.#confirmButton.hidden = !isAskedInHint;
    if (isAskedInHint && !this.#hasSoughtRuler) {
      this.#hasSoughtRuler = true;
      const { frame } = tool.proposedRuler.ends[0];
      // Deferred, because a seek renders the controls again.
      if (frame !== tool.viewer.timeline.targetFrame) queueMicrotask(() => tool.viewer.timeline.goToFrame(frame));
    }
    const rows = this.#listRows(isAskedInHint);
    const key = JSON.stringify(rows);
    if (key === this.#renderedKey) return; // replacing a button would drop its focus, or a click in progress
    this.#renderedKey = key;
    this.#panel.hidden = !rows.length;
    this.#panel.replaceChildren(
      ...rows.map(({ text, isWarning, buttons }) => {
        const row = createElement("div", { className: "row" });
        row.append(
          createElement("p", { textContent: text, className: isWarning ? "scale-warning" : "" }),
          ...buttons.map(([textContent, onclick]) => createElement("button", { textContent, onclick })),
        );
        return row;
      }),
    );
  }

  /** Draw the outline of the proposed dish, while its sizes are on offer. */
  drawDish(painter, style, frame) {
    const { dish } = this.#proposals;
    if (!dish || !this.#areAlternativesShown || this.#rulerTool.areAllInOtherFrames(dish.ends, frame)) return;
    const [start, end] = dish.ends;
    const radius = { x: (end.x - start.x) / 2, y: (end.y - start.y) / 2 };
    const [segmentCount, scale, firstAngle] =
      dish.shape === "round" ? [CIRCLE_SEGMENT_COUNT, 1, 0] : [4, Math.SQRT2, Math.PI / 4];
    const outline = Array.from({ length: segmentCount + 1 }, (_, index) => {
      const angle = firstAngle + (2 * Math.PI * index) / segmentCount;
      const [cosine, sine] = [scale * Math.cos(angle), scale * Math.sin(angle)];
      return {
        x: start.x + radius.x * (1 + cosine) - radius.y * sine,
        y: start.y + radius.y * (1 + cosine) + radius.x * sine,
      };
    });
    painter.drawPolyline(outline, style);
  }

  get #proposals() {
    return this.#rulerTool.viewer.data.scale_proposals;
  }

  get #isToolActive() {
    return this.#rulerTool.layer.activeTool === this.#rulerTool;
  }

  get #areAlternativesShown() {
    return this.#isToolActive || !this.#rulerTool.isComplete();
  }

  #listRows(isAskedInHint) {
    const { warning, ruler, resolution, dish } = this.#proposals;
    const rows = [];
    if (warning || (ruler && !isAskedInHint)) {
      const text = warning ?? "A millimetre ruler was found in the frame.";
      const buttons = isAskedInHint ? [] : [["Use the ruler’s ticks", () => this.#useRuler()]];
      rows.push({ text, isWarning: Boolean(warning), buttons });
    }
    if (resolution && this.#areAlternativesShown) {
      const useResolution = () => this.#editRuler({ ends: [], given_mm_per_px: resolution.mm_per_px });
      const text = `If it is true to size, ${resolution.description} gives the scale.`;
      rows.push({ text, buttons: [["Use this resolution", useResolution]] });
    }
    if (dish && this.#areAlternativesShown) {
      const useWidth = (widthMm) => this.#editRuler({ ends: dish.ends, length_mm: widthMm });
      const buttons = dish.widths_mm.map((widthMm) => [`${widthMm} mm`, () => useWidth(widthMm)]);
      rows.push({ text: `If the dashed outline is a ${dish.shape} dish, choose its width:`, buttons });
    }
    return rows;
  }

  #useRuler() {
    const { ends, length_mm: lengthMm } = this.#proposals.ruler;
    this.#editRuler({ ends, length_mm: lengthMm });
  }

  #editRuler(fields) {
    this.#rulerTool.layer.editMarks((marks) => Object.assign(marks.ruler, structuredClone(fields)));
  }
}
