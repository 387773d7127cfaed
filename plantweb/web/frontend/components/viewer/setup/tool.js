// The base class of the set-up tools.

/**
 * One tab of the set-up layer. It edits its own part of the marks, through `layer.editMarks`.
 * A subclass implements getHint(frame) and overrides the hooks that it needs.
 */
export class Tool {
  #chipsKey; // the frames that the chips were last rendered for

  constructor(layer) {
    this.layer = layer;
    this.viewer = layer.viewer;
  }

  get marks() {
    return this.layer.marks;
  }

  onActivate() {}
  onTap(point, frame, handle) {}
  renderControls(frame) {}
  drawMarks(painter, marks, frame) {}

  /** Move `handle` to `point` by modifying `marks` in place. */
  moveHandle(marks, handle, point, frame) {}

  isComplete() {
    return false;
  }

  getHandles(frame) {
    return [];
  }

  findElement(selector) {
    return this.viewer.findElement(selector);
  }

  /**
   * Return the `points` that are visible in `frame`, each with its index. A scan shows only its own points, because
   * another scan may be stored upside down, where they would appear misplaced.
   */
  getVisiblePoints(points, frame) {
    return points
      .map((point, index) => ({ ...point, index }))
      .filter((point) => this.viewer.data.kind !== "roots" || point.frame === frame);
  }

  /** Return whether there are `points` and all of them belong to scans other than `frame`. */
  areAllInOtherFrames(points, frame) {
    return points.length > 0 && !this.getVisiblePoints(points, frame).length;
  }

  getColor(index) {
    const { colours: colors } = this.viewer.data;
    return colors[index % colors.length];
  }

  /** Render a chip for each of `points`, with buttons that go to its frame and remove it from `marks[part]`. */
  renderChips(noun, part, points) {
    const chipsKey = JSON.stringify(points.map(({ frame }) => frame));
    if (chipsKey === this.#chipsKey) return;
    this.#chipsKey = chipsKey;
    const chips = points.map(({ frame }, index) => {
      const chip = this.findElement(".chip-template").content.firstElementChild.cloneNode(true);
      const [showButton, removeButton] = chip.querySelectorAll("button");
      chip.style.setProperty("--color", this.getColor(index));
      showButton.textContent = `${noun} ${index + 1}`;
      showButton.onclick = () => this.viewer.timeline.goToFrame(frame);
      removeButton.ariaLabel = removeButton.title = `Remove ${noun.toLowerCase()} ${index + 1}`;
      removeButton.onclick = () => this.layer.editMarks((marks) => marks[part].splice(index, 1));
      return chip;
    });
    this.findElement(".chips").replaceChildren(...chips);
  }
}
