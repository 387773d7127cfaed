// Decoding of the shoot tracks in the review state.
const TRAIL_FRACTION = 0.25; // of the recording; a trail of many cycles would hide the plant
const MIN_TRAIL_FRAMES = 100; // so that a short recording shows its whole path
const MAX_TRAIL_POINTS = 300;
// Each frame has four values: x, y, stabilized x and stabilized y.
const VALUES_PER_FRAME = 4;
const STABILIZED_OFFSET = 2;

// A loop is much faster than Uint8Array.from, and Safari 17 lacks Uint8Array.fromBase64.
function decodeBase64(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index++) bytes[index] = binary.charCodeAt(index);
  return bytes;
}

/** The position and status of one shoot's tip in every frame. */
export class ShootTrack {
  #firstFrame;
  #coordinates;
  #statusCodes;
  #statusNames;

  constructor({ id, colour: color, points, statuses }, { first, status_names: statusNames }) {
    this.id = id;
    this.color = color;
    this.#firstFrame = first;
    this.#coordinates = new Float32Array(decodeBase64(points).buffer);
    this.#statusCodes = decodeBase64(statuses);
    this.#statusNames = statusNames;
  }

  getStatus(frame) {
    return this.#statusNames[this.#statusCodes[frame - this.#firstFrame]];
  }

  /** Return the position in image pixels, which is not finite where the tip is missing. */
  getPosition(frame, valueOffset = 0) {
    const index = (frame - this.#firstFrame) * VALUES_PER_FRAME + valueOffset;
    return { x: this.#coordinates[index], y: this.#coordinates[index + 1] };
  }

  /** Return the nearest frame with a position, or null, so that a lost tip still has a handle to drag. */
  findNearestValidFrame(frame) {
    for (let distance = 0; distance < this.#statusCodes.length; distance++) {
      for (const candidate of [frame - distance, frame + distance]) {
        if (Number.isFinite(this.getPosition(candidate).x)) return candidate;
      }
    }
    return null;
  }

  /** Return recent stabilized positions, translated into `frame`, so that camera motion is not part of the trail. */
  getTrail(frame) {
    const validFrame = this.findNearestValidFrame(frame);
    if (validFrame === null) return [];
    const position = this.getPosition(validFrame);
    const stabilized = this.getPosition(validFrame, STABILIZED_OFFSET);
    const maxFrameCount = Math.max(MIN_TRAIL_FRAMES, this.#statusCodes.length * TRAIL_FRACTION);
    const frameCount = Math.min(frame - this.#firstFrame, maxFrameCount);
    const points = [];
    for (let lag = 0; lag <= frameCount; lag += Math.ceil((frameCount + 1) / MAX_TRAIL_POINTS)) {
      const { x, y } = this.getPosition(frame - lag, STABILIZED_OFFSET);
      points.push({ x: x + position.x - stabilized.x, y: y + position.y - stabilized.y });
    }
    return points;
  }

  /** Return the runs of frames whose status is in `statuses`, each as {first, last, track}. */
  findSpans(statuses) {
    const spans = [];
    const isIncluded = this.#statusNames.map((name) => statuses.includes(name));
    this.#statusCodes.forEach((code, index) => {
      if (!isIncluded[code]) return;
      const frame = this.#firstFrame + index;
      if (spans.at(-1)?.last === frame - 1) spans.at(-1).last = frame;
      else spans.push({ first: frame, last: frame, track: this.id });
    });
    return spans;
  }
}
