// The Shoots tab of the set-up.
import { CLICK_VERB } from "../../shared/pointer.js";
import { sleep } from "../../shared/sleep.js";
import { Tool } from "./tool.js";

const POLL_INTERVAL_MS = 400;

/** Marks each shoot's tip and optionally its base. While no shoot is marked, a worker detects the tips. */
export class ShootTool extends Tool {
  #pendingBaseIndex = null; // the shoot whose base the next tap marks
  #shootCount;
  #detectionStatus = null; // "running", "empty", "failed" or, once any shoot has been marked, "finished"
  #detectionError = ""; // the server's message
  #proposedShootsJson = null;

  isComplete() {
    return this.marks.shoots.length > 0;
  }

  /** Return a sentence about the tip detection to prefix a hint with, or "". */
  describeDetection() {
    const { shoots } = this.marks;
    if (this.#detectionStatus === "running") return "Looking for tips… ";
    if (JSON.stringify(shoots) !== this.#proposedShootsJson) return "";
    return `Found ${shoots.length} moving tip${shoots.length > 1 ? "s" : ""}. `;
  }

  getHint() {
    const clickVerb = CLICK_VERB.toLowerCase();
    if (this.#pendingBaseIndex !== null) {
      return `${CLICK_VERB} the base of plant ${this.#pendingBaseIndex + 1}, where it leaves the soil.`;
    }
    const prefix = this.describeDetection();
    const nextStep = this.layer.tools.ruler.isComplete() ? "" : " Then go to Ruler.";
    if (this.isComplete()) return `${prefix}Drag a ring that is off, or ${clickVerb} a missed tip.${nextStep}`;
    return {
      running: `${prefix}You can also ${clickVerb} each tip yourself.`,
      empty: `No moving plant was found. ${CLICK_VERB} each tip, in any frame where it is easy to see.`,
      failed: this.#detectionError,
      finished: `${CLICK_VERB} the tip of a plant, in any frame where it is easy to see.`,
    }[this.#detectionStatus];
  }

  renderControls() {
    const { shoots } = this.marks;
    if (this.isComplete()) this.#detectionStatus = "finished";
    else if (!this.#detectionStatus) this.#pollProposedTips();
    this.findElement(".detection-progress").hidden = this.#detectionStatus !== "running";
    if (shoots.length !== this.#shootCount || this.layer.activeTool !== this) this.#pendingBaseIndex = null;
    this.#shootCount = shoots.length;
    const tips = shoots.map(({ tip }) => tip);
    this.renderChips("Plant", "shoots", tips);
    [...this.findElement(".chips").children].forEach((chip, index) => this.#renderBaseButton(chip, index));
  }

  getHandles() {
    return this.marks.shoots.flatMap((shoot, index) =>
      ["tip", "base"].filter((part) => shoot[part]).map((part) => ({ ...shoot[part], part, index })),
    );
  }

  drawMarks(painter, marks, frame) {
    marks.shoots.forEach(({ tip, base }, index) => {
      const color = this.getColor(index);
      const drawPoint = (point, name, shape) => {
        const isInOtherFrame = point.frame !== frame;
        const label = `${name} ${index + 1}${isInOtherFrame ? ` in frame ${point.frame}` : ""}`;
        painter.drawMarker(point, { color, shape, label, dashed: isInOtherFrame });
      };
      if (tip.frame === frame && base) painter.drawPolyline([tip, base], { color, width: 1, dashed: true });
      drawPoint(tip, "Tip", "ring");
      if (base) drawPoint(base, "Base", "square");
    });
  }

  onTap(point, frame, handle) {
    if (this.layer.tools.trim.isTrimmed(frame)) return;
    const index = this.#pendingBaseIndex;
    this.#pendingBaseIndex = null;
    if (index !== null) this.layer.editMarks((marks) => (marks.shoots[index].base = { ...point, frame }));
    else if (!handle) this.layer.editMarks((marks) => marks.shoots.push({ tip: { ...point, frame }, base: null }));
  }

  moveHandle(marks, { part, index }, point, frame) {
    if (!this.layer.tools.trim.isTrimmed(frame)) marks.shoots[index][part] = { ...point, frame };
  }

  /** Render the button of `chip` that marks or clears the base of shoot `index`. */
  #renderBaseButton(chip, index) {
    const button =
      chip.querySelector(".base") ?? Object.assign(document.createElement("button"), { className: "base" });
    if (!button.parentNode) chip.firstElementChild.after(button);
    const hasBase = Boolean(this.marks.shoots[index].base);
    const text = hasBase ? "Clear base" : "Mark base";
    if (button.textContent !== text) button.textContent = text;
    button.ariaLabel = `${text} of plant ${index + 1}`;
    button.title = "Optional: without a mark, plantweb finds the base itself";
    button.ariaPressed = this.#pendingBaseIndex === index;
    button.onclick = () => {
      this.#pendingBaseIndex = hasBase || this.#pendingBaseIndex === index ? null : index;
      this.layer.editMarks((marks) => (marks.shoots[index].base = null));
    };
  }

  /** Poll until the worker has finished. Its tips become ordinary marks, unless the user has marked one by then. */
  async #pollProposedTips() {
    const { viewer, layer } = this;
    const isStillNeeded = () => this.#detectionStatus === "running" && !this.isComplete() && !viewer.signal.aborted;
    this.#detectionStatus = "running";
    let result = {};
    while (isStillNeeded() && !result.tips && !result.error) {
      result = await fetch(`${viewer.data.url}tips`, { signal: viewer.signal })
        .then((response) => response.json())
        .catch(() => ({}));
      if (!result.tips) await sleep(POLL_INTERVAL_MS);
    }
    if (!isStillNeeded()) return;
    const isUserIdle =
      layer.activeTool === this || (layer.activeTool === layer.tools.ruler && !this.marks.ruler.ends.length);
    if (!result.tips?.length) {
      if (isUserIdle) layer.activeTool = this;
      this.#detectionError = result.error;
      this.#detectionStatus = result.error ? "failed" : "empty";
      return viewer.refresh();
    }
    const shoots = result.tips.map((tip) => ({ tip, base: null }));
    this.#proposedShootsJson = JSON.stringify(shoots);
    layer.editMarks((marks) => (marks.shoots = shoots), { proposed: true });
    const isInitialView = viewer.viewport.zoom === 1 && viewer.timeline.targetFrame === viewer.data.start;
    if (isUserIdle && isInitialView && !layer.tools.ruler.proposedRuler) viewer.timeline.goToFrame(shoots[0].tip.frame);
  }
}
