// The review layer for shoots.
import { CLICK_VERB, IS_TOUCH_DEVICE } from "../../shared/pointer.js";
import { computeDistance } from "../geometry.js";
import { ReviewLayer, STATUS_STYLES } from "./review_layer.js";
import { ShootTrack } from "./shoot_track.js";
import { dragStem, getStemHandles } from "./stem_editing.js";
import { TrackSelect } from "./track_select.js";

const TIP_TAP_RADIUS_PX = 10; // on screen; a tap this near the tip ends the stem that is being drawn

/** Shows each tip with its trail and status, and its stem and base where it has them. All can be dragged. */
export class ShootReviewLayer extends ReviewLayer {
  noun = "plant";
  doubtfulNoun = "frame";
  trackList = new TrackSelect(this);
  #tracks; // by id
  #singleFrameButton; // absent for a recording without images, which cannot be tracked

  constructor(viewer) {
    super(viewer);
    const button = (this.#singleFrameButton = viewer.findElement(".single-frame"));
    if (button) button.onclick = () => button.setAttribute("aria-pressed", this.moveKind === "keyframe");
  }

  get moveKind() {
    return this.#singleFrameButton?.getAttribute("aria-pressed") === "false" ? "keyframe" : "move";
  }

  update(data) {
    this.#tracks = new Map(data.tracks.map((track) => [track.id, new ShootTrack(track, data)]));
    super.update(data);
  }

  findSpans(statuses) {
    return [...this.#tracks.values()].flatMap((track) => track.findSpans(statuses));
  }

  getVisitKey({ track, frame }) {
    return `${track}:${frame}`;
  }

  getTrackName({ track }) {
    return this.data.labels.find(({ plant }) => plant === track)?.name ?? `Shoot ${track}`;
  }

  describeFrame(frame) {
    const describeTip = ({ track, status }) => `Tip ${track}: ${STATUS_STYLES[status].text || status}`;
    return this.getTips(frame).map(describeTip).join(" · ");
  }

  getHandles(frame) {
    if (this.actionBar.mode) return [];
    const tips = this.getTips(frame);
    // A finger that lands on a stem usually means to scroll, so on a touch screen the shoot must be selected first.
    const stemHandles = tips
      .filter(({ track }) => !IS_TOUCH_DEVICE || track === this.selectedTrackId)
      .flatMap(({ track }) => {
        const handles = getStemHandles(this.getCenterlines(frame).get(track) ?? [], this.viewer.viewport.scale);
        return handles.map((handle) => ({ ...handle, track }));
      });
    return [...tips, ...stemHandles];
  }

  onDrop(handle, point, frame) {
    if (handle.stem) this.#sendStem(handle.track, frame, dragStem(handle, point));
    else super.onDrop(handle, point, frame);
  }

  onResponse({ refusals }) {
    if (refusals.length) this.overlayCache.invalidate();
  }

  onKeyDown(event) {
    if (event.key.toLowerCase() !== "o" || !this.#singleFrameButton) return super.onKeyDown(event);
    if (!event.repeat) this.#singleFrameButton.click();
    return true;
  }

  getTips(frame) {
    const pendingMoves = this.getPendingMoves(frame);
    const { width, height } = this.data;
    return [...this.#tracks.values()].map((track) => {
      const move = pendingMoves.get(track.id);
      if (move) return { x: move.x, y: move.y, track: track.id, status: "manual" };
      const validFrame = track.findNearestValidFrame(frame);
      const point = validFrame === null ? { x: width / 2, y: height / 2 } : track.getPosition(validFrame);
      return { ...this.viewer.viewport.clampToImage(point), track: track.id, status: track.getStatus(frame) ?? "lost" };
    });
  }

  drawTracks(painter, frame, drag) {
    const getColor = (trackId) => this.#tracks.get(trackId)?.color;
    const stems = new Map(this.getCenterlines(frame));
    if (drag?.handle.stem) stems.set(drag.handle.track, dragStem(drag.handle, drag.point));
    for (const [trackId, stem] of stems) {
      const color = getColor(trackId);
      if (!color) continue;
      painter.drawPolyline(stem, { color, width: 3 });
      painter.drawMarkers([stem[0]], { shape: "square", size: 6, color });
    }
    for (const tip of this.getTips(frame)) {
      const trackId = tip.track;
      const color = getColor(trackId);
      const isDragged = drag?.handle.track === trackId && !drag.handle.stem;
      const [point, status] = isDragged ? [drag.point, "manual"] : [tip, tip.status];
      painter.drawPolyline(this.#tracks.get(trackId).getTrail(frame), { color });
      this.drawTip(painter, point, { trackId, status, color, isSelected: trackId === this.selectedTrackId });
    }
  }

  getTipActions(tip, frame) {
    const { track, x, y, status } = tip;
    const isLocated = this.data.pictures && status !== "lost";
    return [
      this.createMoveAction(tip),
      isLocated && this.createEditAction("Track from here", "T", { kind: "keyframe", track, frame, x, y }),
      isLocated && this.createModeAction("Draw the stem", "D", () => this.#createDrawStemMode(tip, frame)),
      this.createModeAction("Leave out frames", "L", () => this.#createExcludeMode(track, frame)),
      { label: "Rename or label", key: "R", run: () => this.sidePanel.focusPlantName(track) },
      this.#tracks.size > 1 && this.createRemoveAction(tip),
    ];
  }

  getAddActions() {
    const createAddMode = () => ({
      getHint: () => `${CLICK_VERB} the tip of the missed plant, in any frame where it is easy to see.`,
      onTap: ({ x, y }, frame) => this.sendEdit({ kind: "add_shoot", frame, x, y }),
    });
    return [this.createModeAction("Add a missed plant", "A", createAddMode)];
  }

  /** Send a corrected stem. It is shown at once, so that the next drag starts from it. */
  #sendStem(track, frame, stem) {
    const points = stem.map((point) => this.viewer.viewport.clampToImage(point));
    this.selectedTrackId = track;
    this.getCenterlines(frame).set(track, points);
    this.sendEdit({ kind: "draw_stem", track, frame, points: points.map(({ x, y }) => [x, y]) });
  }

  /** Create the mode that draws the stem of `tip` in `stemFrame`, point by point from its base. */
  #createDrawStemMode(tip, stemFrame) {
    const { viewer } = this;
    const points = [];
    const removeLastPoint = () => {
      points.pop();
      viewer.refresh();
    };
    const saveStem = () => this.#sendStem(tip.track, stemFrame, [...points, tip]);
    return {
      crosshairStart: tip,
      getHint: () =>
        points.length
          ? `${CLICK_VERB} along the stem towards the tip, then save it.`
          : `${CLICK_VERB} the base of the stem of plant ${tip.track}.`,
      onTap: (point, frame) => {
        const isOnTip = computeDistance(point, tip) * viewer.viewport.scale <= TIP_TAP_RADIUS_PX;
        if (frame !== stemFrame) viewer.timeline.goToFrame(stemFrame);
        else if (!isOnTip) points.push(point);
        else if (points.length) saveStem();
        viewer.refresh();
      },
      getActions: () => [
        points.length > 0 && { label: "Save the stem", key: "D", run: saveStem },
        points.length > 0 && { label: "Take back a point", key: "Delete", run: removeLastPoint },
      ],
      drawPreview: (painter, frame) => {
        painter.drawPolyline([...points, tip], { color: "#fff", width: 2, dashed: frame !== stemFrame });
        painter.drawMarkers(points, { color: "#fff", size: 3 });
      },
    };
  }

  /** Create the mode that excludes the frames between `anchorFrame` and the displayed frame from the metrics. */
  #createExcludeMode(trackId, anchorFrame) {
    const getSpan = (frame) => ({ first: Math.min(anchorFrame, frame), last: Math.max(anchorFrame, frame) });
    const buildEdit = (frame, track) => ({ kind: "unusable", track, ...getSpan(frame) });
    return {
      getHint: (frame) => {
        const { first, last } = getSpan(frame);
        const subject = first === last ? `Frame ${first}` : `Frames ${first} to ${last}`;
        return `${subject} will be left out. Slide to the other end of the range.`;
      },
      getActions: (frame) => [
        this.createEditAction("Leave out for this plant", "L", buildEdit(frame, trackId)),
        this.#tracks.size > 1 && this.createEditAction("Leave out for all plants", "A", buildEdit(frame, null)),
      ],
    };
  }
}
