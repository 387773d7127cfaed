// Fetching and caching of overlays, which hold one frame's tips and centerlines.
const PREFETCH_OFFSETS = [0, 1, -1, 2, -2, 3, 4];
const MAX_CACHED_FRAMES = 40;

function parseOverlay({ tips, lines }) {
  const toPoints = (values) =>
    Array.from({ length: values.length / 2 }, (_, index) => ({ x: values[2 * index], y: values[2 * index + 1] }));
  return {
    tips: tips.map(({ x_px: x, y_px: y, ...fields }) => ({ x, y, ...fields })),
    centerlines: new Map(Object.entries(lines).map(([trackId, values]) => [Number(trackId), toPoints(values)])),
  };
}

/** Loads the overlays of the displayed frame and its neighbors only, because those of all frames are too large. */
export class OverlayCache {
  #viewer;
  #overlays = new Map(); // frame -> {tips, centerlines}
  #requestedRevisions = new Map(); // frame -> revision

  constructor(viewer) {
    this.#viewer = viewer;
  }

  /** Return the overlay of `frame` if it has loaded. After an edit, the stale one is returned until it is replaced. */
  getOverlay(frame) {
    const { first, last, revision, has_curves: hasCenterlines } = this.#viewer.data;
    for (const neighbor of hasCenterlines ? PREFETCH_OFFSETS.map((offset) => frame + offset) : []) {
      const isStale = this.#requestedRevisions.get(neighbor) !== revision;
      if (neighbor >= first && neighbor <= last && isStale) this.#fetchOverlay(neighbor, revision);
    }
    return hasCenterlines ? this.#overlays.get(frame) : undefined;
  }

  /** Fetch all overlays again, because one was changed for an edit that the server has rejected. */
  invalidate() {
    this.#requestedRevisions.clear();
  }

  async #fetchOverlay(frame, revision) {
    const viewer = this.#viewer;
    this.#requestedRevisions.set(frame, revision);
    const overlay = await fetch(`${viewer.data.url}overlays/${frame}.json`, { signal: viewer.signal })
      .then((response) => response.json())
      .then(parseOverlay)
      .catch(() => null);
    if (viewer.signal.aborted || this.#requestedRevisions.get(frame) !== revision) return;
    if (!overlay) {
      this.#requestedRevisions.delete(frame); // the next render retries
      return;
    }
    this.#overlays.set(frame, overlay);
    this.#evictOverlays();
    if (frame === viewer.displayedFrame) viewer.refresh();
  }

  #evictOverlays() {
    const getDistance = (frame) => Math.abs(frame - this.#viewer.displayedFrame);
    const framesByDistance = [...this.#overlays.keys()].sort((a, b) => getDistance(a) - getDistance(b));
    for (const frame of framesByDistance.slice(MAX_CACHED_FRAMES)) {
      this.#overlays.delete(frame);
      this.#requestedRevisions.delete(frame);
    }
  }
}
