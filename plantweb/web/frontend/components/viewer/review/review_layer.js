// The base class of the review page's viewer layers.
import { CLICK_VERB } from "../../shared/pointer.js";
import { computeDistance, findNearestOnPolyline } from "../geometry.js";
import { ActionBar } from "./action_bar.js";
import { OverlayCache } from "./overlay_cache.js";
import { SidePanel } from "./side_panel.js";

/** The marker of each status. Shape and text encode the status, because color distinguishes the tracks. */
export const STATUS_STYLES = {
  tracked: { shape: "ring", text: "" },
  manual: { shape: "square", text: "moved by hand" },
  interpolated: { shape: "diamond", text: "filled in" },
  doubtful: { shape: "diamond", text: "doubtful" },
  lost: { shape: "ring", text: "lost", dashed: true },
};
/** The ring around the selected tip. */
const SELECTION_STYLE = { size: 17, color: "#fff", width: 1.5 };
const SPAN_STYLES = [
  { statuses: ["doubtful", "interpolated"], colorProperty: "--doubtful", heightFraction: 0.6 },
  { statuses: ["lost"], colorProperty: "--lost", heightFraction: 1 },
  { statuses: ["manual"], colorProperty: "--manual", heightFraction: 0.35 },
];
const HIT_RADIUS_PX = 24; // the maximum screen distance from a tap to the track that it selects

/**
 * Implements selection, moving a tip, trimming, undo and redo, for shoots and roots alike.
 *
 * A tip is {x, y, track, status}. A subclass defines `noun`, `doubtfulNoun`, `trackList` with render(tips, selectedTip),
 * findSpans(statuses), getTips(frame), describeFrame(frame), getHandles(frame), drawTracks(painter, frame, drag),
 * getTipActions(tip, frame), getAddActions() and getVisitKey(span).
 */
export class ReviewLayer {
  data;
  selectedTrackId = null;
  #spans;
  #visitedKeys = new Set(); // of the spans that "Next doubtful" has shown

  constructor(viewer) {
    this.viewer = viewer;
    this.overlayCache = new OverlayCache(viewer);
    this.actionBar = new ActionBar(viewer);
    this.sidePanel = new SidePanel(this);
    viewer.findElement(".next-doubtful").onclick = () => this.#goToNextDoubtfulSpan();
    viewer.findElement(".redo").onclick = () => this.sendEdit({ kind: "redo" });
  }

  update(data) {
    this.data = data;
    if (this.actionBar.mode?.showsAllFrames) this.viewer.timeline.setRange(0, data.frames - 1);
    const rootStyle = getComputedStyle(this.viewer.root);
    this.#spans = SPAN_STYLES.flatMap(({ statuses, colorProperty, ...style }) => {
      const color = rootStyle.getPropertyValue(colorProperty);
      return this.findSpans(statuses).map((span) => ({ ...style, ...span, color }));
    }).sort((a, b) => b.heightFraction - a.heightFraction);
    const disabled = !data.doubtful_spans.length;
    const textContent = disabled ? `No doubtful ${this.doubtfulNoun}s` : `Next doubtful ${this.doubtfulNoun}`;
    Object.assign(this.viewer.findElement(".next-doubtful"), { disabled, textContent });
    this.sidePanel.update(data);
  }

  onStateChange(previousData, hasRemoteChanges) {
    const { history, review } = this.data;
    const [latestEntry] = history;
    // A finished re-tracking and a review decision have their own status lines.
    const hasNewDecision = review.at && review.at !== previousData.review.at;
    const showsNotice = hasRemoteChanges && latestEntry && !previousData.busy && !hasNewDecision;
    const notice = showsNotice ? `Changed elsewhere by ${latestEntry.author || "plantweb"}: ${latestEntry.text}` : "";
    this.viewer.findElement(".notice").textContent = notice;
    return hasRemoteChanges || review.state !== previousData.review.state;
  }

  getSpans() {
    return this.#spans;
  }

  /** Count the doubtful spans that have not been visited. */
  countUnvisitedSpans() {
    return this.#getUnvisitedSpans().length;
  }

  /** Select the track of `span`, which is {track, frame}, and show it in that frame. */
  showSpan({ track, frame }) {
    if (!this.actionBar.mode) this.selectedTrackId = track;
    const tip = this.#getSelectedTip(frame);
    if (tip) this.viewer.viewport.revealPoint(tip);
    this.viewer.timeline.goToFrame(frame);
  }

  renderControls(frame) {
    const { viewer, actionBar } = this;
    const tip = this.#getSelectedTip(frame);
    actionBar.renderActions(frame, this.#getDefaultActions(tip, frame));
    this.trackList.render(this.getTips(frame), tip);
    const statusLine = viewer.findElement(".status-line");
    const statusText = actionBar.mode?.getHint(frame) ?? this.describeFrame(frame);
    if (statusLine.textContent !== statusText) statusLine.textContent = statusText;
    viewer.root.classList.toggle("in-mode", Boolean(actionBar.mode));
    viewer.findElement(".trim-overlay").hidden = !this.#isTrimmed(frame);
    const pendingKind = viewer.syncClient.pendingEvents.at(-1)?.edit.kind;
    viewer.findElement(".undo").disabled = !this.data.can_undo && !pendingKind;
    viewer.findElement(".redo").disabled = pendingKind ? !["undo", "redo"].includes(pendingKind) : !this.data.can_redo;
  }

  drawAnnotations(painter, frame, drag) {
    if (!this.#isTrimmed(frame)) this.drawTracks(painter, frame, drag);
    this.actionBar.drawMode(painter, frame);
  }

  /** Return the unacknowledged moves and keyframes in `frame`, by track id. */
  getPendingMoves(frame) {
    const edits = [];
    for (const { edit } of this.viewer.syncClient.pendingEvents) {
      if (edit.kind === "undo") edits.pop();
      else edits.push(edit);
    }
    const moves = edits.filter((edit) => ["move", "keyframe"].includes(edit.kind) && edit.frame === frame);
    return new Map(moves.map((move) => [move.track, move]));
  }

  /** Return the centerlines of `frame` by track id. The map is empty until the overlay has loaded. */
  getCenterlines(frame) {
    return this.overlayCache.getOverlay(frame)?.centerlines ?? new Map();
  }

  /** Draw the labeled marker of a track's tip, with the selection ring if `isSelected`. */
  drawTip(painter, point, { trackId, status, color, isSelected }) {
    const { text, ...style } = STATUS_STYLES[status];
    if (isSelected) painter.drawMarkers([point], SELECTION_STYLE);
    painter.drawMarker(point, { ...style, color, label: `${trackId} ${text}`.trim() });
  }

  /** Return the id of the track nearest to `point`, or null. A tip has priority over a centerline that passes close. */
  findTrackAt(point, frame, excludedTrackId) {
    const { scale } = this.viewer.viewport;
    const centerlines = this.getCenterlines(frame);
    const hits = this.getTips(frame).flatMap((tip) => {
      const lineDistance =
        findNearestOnPolyline(point, centerlines.get(tip.track) ?? []).distance * scale + HIT_RADIUS_PX / 3;
      const distance = Math.min(computeDistance(tip, point) * scale, lineDistance);
      return distance <= HIT_RADIUS_PX && tip.track !== excludedTrackId ? [{ trackId: tip.track, distance }] : [];
    });
    return hits.sort((a, b) => a.distance - b.distance)[0]?.trackId ?? null;
  }

  /** Outside a mode a tap only selects, so that an accidental touch changes no data. */
  onTap(point, frame) {
    if (this.actionBar.mode) this.actionBar.mode.onTap?.(point, frame);
    else this.selectTrack(this.findTrackAt(point, frame));
  }

  selectTrack(trackId) {
    this.selectedTrackId = trackId;
    const tip = this.#getSelectedTip(this.viewer.displayedFrame);
    if (tip) this.viewer.viewport.revealPoint(tip);
    this.viewer.refresh();
  }

  /** The kind of the edit that dragging a tip makes. */
  get moveKind() {
    return "move";
  }

  onDrop({ track }, { x, y }, frame) {
    this.selectedTrackId = track;
    this.sendEdit({ kind: this.moveKind, track, frame, x, y });
  }

  undoEdit() {
    this.sendEdit({ kind: "undo" });
  }

  /** Send `edit` to the server. `baseRevision` is the revision that the user saw when making it. */
  sendEdit(edit, baseRevision = this.data.revision) {
    this.viewer.clearWarning();
    this.viewer.syncClient.sendEvent({ edit, seen: baseRevision });
    // A label is saved when its input loses the focus, which entering a mode can cause.
    if (edit.kind === "label") this.viewer.refresh();
    else this.actionBar.exitMode();
  }

  /** Create an action that enters the mode that `createMode()` returns. */
  createModeAction(label, key, createMode) {
    return { label, key, run: () => this.actionBar.enterMode(createMode()) };
  }

  /** Create an action that sends `edit`. */
  createEditAction(label, key, edit) {
    return { label, key, run: () => this.sendEdit(edit) };
  }

  createMoveAction(tip) {
    return this.createModeAction("Move the tip", "M", () => ({
      crosshairStart: tip,
      getHint: () => `${CLICK_VERB} where the tip of ${this.noun} ${tip.track} really is.`,
      onTap: (point, frame) => this.onDrop(tip, point, frame),
    }));
  }

  createRemoveAction({ track }) {
    const run = () => {
      this.selectedTrackId = null;
      this.sendEdit({ kind: "remove", track });
    };
    return { label: `Remove this ${this.noun}`, key: "Delete", run };
  }

  /** Handle a keydown event, and return whether it was a shortcut of the layer. */
  onKeyDown(event) {
    const frame = this.viewer.displayedFrame;
    const key = event.key.toLowerCase();
    if (frame === null) return false;
    if (this.actionBar.onKeyDown(event, frame)) return true;
    if (key === "n") this.viewer.findElement(".next-doubtful").click();
    else if (key === "escape") this.selectTrack(null);
    else if (key === "s" && !this.actionBar.mode) {
      const trackIds = [null, ...this.getTips(frame).map(({ track }) => track)];
      const index = Math.max(0, trackIds.indexOf(this.selectedTrackId));
      this.selectTrack(trackIds.at((index + (event.shiftKey ? -1 : 1)) % trackIds.length));
    } else return false;
    return true;
  }

  #isTrimmed(frame) {
    return frame < this.data.first || frame > this.data.last;
  }

  #getSelectedTip(frame) {
    return this.getTips(frame).find(({ track }) => track === this.selectedTrackId);
  }

  #getDefaultActions(selectedTip, frame) {
    if (selectedTip) return this.getTipActions(selectedTip, frame);
    return [
      ...(this.data.pictures ? this.getAddActions() : []),
      this.data.frames > 1 && { label: "Trim", key: "C", run: () => this.#enterTrimMode() },
    ];
  }

  #getUnvisitedSpans() {
    return this.data.doubtful_spans.filter((span) => !this.#visitedKeys.has(this.getVisitKey(span)));
  }

  /** Show the most doubtful span that has not been visited. A correction can change the spans and their order. */
  #goToNextDoubtfulSpan() {
    if (!this.countUnvisitedSpans()) this.#visitedKeys.clear();
    const [span] = this.#getUnvisitedSpans();
    this.#visitedKeys.add(this.getVisitKey(span));
    this.showSpan(span);
  }

  #enterTrimMode() {
    const { timeline, syncClient } = this.viewer;
    const finalFrame = this.data.frames - 1;
    const createTrimAction = (label, key, first, last) =>
      this.createEditAction(label, key, { kind: "trim", first, last });
    timeline.setRange(0, finalFrame);
    this.actionBar.enterMode({
      showsAllFrames: true,
      getHint: () =>
        `Frames ${this.data.first} to ${this.data.last} are measured. Slide to a frame, then start or end there.`,
      getActions: (frame) => {
        const { first, last } = this.data;
        return [
          frame !== first && frame < last && createTrimAction("Start here", "B", frame, last),
          frame !== last && frame > first && createTrimAction("End here", "E", first, frame),
          (first > 0 || last < finalFrame) && createTrimAction("Keep all", "K", 0, finalFrame),
        ];
      },
      onExit: () => {
        if (syncClient.hasPendingEvents) return; // the response will set the new range
        timeline.setRange(this.data.first, this.data.last);
        timeline.goToFrame(timeline.targetFrame);
      },
    });
  }
}
