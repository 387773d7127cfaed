// Frame navigation.
import { clamp } from "./geometry.js";

const PLAYBACK_FPS = 20;
const MAX_PLAYBACK_DURATION_S = 30; // a longer recording skips frames as it plays
const LARGE_STEP_FRAMES = 10;
const MIN_SPAN_WIDTH_PX = 3; // one doubtful frame in 15,000 must still be visible
const SNAP_DISTANCE_PX = 12;

/** The slider, step buttons, keys and playback, and the strip that highlights spans of frames. */
export class Timeline {
  targetFrame = 0; // its image may still be loading
  firstFrame;
  lastFrame;
  #callbacks;
  #slider;
  #strip;
  #playButton;
  #playbackTimer = null;
  #spans = [];

  /** `callbacks.onSeek(frame, step)` requests a frame, and `callbacks.isTargetDisplayed()` says if it has arrived. */
  constructor(root, callbacks) {
    this.#callbacks = callbacks;
    this.#slider = root.querySelector(".slider");
    this.#strip = root.querySelector(".strip");
    this.#playButton = root.querySelector(".play");
    this.#slider.oninput = () => this.goToFrame(this.#slider.valueAsNumber);
    this.#playButton.onclick = () => this.togglePlayback();
    root.querySelector(".back").onclick = () => this.goToFrame(this.targetFrame - 1);
    root.querySelector(".forward").onclick = () => this.goToFrame(this.targetFrame + 1);
    this.#strip.onclick = (event) => this.goToFrame(this.#snapToSpan(event.offsetX));
  }

  setRange(firstFrame, lastFrame) {
    this.firstFrame = firstFrame;
    this.lastFrame = lastFrame;
    Object.assign(this.#slider, { min: firstFrame, max: lastFrame });
  }

  /** Pause and seek to `frame`, clamped to the range. */
  goToFrame(frame) {
    this.pausePlayback();
    const step = frame - this.targetFrame;
    // After a jump, the next move is most likely a single step.
    this.#seekFrame(frame, Math.abs(step) === LARGE_STEP_FRAMES ? step : step === -1 ? -1 : 1);
  }

  togglePlayback() {
    if (this.#playbackTimer) return this.pausePlayback();
    const step = Math.ceil((this.lastFrame - this.firstFrame + 1) / (PLAYBACK_FPS * MAX_PLAYBACK_DURATION_S));
    this.#seekFrame(this.targetFrame === this.lastFrame ? this.firstFrame : this.targetFrame, step);
    this.#playButton.setAttribute("aria-pressed", true);
    this.#playbackTimer = setInterval(() => {
      if (this.targetFrame === this.lastFrame) this.pausePlayback();
      else if (this.#callbacks.isTargetDisplayed()) this.#seekFrame(this.targetFrame + step, step);
    }, 1000 / PLAYBACK_FPS);
  }

  pausePlayback() {
    clearInterval(this.#playbackTimer);
    this.#playbackTimer = null;
    this.#playButton.setAttribute("aria-pressed", false);
  }

  /** Handle a keydown event, and return whether it was a timeline shortcut. */
  onKeyDown({ key, shiftKey }) {
    const step = shiftKey ? LARGE_STEP_FRAMES : 1;
    const [previous, next] = [this.targetFrame - step, this.targetFrame + step];
    // Comma and period still step while the arrow keys move a crosshair.
    const frameByKey = {
      ArrowLeft: previous,
      ",": previous,
      ArrowRight: next,
      ".": next,
      Home: this.firstFrame,
      End: this.lastFrame,
    };
    const frame = frameByKey[key];
    if (frame !== undefined) this.goToFrame(frame);
    return frame !== undefined;
  }

  /** Draw `spans`, each {first, last, color, heightFraction}, on the strip. `first` and `last` are inclusive frames. */
  drawSpans(spans) {
    this.#spans = spans;
    const strip = this.#strip;
    Object.assign(strip, { width: strip.clientWidth, height: strip.clientHeight });
    const context = strip.getContext("2d");
    for (const { first, last, color, heightFraction } of spans) {
      const left = clamp(this.#toStripX(first - 0.5), 0, strip.width - MIN_SPAN_WIDTH_PX);
      const width = Math.max(MIN_SPAN_WIDTH_PX, this.#toStripX(last + 0.5) - left);
      context.fillStyle = color;
      context.fillRect(left, strip.height * (1 - heightFraction), width, strip.height);
    }
  }

  #toStripX(frame) {
    return ((frame - this.firstFrame) / Math.max(1, this.lastFrame - this.firstFrame)) * this.#strip.clientWidth;
  }

  /** Return the frame at `x` on the strip, or the nearest one of a nearby span: a tap is too coarse for one frame. */
  #snapToSpan(x) {
    const tappedFrame = Math.round(
      this.firstFrame + (x / this.#strip.clientWidth) * (this.lastFrame - this.firstFrame),
    );
    const getDistance = (frame) => Math.abs(this.#toStripX(frame) - x);
    const candidates = this.#spans
      .map(({ first, last }) => clamp(tappedFrame, first, last))
      .filter((frame) => getDistance(frame) < SNAP_DISTANCE_PX);
    return candidates.sort((a, b) => getDistance(a) - getDistance(b))[0] ?? tappedFrame;
  }

  #seekFrame(frame, step) {
    this.targetFrame = clamp(frame, this.firstFrame, this.lastFrame);
    this.#slider.value = this.targetFrame;
    this.#callbacks.onSeek(this.targetFrame, step);
  }
}
