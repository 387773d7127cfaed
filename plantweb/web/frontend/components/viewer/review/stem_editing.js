// The geometry of dragging a stem. A stem is an array of {x, y} from base to tip, in image pixels.
import { clamp, computeDistance } from "../geometry.js";

const VERTEX_COUNT = 48; // enough for a drag to bend a short part of the stem smoothly
// Screen distances. A press this near the tip or the base drags that, and not the stem beside it.
const TIP_CLEARANCE_PX = 24;
const BASE_CLEARANCE_PX = 16;
const HANDLE_SPACING_PX = 6;
// A drag bends this many times its distance of the stem on each side, and at least this fraction of the stem.
const BEND_RATIO = 4;
const MIN_BEND_FRACTION = 0.2;
// A dragged base joins the stem this many times its distance further up, since a corner would add to the length.
const BASE_BLEND_RATIO = 3;

function computeArcLengths(stem) {
  let length = 0;
  return stem.map((point, index) => (length += computeDistance(point, stem[Math.max(0, index - 1)])));
}

/** Return `count` points at equal arc-length steps, each with its `fraction` of the stem's length. */
function resampleStem(stem, count) {
  const arcLengths = computeArcLengths(stem);
  let index = 1;
  return Array.from({ length: count }, (_, step) => {
    const fraction = step / (count - 1);
    const arcLength = fraction * arcLengths.at(-1);
    while (index < stem.length - 1 && arcLengths[index] < arcLength) index++;
    const [start, end] = [stem[index - 1], stem[index]];
    const weight = (arcLength - arcLengths[index - 1]) / (arcLengths[index] - arcLengths[index - 1]) || 0;
    return { x: start.x + weight * (end.x - start.x), y: start.y + weight * (end.y - start.y), fraction };
  });
}

/** Return the points at which `stem` can be dragged, each {x, y, fraction, stem}. `scale` is screen px per image px. */
export function getStemHandles(stem, scale) {
  if (stem.length < 2) return [];
  const count = Math.ceil((computeArcLengths(stem).at(-1) * scale) / HANDLE_SPACING_PX) + 2;
  const isClear = (point, end, clearancePx) => computeDistance(point, end) * scale > clearancePx;
  return resampleStem(stem, count)
    .filter((point) => isClear(point, stem.at(-1), TIP_CLEARANCE_PX))
    .filter((point) => point.fraction === 0 || isClear(point, stem[0], BASE_CLEARANCE_PX))
    .map((point) => ({ ...point, stem }));
}

/** Return the stem of `handle`, deformed so that the handle lies at `target`. The tip does not move. */
export function dragStem(handle, target) {
  const points = resampleStem(handle.stem, VERTEX_COUNT);
  const length = computeArcLengths(handle.stem).at(-1);
  if (handle.fraction === 0) return moveBase(points, length, target);
  const [dx, dy] = [target.x - handle.x, target.y - handle.y];
  const radius = Math.max(MIN_BEND_FRACTION, (BEND_RATIO * Math.hypot(dx, dy)) / length);
  const [radiusBelow, radiusAbove] = [Math.min(radius, handle.fraction), Math.min(radius, 1 - handle.fraction)];
  return points.map(({ x, y, fraction }) => {
    const offset = fraction - handle.fraction;
    const weight = Math.cos((Math.PI / 2) * clamp(offset / (offset < 0 ? radiusBelow : radiusAbove), -1, 1));
    return { x: x + weight * dx, y: y + weight * dy };
  });
}

/** Cut, extend or bend the lower end of the evenly spaced `points`, so that they start at `base`. */
function moveBase(points, length, base) {
  const distances = points.map((point) => computeDistance(point, base));
  const index = Math.min(distances.indexOf(Math.min(...distances)), points.length - 2);
  const [start, end] = [points[index], points[index + 1]];
  const crossProduct = (end.x - start.x) * (base.y - start.y) - (end.y - start.y) * (base.x - start.x);
  const lateralOffset = Math.abs(crossProduct) / computeDistance(start, end) || 0;
  const joinFraction = Math.min(start.fraction + (BASE_BLEND_RATIO * lateralOffset) / length, (start.fraction + 1) / 2);
  return [base, ...points.filter(({ fraction }) => fraction > joinFraction)];
}
