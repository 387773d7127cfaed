// The viewer's canvas, with its zoom and pan.
import { clamp } from "./geometry.js";

const MAX_SCALE = 16; // screen pixels per image pixel
const FIT_MARGIN_FACTOR = 1.3; // the view is this much larger than the points that it is zoomed to
const MIN_FIT_EXTENT_FRACTION = 0.08; // of the image's long side, so that a short root is shown with its surroundings
const MAGNIFIER_RADIUS_PX = 52;
const MAGNIFIER_ZOOM = 3;

/**
 * Maps between screen and image coordinates, and draws the image.
 * Image coordinates are the recording's own pixels, with integers at pixel centers, whatever the preview's size.
 */
export class Viewport {
  zoom = 1; // 1 shows the whole image
  screenSize; // {x, y}, in CSS pixels
  #center; // in image pixels from the top left corner

  constructor(canvas, imageWidth, imageHeight) {
    this.canvas = canvas;
    this.context = canvas.getContext("2d");
    this.imageWidth = imageWidth;
    this.imageHeight = imageHeight;
    canvas.style.aspectRatio = `${imageWidth} / ${imageHeight}`;
    this.#center = { x: imageWidth / 2, y: imageHeight / 2 };
    this.resizeCanvas();
  }

  /** Match the canvas's resolution to its size on screen. */
  resizeCanvas() {
    const { width, height } = this.canvas.getBoundingClientRect();
    this.screenSize = { x: Math.max(1, width), y: Math.max(1, height) };
    this.canvas.width = Math.round(this.screenSize.x * devicePixelRatio);
    this.canvas.height = Math.round(this.screenSize.y * devicePixelRatio);
    this.panBy(0, 0);
  }

  /** Screen pixels per image pixel. */
  get scale() {
    return this.zoom * Math.min(this.screenSize.x / this.imageWidth, this.screenSize.y / this.imageHeight);
  }

  get screenCenter() {
    return { x: this.screenSize.x / 2, y: this.screenSize.y / 2 };
  }

  toScreen({ x, y }) {
    const { scale, screenSize } = this;
    return {
      x: (x + 0.5 - this.#center.x) * scale + screenSize.x / 2,
      y: (y + 0.5 - this.#center.y) * scale + screenSize.y / 2,
    };
  }

  toImage({ x, y }) {
    const { scale, screenSize } = this;
    return {
      x: (x - screenSize.x / 2) / scale + this.#center.x - 0.5,
      y: (y - screenSize.y / 2) / scale + this.#center.y - 0.5,
    };
  }

  isInsideImage({ x, y }) {
    return x >= -0.5 && y >= -0.5 && x <= this.imageWidth - 0.5 && y <= this.imageHeight - 0.5;
  }

  isOffScreen({ x, y }) {
    return x < 0 || y < 0 || x > this.screenSize.x || y > this.screenSize.y;
  }

  clampToImage({ x, y }) {
    return { x: clamp(x, 0, this.imageWidth - 1), y: clamp(y, 0, this.imageHeight - 1) };
  }

  /** Multiply the zoom by `factor`, keeping the screen point `anchor` fixed. */
  zoomBy(factor, anchor = this.screenCenter) {
    const imagePoint = this.toImage(anchor);
    this.zoom = Math.max(1, this.zoom * Math.min(factor, MAX_SCALE / this.scale));
    const movedAnchor = this.toScreen(imagePoint);
    this.panBy(anchor.x - movedAnchor.x, anchor.y - movedAnchor.y);
  }

  /** Move the image by an offset in screen pixels, as far as its edges allow. */
  panBy(dx, dy) {
    const clampCenter = (center, imageLength, screenLength) => {
      const halfExtent = Math.min(imageLength, screenLength / this.scale) / 2;
      return clamp(center, halfExtent, imageLength - halfExtent);
    };
    this.#center = {
      x: clampCenter(this.#center.x - dx / this.scale, this.imageWidth, this.screenSize.x),
      y: clampCenter(this.#center.y - dy / this.scale, this.imageHeight, this.screenSize.y),
    };
  }

  /** Center the view on `imagePoint` if it is off screen. */
  revealPoint(imagePoint) {
    const position = this.toScreen(imagePoint);
    if (this.isOffScreen(position)) this.panBy(this.screenCenter.x - position.x, this.screenCenter.y - position.y);
  }

  /** Zoom and pan so that `imagePoints` fill the view. */
  zoomToPoints(imagePoints) {
    const minExtent = MIN_FIT_EXTENT_FRACTION * Math.max(this.imageWidth, this.imageHeight);
    let scale = MAX_SCALE;
    for (const axis of ["x", "y"]) {
      const values = imagePoints.map((point) => point[axis]);
      const [min, max] = [Math.min(...values), Math.max(...values)];
      scale = Math.min(scale, this.screenSize[axis] / Math.max(minExtent, FIT_MARGIN_FACTOR * (max - min)));
      this.#center[axis] = (min + max) / 2 + 0.5;
    }
    this.zoom = Math.max(1, (this.zoom * scale) / this.scale);
    this.panBy(0, 0);
  }

  /** Clear the canvas and draw `preview`. `patch` is a higher-resolution image of a region, or null. */
  drawFrame(preview, patch) {
    const { context, canvas, screenSize } = this;
    context.setTransform(canvas.width / screenSize.x, 0, 0, canvas.height / screenSize.y, 0, 0);
    context.clearRect(0, 0, screenSize.x, screenSize.y);
    this.#drawImages(preview, patch);
  }

  /** Draw a magnified view of `imagePoint` in a corner, because a finger hides what it drags. */
  drawMagnifier(preview, patch, imagePoint) {
    const { context, screenSize } = this;
    const position = this.toScreen(imagePoint);
    const margin = MAGNIFIER_RADIUS_PX + 8;
    context.save();
    context.translate(position.x < screenSize.x / 2 ? screenSize.x - margin : margin, margin);
    context.beginPath();
    context.arc(0, 0, MAGNIFIER_RADIUS_PX, 0, 2 * Math.PI);
    context.fillStyle = "#000";
    context.fill();
    context.save();
    context.clip();
    context.scale(MAGNIFIER_ZOOM, MAGNIFIER_ZOOM);
    context.translate(-position.x, -position.y);
    this.#drawImages(preview, patch);
    context.restore();
    context.rect(-10, 0, 20, 0.01);
    context.rect(0, -10, 0.01, 20);
    Object.assign(context, { strokeStyle: "#fff", lineWidth: 1.5, shadowColor: "#000", shadowBlur: 3 });
    context.stroke();
    context.restore();
  }

  #drawImages(preview, patch) {
    const { scale } = this;
    const regions = [{ image: preview, left: 0, top: 0, right: this.imageWidth, bottom: this.imageHeight }, patch];
    for (const { image, left, top, right, bottom } of regions.filter(Boolean)) {
      const corner = this.toScreen({ x: left - 0.5, y: top - 0.5 });
      this.context.drawImage(image, corner.x, corner.y, (right - left) * scale, (bottom - top) * scale);
    }
  }
}
