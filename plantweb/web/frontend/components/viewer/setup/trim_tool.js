// The Trim tab of the set-up.
import { Tool } from "./tool.js";

const TRIMMED_COLOR = "#8a8f98";

/** Excludes frames at the start and the end of the recording. */
export class TrimTool extends Tool {
  constructor(layer) {
    super(layer);
    const setRange = (getRange) =>
      layer.editMarks((marks) => (marks.trim = getRange(this.viewer.displayedFrame ?? 0, ...marks.trim)));
    this.findElement(".start-here").onclick = () => setRange((frame, _, last) => [frame, last]);
    this.findElement(".end-here").onclick = () => setRange((frame, first) => [first, frame]);
    this.findElement(".keep-all").onclick = () => setRange(() => [0, this.viewer.data.frames - 1]);
  }

  getHint() {
    const [first, last] = this.marks.trim;
    return `Frames ${first} to ${last} are measured. Slide to a frame, then start or end there.`;
  }

  renderControls(frame) {
    const [first, last] = this.marks.trim;
    this.findElement(".trim-overlay").hidden = !this.isTrimmed(frame);
    this.findElement(".start-here").disabled = frame === first || frame >= last;
    this.findElement(".end-here").disabled = frame === last || frame <= first;
    this.findElement(".keep-all").disabled = !this.getSpans().length;
  }

  /** Return the timeline spans of the trimmed frames. */
  getSpans() {
    const [first, last] = this.marks.trim;
    const spans = [
      { first: 0, last: first - 1 },
      { first: last + 1, last: this.viewer.data.frames - 1 },
    ];
    return spans
      .filter((span) => span.first <= span.last)
      .map((span) => ({ ...span, color: TRIMMED_COLOR, heightFraction: 1 }));
  }

  isTrimmed(frame) {
    return frame < this.marks.trim[0] || frame > this.marks.trim[1];
  }
}
