// The frame viewer component. It displays frames; a layer annotates them and interprets taps and drags.
//
// A layer is constructed with (viewer), calls viewer.refresh() after it changes, and implements:
//   update(data)
//   onStateChange(previousData, hasRemoteChanges), which returns whether the surrounding page needs a rerun
//   getSpans(), for the timeline
//   getHandles(frame)
//   renderControls(frame)
//   drawAnnotations(painter, frame, drag), where drag is {handle, point} or null
//   onTap(point, frame, handle), onDrop(handle, point, frame), undoEdit() and optionally onKeyDown(event),
//   onResponse(response) and showInvalidInput(), which returns whether there is any
// Its `frame` is always the displayed frame, never one that is still loading.
import { createMountFunction, RERUN_SUPPRESSION_MS } from "../shared/mount.js";
import { DetailLoader } from "./detail_loader.js";
import { FrameCache } from "./frame_cache.js";
import { addGestureListeners } from "./gestures.js";
import { Painter } from "./painter.js";
import { RootReviewLayer } from "./review/root_review_layer.js";
import { ShootReviewLayer } from "./review/shoot_review_layer.js";
import { SetupLayer } from "./setup/setup_layer.js";
import { SyncClient } from "./sync_client.js";
import { Timeline } from "./timeline.js";
import { Viewport } from "./viewport.js";

const LAYER_CLASSES = {
  setup: { shoots: SetupLayer, roots: SetupLayer },
  review: { shoots: ShootReviewLayer, roots: RootReviewLayer },
};
const ZOOM_STEP = 1.6;
const ZOOM_FACTOR_BY_BUTTON = { ".zoom-in": ZOOM_STEP, ".zoom-out": 1 / ZOOM_STEP, ".zoom-fit": 0 };
const ZOOM_BUTTON_BY_KEY = { "+": ".zoom-in", "=": ".zoom-in", "-": ".zoom-out", 0: ".zoom-fit" };
// Elements that handle keys themselves, so shortcuts are disabled while one has the focus.
const KEY_CONSUMER_SELECTOR =
  "input:not(.slider), textarea, select:not(.track-select), [role=radiogroup], [role=tablist], [role=dialog], [role=grid]";

/** Connects the viewport, timeline, frame cache, sync client and layer. */
class Viewer {
  data; // the component's data, merged with the latest state
  displayedFrame = null;
  unreadableFrames = new Set();
  warning = "";
  #abortController = new AbortController();
  signal = this.#abortController.signal; // aborted when the viewer is unmounted
  #component;
  #state = { revision: -1 }; // the part of `data` that edits change
  #drag = null;
  #isPageStale = false; // whether the surrounding page shows an older state
  #rerunSuppressedUntil = 0;
  #detailLoader;
  #resizeObserver;

  constructor(root, data) {
    this.root = root;
    this.syncClient = new SyncClient(this, `${data.url}edits/${data.layer}`);
    this.viewport = new Viewport(this.findElement(".frame-canvas"), data.width, data.height);
    const buildImageUrl = (path, frame) => `${data.url}${path}.jpg${this.data.turned.includes(frame) ? "?turned" : ""}`;
    this.frameCache = new FrameCache((frame) => buildImageUrl(`frames/${frame}`, frame), data.frames, {
      onLoad: (frame) => this.#onFrameLoad(frame),
      onError: (frame) => frame === this.timeline.targetFrame && this.#showLoadError(frame),
    });
    this.#detailLoader = new DetailLoader(
      (frame, regionPath) => buildImageUrl(`details/${frame}/${regionPath}`, frame),
      () => this.#drawCanvas(),
    );
    this.timeline = new Timeline(root, {
      onSeek: (frame, step) => this.#seekFrame(frame, step),
      isTargetDisplayed: () => this.displayedFrame === this.timeline.targetFrame,
    });
    const removeElements = (selector) => root.querySelectorAll(selector).forEach((element) => element.remove());
    removeElements(`[data-layer]:not([data-layer=${data.layer}]), [data-kind]:not([data-kind=${data.kind}])`);
    if (!data.pictures) removeElements("[data-needs-images]");
    root.classList.add(data.layer, data.kind, data.frames > 1 ? "series" : "still");
    this.layer = new LAYER_CLASSES[data.layer][data.kind](this);
    this.#addListeners();
  }

  findElement(selector) {
    return this.root.querySelector(selector);
  }

  update(component) {
    const { data } = component;
    const hasNewStartFrame = this.data?.start !== data.start;
    this.#component = component;
    this.#applyState(data.state);
    if (hasNewStartFrame) this.timeline.goToFrame(data.start);
    this.refresh();
  }

  /** Apply a sync response. It has a `state` if that has changed, and is `foreign` if not only by this viewer. */
  applyResponse(response) {
    const { state, foreign: hasRemoteChanges } = response;
    this.layer.onResponse?.(response);
    if (state) {
      const previousData = this.data;
      this.#applyState(state);
      this.#isPageStale ||= this.layer.onStateChange(previousData, hasRemoteChanges);
      const { targetFrame, firstFrame, lastFrame } = this.timeline;
      if (targetFrame < firstFrame || targetFrame > lastFrame) this.timeline.goToFrame(targetFrame);
      this.refresh();
    }
    if (!this.#isPageStale || this.syncClient.hasPendingEvents || Date.now() < this.#rerunSuppressedUntil) return;
    this.#isPageStale = false;
    const { revision } = this.data;
    if (this.#component.data.state.revision < revision) this.#component.setStateValue("revision", revision);
  }

  suppressRerun() {
    this.#rerunSuppressedUntil = Date.now() + RERUN_SUPPRESSION_MS;
  }

  /** Ask Python to open another page: "metrics" or "next". */
  navigateTo(destination) {
    this.suppressRerun();
    this.#component.setTriggerValue("leave", destination);
  }

  /** Blur the focused input, so that text that is being typed is sent as an edit. */
  commitFocusedInput() {
    this.root.getRootNode().activeElement?.blur();
  }

  showWarning(text) {
    if (text === this.warning) return;
    this.warning = text;
    const element = Object.assign(this.findElement(".warning"), { textContent: text, hidden: !text });
    if (text) element.scrollIntoView({ block: "nearest" });
  }

  clearWarning() {
    this.showWarning("");
  }

  /** Redraw the canvas, the timeline and the layer's controls. */
  refresh() {
    this.root.dataset.saved = !this.syncClient.hasPendingEvents;
    this.timeline.drawSpans(this.layer.getSpans());
    if (this.displayedFrame !== null) this.#displayFrame(this.displayedFrame);
  }

  close() {
    this.#abortController.abort();
    this.#resizeObserver.disconnect();
    this.timeline.pausePlayback();
    this.frameCache.close();
    this.#detailLoader.close();
  }

  #applyState(state) {
    if (state.revision >= this.#state.revision) this.#state = state;
    this.data = { ...this.#component.data, ...this.#state };
    this.timeline.setRange(this.data.first, this.data.last);
    this.layer.update(this.data);
  }

  #seekFrame(frame, step) {
    this.#drag = null;
    this.frameCache.requestFrame(frame, step);
    if (this.frameCache.getImage(frame)) this.#displayFrame(frame);
    this.root.ariaBusy = this.displayedFrame !== frame;
  }

  /** While the slider moves faster than frames load, display any frame that is closer to the target. */
  #onFrameLoad(frame) {
    if (this.frameCache.getImage(frame).error) this.unreadableFrames.add(frame);
    const getDistance = (candidate) => Math.abs(candidate - this.timeline.targetFrame);
    const shouldDisplay =
      this.displayedFrame === null
        ? getDistance(frame) === 0
        : getDistance(frame) < getDistance(this.displayedFrame) && !this.#drag;
    if (shouldDisplay) this.#displayFrame(frame);
    this.frameCache.evictImages(this.displayedFrame);
  }

  #displayFrame(frame) {
    this.displayedFrame = frame;
    this.#drawCanvas();
    this.layer.renderControls(frame);
    this.findElement(".caption").textContent = [`Frame ${frame}`, this.data.captions[frame]]
      .filter(Boolean)
      .join(" · ");
    const { error = "" } = this.frameCache.getImage(frame);
    Object.assign(this.findElement(".frame-error"), { textContent: error, hidden: !error });
    this.root.dataset.frame = frame;
    this.root.ariaBusy = frame !== this.timeline.targetFrame;
  }

  #showLoadError(frame) {
    this.timeline.pausePlayback();
    const textContent = `Frame ${frame} did not load. Check that plantweb is still running, then move the slider.`;
    Object.assign(this.findElement(".frame-error"), { textContent, hidden: false });
  }

  #drawCanvas() {
    const { displayedFrame: frame, viewport } = this;
    if (frame === null) return;
    const preview = this.frameCache.getImage(frame);
    const patch = this.#detailLoader.requestPatch(frame, preview, viewport);
    viewport.drawFrame(preview, patch);
    this.layer.drawAnnotations(new Painter(viewport), frame, this.#drag);
    if (this.#drag) viewport.drawMagnifier(preview, patch, this.#drag.point);
    this.findElement(".zoom-out").disabled = this.findElement(".zoom-fit").disabled = viewport.zoom === 1;
  }

  #addListeners() {
    const setDrag = (drag) => {
      this.#drag = drag;
      this.#drawCanvas();
    };
    const isFrameEditable = () => this.displayedFrame !== null && !this.unreadableFrames.has(this.displayedFrame);
    addGestureListeners(this.viewport, {
      getHandles: () => (isFrameEditable() ? this.layer.getHandles(this.displayedFrame) : []),
      // Stop playback and pending seeks, so that the frame under the pointer does not change.
      onPress: () => this.displayedFrame !== null && this.timeline.goToFrame(this.displayedFrame),
      onTap: (point, handle) => isFrameEditable() && this.layer.onTap(point, this.displayedFrame, handle),
      onDrag: (handle, point) => setDrag({ handle, point }),
      onDrop: () => {
        const drag = this.#drag;
        this.#drag = null;
        if (drag) this.layer.onDrop(drag.handle, drag.point, this.displayedFrame);
      },
      onCancel: () => setDrag(null),
      onViewChange: () => this.#drawCanvas(),
    });
    for (const [selector, factor] of Object.entries(ZOOM_FACTOR_BY_BUTTON)) {
      this.findElement(selector).onclick = () => {
        this.viewport.zoomBy(factor);
        this.#drawCanvas();
      };
    }
    this.findElement(".undo").onclick = () => this.layer.undoEdit();
    this.#resizeObserver = new ResizeObserver(() => {
      this.viewport.resizeCanvas();
      this.refresh();
    });
    this.#resizeObserver.observe(this.viewport.canvas);
    // On the document, so that shortcuts work before the viewer has been clicked.
    document.addEventListener("keydown", (event) => this.#onKeyDown(event), { signal: this.signal });
  }

  #onKeyDown(event) {
    const target = event.composedPath()[0];
    const key = event.key?.toLowerCase(); // autofill sends events without a key
    if (!key || target.closest(KEY_CONSUMER_SELECTOR) || event.altKey) return;
    if (event.ctrlKey || event.metaKey) {
      const selector = { z: event.shiftKey ? ".redo" : ".undo", y: ".redo", enter: ".approve:not([hidden])" }[key];
      if (!selector) return;
      if (!event.repeat || key !== "enter") this.findElement(selector)?.click();
    } else if (target.matches(".track-select") && /^(arrow|home|end|enter| )/.test(key)) return;
    else if ((key === " " || key === "enter") && target.closest("button, a, summary")) return;
    else if (key === " ") this.timeline.togglePlayback();
    else if (key in ZOOM_BUTTON_BY_KEY) this.findElement(ZOOM_BUTTON_BY_KEY[key]).click();
    else if (!this.layer.onKeyDown?.(event) && !this.timeline.onKeyDown(event)) return;
    event.preventDefault();
  }
}

export default createMountFunction(".viewer", Viewer);
