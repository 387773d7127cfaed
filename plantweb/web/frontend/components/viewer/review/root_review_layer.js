// The review layer for roots.
import { CLICK_VERB, IS_TOUCH_DEVICE } from "../../shared/pointer.js";
import { ReviewLayer, STATUS_STYLES } from "./review_layer.js";
import { createDrawMode, createRedrawMode, createShortenMode, createTraceMode } from "./root_drawing.js";
import { RootList } from "./root_list.js";
import { drawPlantNumbers, drawRoots } from "./root_overlay.js";

const ROOT_CLASSES = ["primary", "seminal", "lateral"];
// Appended to the charts' palette when coloring by identity. Color-blind users can distinguish them too.
const EXTRA_TRACK_COLORS = ["#f0e442", "#fff"];
const ROOT_CLASS_SHORTCUTS = { primary: "1", seminal: "2", lateral: "3" };
// Among hundreds of tips, a finger that starts a scroll or a pan would always hit one.
const DRAG_REQUIRES_SELECTION = IS_TOUCH_DEVICE;
const USAGE_HINT = DRAG_REQUIRES_SELECTION
  ? "Tap a root to correct it."
  : "Click a root to correct it, or drag its tip.";

const compareRoots = (a, b) =>
  a.plant - b.plant || ROOT_CLASSES.indexOf(a.root_class) - ROOT_CLASSES.indexOf(b.root_class) || a.track - b.track;

/** Shows each root's centerline and tip, colored by class or by identity. */
export class RootReviewLayer extends ReviewLayer {
  noun = "root";
  doubtfulNoun = "root";
  trackList = new RootList(this);
  #colorScheme = "class"; // or "identity" or "none"
  #colorSchemeButtons;
  #colorsByName; // of each root class, and of "doubtful"
  #zoomTarget = null; // {track, frame} of the root to zoom to, until its overlay has loaded

  constructor(viewer) {
    super(viewer);
    this.#colorSchemeButtons = viewer.root.querySelectorAll("[data-color-scheme]");
    for (const button of this.#colorSchemeButtons) {
      button.onclick = () => {
        this.#colorScheme = button.dataset.colorScheme;
        viewer.refresh();
      };
    }
  }

  update(data) {
    super.update(data);
    const style = getComputedStyle(this.viewer.root);
    this.#colorsByName = new Map(
      [...ROOT_CLASSES, "doubtful"].map((name) => [name, style.getPropertyValue(`--${name}`)]),
    );
  }

  getVisitKey({ track }) {
    return track;
  }

  showSpan({ track, frame }) {
    if (this.actionBar.mode) this.actionBar.exitMode();
    this.selectedTrackId = track;
    this.#zoomTarget = { track, frame };
    this.viewer.timeline.goToFrame(frame);
  }

  /** Select a root of the displayed scan, and zoom to it. */
  focusRoot(track) {
    this.showSpan({ track, frame: this.viewer.displayedFrame });
  }

  /** Format a length in stabilized pixels, in millimeters if the recording has a scale. */
  formatLength(lengthPx) {
    const { mm_per_px: mmPerPx } = this.data;
    if (!lengthPx) return "";
    return mmPerPx ? `${(lengthPx * mmPerPx).toFixed(1)} mm` : `${Math.round(lengthPx)} px`;
  }

  /** Return one span per scan, with a height that increases with its count of tips that have one of `statuses`. */
  findSpans(statuses) {
    const countByFrame = new Map();
    for (const [frame, status, count] of this.data.counts) {
      if (statuses.includes(status)) countByFrame.set(frame, (countByFrame.get(frame) ?? 0) + count);
    }
    const maxCount = this.data.counts.reduce((max, [, , count]) => Math.max(max, count), 1);
    return [...countByFrame].map(([frame, count]) => ({
      first: frame,
      last: frame,
      heightFraction: 0.2 + (0.8 * count) / maxCount,
    }));
  }

  renderControls(frame) {
    super.renderControls(frame);
    for (const button of this.#colorSchemeButtons)
      button.ariaPressed = button.dataset.colorScheme === this.#colorScheme;
    this.viewer.findElement(".class-legend").style.visibility = this.#colorScheme === "class" ? "" : "hidden";
    this.viewer.root.dataset.roots = this.overlayCache.getOverlay(frame) ? this.getTips(frame).length : "";
    const { length: doubtfulCount } = this.data.doubtful_spans;
    const progressText = `${doubtfulCount - this.countUnvisitedSpans()} of ${doubtfulCount} seen`;
    this.viewer.findElement(".doubtful-progress").textContent = doubtfulCount ? progressText : "";
    this.#zoomToTarget(frame);
  }

  describeFrame(frame) {
    const tips = this.getTips(frame);
    const tip = tips.find(({ track }) => track === this.selectedTrackId);
    if (!tip) return `Roots in this frame: ${tips.filter(({ status }) => status !== "lost").length}. ${USAGE_HINT}`;
    const lengthText = this.formatLength(tip.steady_length_px);
    const classText = `${tip.root_class}${tip.parent ? ` of root ${tip.parent}` : ""}`;
    const details = [classText, `plant ${tip.plant}`, lengthText, STATUS_STYLES[tip.status].text];
    return `Root ${tip.track}: ${details.filter(Boolean).join(", ")}.`;
  }

  /** Return the tips of `frame` by plant and class. */
  getTips(frame) {
    const tips = this.data.unreadable.includes(frame) ? [] : (this.overlayCache.getOverlay(frame)?.tips ?? []);
    const pendingMoves = this.getPendingMoves(frame);
    return tips.toSorted(compareRoots).map((tip) => {
      const move = pendingMoves.get(tip.track);
      return move ? { ...tip, x: move.x, y: move.y, status: "manual" } : tip;
    });
  }

  getHandles(frame) {
    if (this.#colorScheme === "none" || this.actionBar.mode) return [];
    return this.getTips(frame).filter(({ track }) => !DRAG_REQUIRES_SELECTION || track === this.selectedTrackId);
  }

  drawTracks(painter, frame, drag) {
    if (this.#colorScheme === "none") return;
    const selectedId = drag?.handle.track ?? this.selectedTrackId;
    const tips = this.getTips(frame);
    const centerlines = this.getCenterlines(frame);
    drawRoots(painter, tips, centerlines, { getColor: (tip) => this.#getColor(tip), selectedId });
    drawPlantNumbers(painter, tips, centerlines);
    const tip = tips.find(({ track }) => track === selectedId);
    if (!tip || (this.actionBar.mode && centerlines.has(selectedId))) return; // the marker would hide where to click
    const [point, status] = drag ? [drag.point, "manual"] : [tip, tip.status];
    this.drawTip(painter, point, { trackId: selectedId, status, color: this.#getColor(tip), isSelected: false });
  }

  onDrop(handle, point, frame) {
    // Update the cached overlay, or the tip would jump back between the acknowledgment and the next overlay.
    const tip = this.overlayCache.getOverlay(frame)?.tips.find(({ track }) => track === handle.track);
    if (tip) Object.assign(tip, { x: point.x, y: point.y, status: "manual" });
    super.onDrop(handle, point, frame);
  }

  getTipActions(tip, frame) {
    const { track, root_class: rootClass, first_frame: firstFrame } = tip;
    const createPickAction = (label, key, description, buildEdit) =>
      this.createModeAction(label, key, () => this.#createPickMode(tip, description, buildEdit));
    const createReclassifyAction = (name) =>
      this.createEditAction(`Make it ${name}`, ROOT_CLASS_SHORTCUTS[name], {
        kind: "reclass",
        track,
        root_class: name,
      });
    const splitAction = this.createEditAction("Split off from here", "X", { kind: "split", track, frame });
    const joinAction = createPickAction(
      "Join with another",
      "J",
      `the root that is really root ${track} too, in any frame`,
      (pickedId) => ({ kind: "join", track, other: pickedId }),
    );
    const swapAction = createPickAction(
      "Swap with another",
      "W",
      `the root that root ${track} changed places with, in the first frame where they are swapped`,
      (pickedId, pickedFrame) => ({ kind: "swap", track, other: pickedId, frame: pickedFrame }),
    );
    const reparentAction = createPickAction(
      rootClass === "lateral" ? "Change its parent" : "Make it lateral",
      ROOT_CLASS_SHORTCUTS.lateral,
      `the root from which root ${track} branches`,
      (pickedId) => ({ kind: "reparent", track, parent: pickedId }),
    );
    const isDetected = tip.status !== "lost";
    const { pictures: hasImages } = this.data;
    return [
      tip.status === "doubtful" && this.createEditAction("Accept as right", "Y", { kind: "accept", track }),
      hasImages && this.createModeAction("Redraw a stretch", "D", () => createRedrawMode(this, tip)),
      hasImages && isDetected && this.createModeAction("End it earlier", "E", () => createShortenMode(this, tip)),
      hasImages && this.#createTraceAction(),
      this.createMoveAction(tip),
      isDetected && frame > firstFrame && splitAction,
      joinAction,
      isDetected && this.data.frames > 1 && swapAction,
      ...["primary", "seminal"].filter((name) => name !== rootClass).map(createReclassifyAction),
      reparentAction,
      this.createRemoveAction(tip),
    ];
  }

  getAddActions() {
    return [this.#createTraceAction(), this.createModeAction("Draw a root by hand", "H", () => createDrawMode(this))];
  }

  #createTraceAction() {
    return this.createModeAction("Trace a missed root", "A", () => createTraceMode(this));
  }

  #zoomToTarget(frame) {
    if (this.#zoomTarget?.frame !== frame || !this.overlayCache.getOverlay(frame)) return;
    const { track } = this.#zoomTarget;
    this.#zoomTarget = null;
    const points = this.getCenterlines(frame).get(track) ?? this.getTips(frame).filter((tip) => tip.track === track);
    if (!points.length) return;
    this.viewer.viewport.zoomToPoints(points);
    this.viewer.refresh();
  }

  /** Create the mode in which the user picks a second root. `buildEdit(pickedId, frame)` returns the edit to send. */
  #createPickMode(tip, description, buildEdit) {
    return {
      crosshairStart: tip,
      getHint: () => `${CLICK_VERB} ${description}.`,
      onTap: (point, frame) => {
        const pickedId = this.findTrackAt(point, frame, tip.track);
        if (pickedId !== null) this.sendEdit(buildEdit(pickedId, frame));
      },
    };
  }

  #getColor({ track, root_class: rootClass, status }) {
    const isDoubtful = status === "doubtful" || status === "lost";
    if (this.#colorScheme === "class") return this.#colorsByName.get(isDoubtful ? "doubtful" : rootClass);
    const palette = [...this.data.colours, ...EXTRA_TRACK_COLORS];
    return palette[(track - 1) % palette.length];
  }
}
