// Higher-resolution patches for zoom levels beyond the preview's resolution.
import { fetchImage } from "./frame_cache.js";
import { clamp } from "./geometry.js";

const DEBOUNCE_MS = 200; // the server renders patches on demand, so transient views request none
const MARGIN_FRACTION = 0.15; // of the view, on each side, so that a small pan needs no new patch
const MIN_RESOLUTION_RATIO = 0.85; // of the required resolution

/** Return the visible region with a margin, in image pixels, and its `resolution` in device pixels per image pixel. */
function getVisibleRegion(viewport, marginFraction) {
  const { screenSize, imageWidth, imageHeight } = viewport;
  const getCorner = (fraction) => viewport.toImage({ x: fraction * screenSize.x, y: fraction * screenSize.y });
  const [topLeft, bottomRight] = [getCorner(-marginFraction), getCorner(1 + marginFraction)];
  return {
    left: clamp(Math.floor(topLeft.x), 0, imageWidth - 1),
    top: clamp(Math.floor(topLeft.y), 0, imageHeight - 1),
    right: clamp(Math.ceil(bottomRight.x) + 1, 1, imageWidth),
    bottom: clamp(Math.ceil(bottomRight.y) + 1, 1, imageHeight),
    resolution: Math.min(1, viewport.scale * devicePixelRatio),
  };
}

const coversRegion = (outer, inner) =>
  outer.left <= inner.left &&
  outer.top <= inner.top &&
  outer.right >= inner.right &&
  outer.bottom >= inner.bottom &&
  outer.resolution >= MIN_RESOLUTION_RATIO * inner.resolution;

/** Fetches only the visible region, at the screen's resolution, so the cost is independent of the image's size. */
export class DetailLoader {
  #buildUrl;
  #onLoad;
  #frame = null;
  #requestedRegion = null;
  #patch = null; // the latest region that has loaded, with its `image`
  #debounceTimer;
  #abortController;

  /** `buildUrl(frame, regionPath)` returns the URL for a `regionPath` of the form "left,top,right,bottom/px". */
  constructor(buildUrl, onLoad) {
    this.#buildUrl = buildUrl;
    this.#onLoad = onLoad;
  }

  /** Return the best loaded patch to draw over `preview`, or null. `onLoad` is called when a better one arrives. */
  requestPatch(frame, preview, viewport) {
    const visibleRegion = getVisibleRegion(viewport, 0);
    const isNeeded =
      viewport.zoom > 1 && !preview.error && preview.width / viewport.imageWidth < visibleRegion.resolution;
    if (frame !== this.#frame || !isNeeded) this.close();
    if (isNeeded && !(this.#requestedRegion && coversRegion(this.#requestedRegion, visibleRegion))) {
      this.#cancelRequest();
      const region = (this.#requestedRegion = getVisibleRegion(viewport, MARGIN_FRACTION));
      this.#frame = frame;
      this.#debounceTimer = setTimeout(() => this.#fetchPatch(frame, region), DEBOUNCE_MS);
    }
    return this.#patch;
  }

  close() {
    this.#cancelRequest();
    this.#patch?.image.close();
    this.#frame = this.#requestedRegion = this.#patch = null;
  }

  #cancelRequest() {
    clearTimeout(this.#debounceTimer);
    this.#abortController?.abort();
  }

  async #fetchPatch(frame, region) {
    const { left, top, right, bottom, resolution } = region;
    const longSidePx = Math.ceil(Math.max(right - left, bottom - top) * resolution);
    const url = this.#buildUrl(frame, `${[left, top, right, bottom]}/${longSidePx}`);
    this.#abortController = new AbortController();
    const image = await fetchImage(url, this.#abortController.signal);
    if (!image || image.error) return;
    this.#patch?.image.close();
    this.#patch = { ...region, image };
    this.#onLoad();
  }
}
