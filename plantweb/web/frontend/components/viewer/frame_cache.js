// Fetching, prefetching and caching of a recording's frame previews.
const MAX_CACHED_PIXELS = 32e6; // 128 MB of decoded images, which a phone can afford
const MAX_CACHED_FRAMES = 200;
const PREFETCH_AHEAD_COUNT = 8;
const PREFETCH_BEHIND_COUNT = 2;
const MAX_CONCURRENT_REQUESTS = 3; // of a browser's six per server; one of the three is reserved for the target frame

async function decodeImage(response) {
  if (![400, 500].includes(response.status)) return createImageBitmap(await response.blob());
  const { error } = await response.json();
  return Object.assign(await createImageBitmap(new ImageData(1, 1)), { error });
}

/** Fetch an ImageBitmap. An unreadable file yields a blank one with an `error` message, and a failed request null. */
export async function fetchImage(url, signal) {
  const image = await fetch(url, { signal })
    .then(decodeImage)
    .catch(() => null);
  if (!signal.aborted) return image;
  image?.close();
  return null;
}

/** Loads the target frame first and then its neighbors, within a fixed memory budget. */
export class FrameCache {
  #buildUrl;
  #frameCount;
  #callbacks;
  #images = new Map(); // frame -> ImageBitmap
  #loadingFrames = new Set();
  #failedFrames = new Set();
  #capacity = PREFETCH_AHEAD_COUNT + PREFETCH_BEHIND_COUNT + 1; // in frames, until the size of an image is known
  #targetFrame = 0;
  #step = 1;
  #abortController = new AbortController();

  /** `callbacks.onLoad(frame)` or `callbacks.onError(frame)` is called as each request ends. */
  constructor(buildUrl, frameCount, callbacks) {
    this.#buildUrl = buildUrl;
    this.#frameCount = frameCount;
    this.#callbacks = callbacks;
  }

  getImage(frame) {
    return this.#images.get(frame);
  }

  /** Make `frame` the target. `step` is the expected offset of the next seek, which directs the prefetch. */
  requestFrame(frame, step) {
    this.#targetFrame = frame;
    this.#step = step;
    this.#failedFrames.clear();
    this.#startRequests();
  }

  /** Free the images farthest from the target frame, but never that of `displayedFrame`. */
  evictImages(displayedFrame) {
    const excessCount = this.#images.size - this.#capacity;
    if (excessCount <= 0) return;
    const getDistance = (frame) => Math.abs(frame - this.#targetFrame);
    const retainedFrames = new Set([displayedFrame, ...this.#listPrefetchFrames()]);
    const evictableFrames = [...this.#images.keys()].filter((frame) => !retainedFrames.has(frame));
    for (const frame of evictableFrames.sort((a, b) => getDistance(b) - getDistance(a)).slice(0, excessCount)) {
      this.#images.get(frame).close();
      this.#images.delete(frame);
    }
  }

  close() {
    this.#abortController.abort();
    for (const image of this.#images.values()) image.close();
    this.#images.clear();
  }

  /** List the target frame and its neighbors, in order of priority. */
  #listPrefetchFrames() {
    const offsets = [0];
    for (let stepCount = 1; stepCount <= PREFETCH_AHEAD_COUNT; stepCount++) {
      offsets.push(stepCount * this.#step);
      if (stepCount <= PREFETCH_BEHIND_COUNT) offsets.push(-stepCount * this.#step);
    }
    return offsets
      .map((offset) => this.#targetFrame + offset)
      .filter((frame) => frame >= 0 && frame < this.#frameCount)
      .slice(0, this.#capacity);
  }

  #startRequests() {
    for (const frame of this.#listPrefetchFrames()) {
      if (this.#loadingFrames.size >= MAX_CONCURRENT_REQUESTS - (frame === this.#targetFrame ? 0 : 1)) return;
      const isKnown = this.#images.has(frame) || this.#loadingFrames.has(frame) || this.#failedFrames.has(frame);
      if (!isKnown) this.#fetchFrame(frame);
    }
  }

  async #fetchFrame(frame) {
    const { signal } = this.#abortController;
    this.#loadingFrames.add(frame);
    const image = await fetchImage(this.#buildUrl(frame), signal);
    this.#loadingFrames.delete(frame);
    if (signal.aborted) return;
    if (image) {
      this.#images.set(frame, image);
      const affordableCount = Math.floor(MAX_CACHED_PIXELS / (image.width * image.height));
      if (!image.error) this.#capacity = Math.min(MAX_CACHED_FRAMES, Math.max(2, affordableCount));
      this.#callbacks.onLoad(frame);
    } else {
      this.#failedFrames.add(frame);
      this.#callbacks.onError(frame);
    }
    this.#startRequests();
  }
}
