// A single frame on which the user marks one point. Each event holds its position in image pixels.
import { createMountFunction } from "../shared/mount.js";
import { Outbox } from "../shared/outbox.js";
import { CLICK_VERB } from "../shared/pointer.js";

// Each arrow key's direction. A press moves the point by 1% of the frame's size.
const DIRECTIONS_BY_KEY = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const KEY_STEP_FRACTION = 0.01;

class PointPicker {
  #outbox = new Outbox();
  #root;
  #data;
  #point = null; // the marker's position; it is ahead of `#data.point` until the server has saved it

  constructor(root) {
    this.#root = root;
    const frame = root.querySelector(".frame");
    frame.onclick = ({ clientX, clientY }) => {
      const { left, top, width, height } = frame.getBoundingClientRect();
      this.#selectPoint((clientX - left) / width, (clientY - top) / height);
    };
    frame.onkeydown = (event) => {
      const direction = DIRECTIONS_BY_KEY[event.key];
      if (!direction) return;
      event.preventDefault();
      event.stopPropagation(); // the frame viewer also handles the arrow keys
      const [x, y] = this.#point ? this.#getFractions() : [0.5, 0.5];
      this.#selectPoint(x + direction[0] * KEY_STEP_FRACTION, y + direction[1] * KEY_STEP_FRACTION);
    };
  }

  update(component) {
    const { data } = component;
    this.#outbox.update(component);
    if (!this.#outbox.hasPendingEvents) this.#point = data.point;
    this.#data = data;
    const frame = this.#root.querySelector(".frame");
    const image = this.#root.querySelector("img");
    if (image.getAttribute("src") !== data.url) image.src = data.url;
    frame.style.setProperty("--aspect-ratio", data.width / data.height);
    frame.ariaLabel = `Frame ${data.frame}. The arrow keys move the point.`;
    this.#root.querySelector(".hint").textContent = `${CLICK_VERB} ${data.subject}`;
    this.#renderMarker();
  }

  close() {
    this.#outbox.close();
  }

  /** Select the point at these fractions of the frame's width and height. Whole coordinates are pixel centers. */
  #selectPoint(xFraction, yFraction) {
    const { width, height, frame } = this.#data;
    const toPixel = (fraction, size) => Math.min(Math.max(Math.floor(fraction * size), 0), size - 1);
    this.#point = { x: toPixel(xFraction, width), y: toPixel(yFraction, height), frame };
    this.#outbox.sendEvent({ point: this.#point });
    this.#renderMarker();
  }

  #getFractions() {
    return [(this.#point.x + 0.5) / this.#data.width, (this.#point.y + 0.5) / this.#data.height];
  }

  #renderMarker() {
    const marker = this.#root.querySelector(".marker");
    marker.hidden = !this.#point;
    if (this.#point) [marker.style.left, marker.style.top] = this.#getFractions().map((value) => `${100 * value}%`);
  }
}

export default createMountFunction(".point-picker", PointPicker);
