// The Crop tab of the set-up.
import { CLICK_VERB } from "../../shared/pointer.js";
import { computeDistance } from "../geometry.js";
import { Tool } from "./tool.js";

const CROP_COLOR = "#fff";
const MIN_CROP_SIDE_PX = 32; // the tracker rejects a smaller crop

/**
 * Crops a scan series. The crop is in the pixels of the reference frame, the first readable scan.
 * Later scans may be stored upside down, so it is editable only in that frame.
 */
export class CropTool extends Tool {
  constructor(layer) {
    super(layer);
    this.findElement(".clear-crop").onclick = () => layer.editMarks((marks) => (marks.crop = null));
  }

  onActivate() {
    this.viewer.timeline.goToFrame(this.#getReferenceFrame());
  }

  isComplete() {
    return Boolean(this.marks.crop);
  }

  getHint(frame) {
    const referenceFrame = this.#getReferenceFrame();
    if (frame !== referenceFrame) {
      return `Do the roots stay inside, in frames that lie the same way up as frame ${referenceFrame}? The crop is changed there.`;
    }
    return `To leave out labels and edges, drag the corners, or ${CLICK_VERB.toLowerCase()} where one should be.`;
  }

  renderControls() {
    this.findElement(".clear-crop").disabled = !this.isComplete();
  }

  getHandles(frame) {
    return frame === this.#getReferenceFrame() ? this.#getCorners(this.marks) : [];
  }

  drawMarks(painter, marks, frame) {
    const corners = this.#getCorners(marks);
    if (marks.crop) {
      painter.shadeOutsideRectangle(corners[0], corners[2]);
      painter.drawPolyline([...corners, corners[0]], { color: CROP_COLOR, width: 1 });
    }
    if (this.layer.activeTool === this && frame === this.#getReferenceFrame()) {
      painter.drawMarkers(corners, { color: CROP_COLOR, shape: "square" });
    }
  }

  onTap(point, frame) {
    const [nearestCorner] = this.getHandles(frame).sort(
      (a, b) => computeDistance(a, point) - computeDistance(b, point),
    );
    if (nearestCorner) this.layer.editMarks((marks) => this.moveHandle(marks, nearestCorner, point));
  }

  moveHandle(marks, { index }, point) {
    const oppositeCorner = this.#getCorners(marks)[(index + 2) % 4];
    const [[left, right], [top, bottom]] = ["x", "y"].map((axis) =>
      [Math.round(point[axis]), oppositeCorner[axis]].sort((a, b) => a - b),
    );
    if (Math.min(right - left, bottom - top) >= MIN_CROP_SIDE_PX) marks.crop = [left, top, right + 1, bottom + 1];
  }

  /** Return the corners clockwise from the top left, each on the outermost pixel inside the crop. */
  #getCorners({ crop }) {
    const { width, height } = this.viewer.data;
    const [left, top, right, bottom] = crop ?? [0, 0, width, height];
    return [
      { x: left, y: top, index: 0 },
      { x: right - 1, y: top, index: 1 },
      { x: right - 1, y: bottom - 1, index: 2 },
      { x: left, y: bottom - 1, index: 3 },
    ];
  }

  #getReferenceFrame() {
    let frame = this.viewer.data.start;
    while (this.viewer.unreadableFrames.has(frame)) frame++;
    return frame;
  }
}
