// The Ruler tab of the set-up.
import { CLICK_VERB } from "../../shared/pointer.js";
import { computeDistance } from "../geometry.js";
import { ScaleProposalPanel } from "./scale_proposal_panel.js";
import { Tool } from "./tool.js";

const RULER_COLOR = "#f0e442";
const MIN_TICK_SPACING_PX = 3; // on screen; denser ticks would hide the ruler that they are compared with
const TYPING_DEBOUNCE_MS = 800; // so that the first characters of a length are neither saved nor reported as invalid

function drawTicks(painter, [start, end], lengthMm) {
  const { scale } = painter.viewport;
  const lengthPx = computeDistance(end, start);
  if (!lengthPx) return;
  const direction = { x: (end.x - start.x) / lengthPx, y: (end.y - start.y) / lengthPx };
  const pxPerMm = lengthPx / lengthMm;
  let spacingMm = 1; // then 5, 10, 50, 100, ...
  for (let level = 0; spacingMm * pxPerMm * scale < MIN_TICK_SPACING_PX; level++) spacingMm *= level % 2 ? 2 : 5;
  const ticks = [];
  for (let offsetMm = 0; offsetMm <= lengthMm; offsetMm += spacingMm) {
    const tickLengthPx = (offsetMm % 10 === 0 ? 16 : offsetMm % 5 === 0 ? 11 : 7) / scale;
    const origin = { x: start.x + direction.x * offsetMm * pxPerMm, y: start.y + direction.y * offsetMm * pxPerMm };
    ticks.push([origin, { x: origin.x - direction.y * tickLengthPx, y: origin.y + direction.x * tickLengthPx }]);
  }
  painter.drawPolylines(ticks, { color: RULER_COLOR, width: 1 });
}

/** Sets the scale from two points on a ruler and the distance between them. */
export class RulerTool extends Tool {
  #input = this.findElement(".length");
  #proposalPanel = new ScaleProposalPanel(this);
  #debounceTimer = null; // set while the input has text that has not been sent
  #lengthError = null; // {text, message}, the server's verdict on the last invalid text
  #displayedLengthMm; // the stored length that the input was last synchronized with

  constructor(layer) {
    super(layer);
    const input = this.#input;
    input.oninput = () => {
      clearTimeout(this.#debounceTimer);
      this.#debounceTimer = setTimeout(() => this.#sendLength(), TYPING_DEBOUNCE_MS);
      this.viewer.refresh();
    };
    input.onchange = input.onblur = () => {
      this.#sendLength();
      if (!input.value.trim()) input.value = this.marks.ruler.length_mm ?? "";
    };
    this.findElement(".clear-ruler").onclick = () => {
      if (this.hasInvalidLength) input.value = this.marks.ruler.length_mm ?? "";
      const cleared = this.marks.ruler.ends.length ? { ends: [] } : { given_mm_per_px: null };
      layer.editMarks((marks) => Object.assign(marks.ruler, cleared));
    };
  }

  get hasInvalidLength() {
    return this.#lengthError?.text === this.#input.value;
  }

  /** The ruler that was found in the image, while it is drawn in place of a marked one. Otherwise null. */
  get proposedRuler() {
    return this.marks.ruler.ends.length ? null : this.viewer.data.scale_proposals.ruler;
  }

  onResponse({ length_error: lengthError }) {
    this.#lengthError = lengthError ?? this.#lengthError;
  }

  isComplete() {
    const { ends, length_mm: lengthMm, given_mm_per_px: givenMmPerPx } = this.marks.ruler;
    return Boolean(ends.length ? ends.length === 2 && lengthMm : givenMmPerPx);
  }

  getHint(frame) {
    const { ends } = this.marks.ruler;
    if (this.areAllInOtherFrames(ends, frame)) {
      return `The ruler is marked in frame ${ends[0].frame}. ${CLICK_VERB} the frame to go there.`;
    }
    const prefix = this.layer.tools.shoots?.describeDetection() ?? "";
    if (this.proposedRuler) return `${prefix}Do the yellow ticks fit the ruler?`;
    if (ends.length === 0) return `${prefix}${CLICK_VERB} a line on the ruler, or one end of anything of known size.`;
    if (ends.length === 1) return `${CLICK_VERB} a line far from the first, or the other end. Zoom in to be exact.`;
    if (this.isComplete()) return "Check that the yellow ticks lie on the ruler’s lines. Drag an end if not.";
    return "Under the frame, type how many millimetres apart the two rings are.";
  }

  renderControls() {
    const { ends, length_mm: lengthMm } = this.marks.ruler;
    const input = this.#input;
    // The user's own spelling stays while they type. Otherwise the input shows the millimeters that are stored.
    const isEditing = input.matches(":focus") || this.#debounceTimer || this.viewer.syncClient.hasPendingEvents;
    if (lengthMm !== this.#displayedLengthMm && !isEditing && !this.hasInvalidLength) {
      input.value = lengthMm ?? "";
      this.#displayedLengthMm = lengthMm;
    }
    const isInvalid = this.hasInvalidLength;
    const remedy = `Correct it, or empty the field${lengthMm ? ` to keep ${lengthMm} mm` : ""}.`;
    const textContent = isInvalid ? `${this.#lengthError.message} ${remedy}` : "";
    Object.assign(this.findElement("#length-error"), { textContent, hidden: !isInvalid });
    input.ariaInvalid = isInvalid;
    this.findElement(".clear-ruler").disabled = !ends.length && !this.isComplete();
    this.#proposalPanel.render();
  }

  getHandles(frame) {
    return this.getVisiblePoints(this.marks.ruler.ends, frame);
  }

  drawMarks(painter, marks, frame) {
    const { ends, length_mm: lengthMm } = this.proposedRuler ?? marks.ruler;
    this.#proposalPanel.drawDish(painter, { color: RULER_COLOR, width: 1, dashed: true }, frame);
    if (this.areAllInOtherFrames(ends, frame)) return;
    const hasScale = ends.length === 2 && lengthMm;
    painter.drawPolyline(ends, { color: RULER_COLOR, width: 1 });
    if (hasScale) drawTicks(painter, ends, lengthMm);
    const isProposed = Boolean(this.proposedRuler);
    const labels = hasScale ? ["0", `${lengthMm} mm${isProposed ? "?" : ""}`] : [];
    const style = { color: RULER_COLOR, dashed: isProposed };
    ends.forEach((end, index) => painter.drawMarker(end, { ...style, label: labels[index] }));
  }

  onTap(point, frame) {
    const { ends } = this.marks.ruler;
    // A distance between points in two different scans is meaningless.
    if (this.areAllInOtherFrames(ends, frame)) this.viewer.timeline.goToFrame(ends[0].frame);
    else if (ends.length < 2) this.layer.editMarks((marks) => marks.ruler.ends.push({ ...point, frame }));
  }

  moveHandle(marks, { index }, point, frame) {
    marks.ruler.ends[index] = { ...point, frame };
  }

  /** Send the typed text, which the server parses. Empty or invalid text leaves the stored length as it is. */
  async #sendLength() {
    if (!this.#debounceTimer) return;
    clearTimeout(this.#debounceTimer);
    this.#debounceTimer = null;
    if (!this.#input.value.trim()) return;
    const { syncClient } = this.viewer;
    const previousLengthMm = this.marks.ruler.length_mm;
    syncClient.sendEvent({ length_text: this.#input.value });
    this.viewer.refresh();
    await syncClient.waitForPendingEvents();
    const { ruler } = this.marks;
    if (ruler.length_mm === previousLengthMm) return;
    this.layer.addUndoStep("ruler", { ...ruler, length_mm: previousLengthMm }, ruler);
  }
}
