// Drawing of lines, markers and labels over the image. Each has a dark outline, so that it shows on any background.
const OUTLINE_COLOR = "rgba(0, 0, 0, 0.75)";
const SHADE_COLOR = "rgba(0, 0, 0, 0.55)";
const MARKER_SIZE_PX = 10;
const LABEL_HEIGHT_PX = 18;
const BADGE_RADIUS_PX = 10;
const BADGE_OFFSET_PX = 26; // from a badge's center down to its point

// Each function adds a marker centered on (x, y) to a Path2D.
const MARKER_SHAPES = {
  ring(path, x, y, size) {
    path.moveTo(x + size, y);
    path.arc(x, y, size, 0, 2 * Math.PI);
  },
  square: (path, x, y, size) => path.rect(x - size * 0.8, y - size * 0.8, size * 1.6, size * 1.6),
  cross(path, x, y, size) {
    for (const [dx, dy] of [
      [1, 0],
      [0, 1],
      [-1, 0],
      [0, -1],
    ]) {
      path.moveTo(x + dx * size * 0.4, y + dy * size * 0.4);
      path.lineTo(x + dx * size * 1.6, y + dy * size * 1.6);
    }
  },
  diamond(path, x, y, size) {
    path.moveTo(x, y - size * 1.3);
    path.lineTo(x + size * 1.3, y);
    path.lineTo(x, y + size * 1.3);
    path.lineTo(x - size * 1.3, y);
    path.closePath();
  },
};

/** Compute the fraction of the area of `box` that `coveringBox` covers. */
function computeCoveredFraction(box, coveringBox) {
  const getFraction = (min, max) =>
    Math.max(0, Math.min(box[max], coveringBox[max]) - Math.max(box[min], coveringBox[min])) / (box[max] - box[min]);
  return getFraction("left", "right") * getFraction("top", "bottom");
}

/**
 * Draws the annotations of one render pass, and places its labels so that they do not overlap.
 * Points are in image coordinates. A style is {color, width, dashed, outlineWidth}, with sizes in screen pixels.
 */
export class Painter {
  #context;
  #fontFamily;
  #labelBoxes = [];

  constructor(viewport) {
    this.viewport = viewport;
    this.#context = viewport.context;
    this.#fontFamily = getComputedStyle(viewport.canvas).fontFamily;
  }

  /** Connect `points`. A null or NaN point leaves a gap. */
  drawPolyline(points, style) {
    this.drawPolylines([points], style);
  }

  /** Draw many polylines with one stroke. */
  drawPolylines(polylines, style) {
    const path = new Path2D();
    for (const points of polylines) {
      let isPreviousValid = false;
      for (const point of points) {
        const isValid = Number.isFinite(point?.x);
        if (isValid) {
          const { x, y } = this.viewport.toScreen(point);
          path[isPreviousValid ? "lineTo" : "moveTo"](x, y);
        }
        isPreviousValid = isValid;
      }
    }
    this.#strokePath(path, { width: 1.5, ...style });
  }

  /** Draw many markers with one stroke, without center dots or labels. */
  drawMarkers(points, { shape = "ring", size = MARKER_SIZE_PX, ...style }) {
    const path = new Path2D();
    for (const point of points) {
      const { x, y } = this.viewport.toScreen(point);
      MARKER_SHAPES[shape](path, x, y, size);
    }
    this.#strokePath(path, { width: 2, ...style });
  }

  /** Draw one marker with an optional label and, unless it is dashed, a center dot. */
  drawMarker(point, { label, ...style }) {
    const { x, y } = this.viewport.toScreen(point);
    this.drawMarkers([point], style);
    const dot = new Path2D();
    dot.arc(x, y, 0.5, 0, 2 * Math.PI);
    if (!style.dashed) this.#strokePath(dot, { width: 1.5, color: style.color });
    if (label) this.drawLabel(point, label);
  }

  /** Draw `text` at a corner of `point`, preferring one that is on screen and free of other labels. */
  drawLabel(point, text) {
    const { viewport } = this;
    const context = this.#context;
    const { x, y } = viewport.toScreen(point);
    if (viewport.isOffScreen({ x, y })) return;
    context.font = `600 13px ${this.#fontFamily}`;
    const width = context.measureText(text).width + 8;
    const gap = MARKER_SIZE_PX + 2;
    const candidates = [y - gap - LABEL_HEIGHT_PX, y + gap].flatMap((top) =>
      [x + gap / 2, x - gap / 2 - width].map((left) => ({
        left,
        top,
        right: left + width,
        bottom: top + LABEL_HEIGHT_PX,
      })),
    );
    const screenBox = { left: 0, top: 0, right: viewport.screenSize.x, bottom: viewport.screenSize.y };
    const visibleCandidates = candidates.filter((box) => computeCoveredFraction(box, screenBox) > 0.99);
    const isFree = (box) => this.#labelBoxes.every((labelBox) => !computeCoveredFraction(box, labelBox));
    const box = visibleCandidates.find(isFree) ?? visibleCandidates[0] ?? candidates[0];
    this.#labelBoxes.push(box);
    context.fillStyle = OUTLINE_COLOR;
    context.fillRect(box.left, box.top, width, LABEL_HEIGHT_PX);
    context.fillStyle = "#fff";
    context.fillText(text, box.left + 4, box.top + 13.5);
  }

  /** Draw a short `text` above `point`, dark on a white disc, so that it is not taken for a label. */
  drawBadge(point, text) {
    const context = this.#context;
    const { x, y } = this.viewport.toScreen(point);
    if (this.viewport.isOffScreen({ x, y })) return;
    const centerY = Math.max(y - BADGE_OFFSET_PX, BADGE_RADIUS_PX + 1);
    const disc = new Path2D();
    disc.arc(x, centerY, BADGE_RADIUS_PX, 0, 2 * Math.PI);
    this.#strokePath(disc, { color: "#fff", width: 1 });
    context.save();
    Object.assign(context, { fillStyle: "#fff" }).fill(disc);
    Object.assign(context, { fillStyle: "#000", font: `700 13px ${this.#fontFamily}`, textAlign: "center" });
    context.fillText(text, x, centerY + 4.5, 2 * BADGE_RADIUS_PX);
    context.restore();
  }

  /** Darken everything outside the rectangle between two opposite corners. */
  shadeOutsideRectangle(...corners) {
    const { viewport } = this;
    const [start, end] = corners.map((corner) => viewport.toScreen(corner));
    const path = new Path2D();
    path.rect(0, 0, viewport.screenSize.x, viewport.screenSize.y);
    path.rect(start.x, start.y, end.x - start.x, end.y - start.y);
    this.#context.fillStyle = SHADE_COLOR;
    this.#context.fill(path, "evenodd");
  }

  #strokePath(path, { color, width, dashed = false, outlineWidth = 1.5 }) {
    const context = this.#context;
    context.save();
    context.lineJoin = "round";
    context.setLineDash(dashed ? [4, 4] : []);
    Object.assign(context, { strokeStyle: OUTLINE_COLOR, lineWidth: width + outlineWidth }).stroke(path);
    Object.assign(context, { strokeStyle: color, lineWidth: width }).stroke(path);
    context.restore();
  }
}
