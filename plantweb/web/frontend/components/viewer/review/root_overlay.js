// Drawing of the roots of one scan: thin centerlines, a tick across each tip, and the plants' numbers.
import { clamp, computeDistance } from "../geometry.js";

const LINE_STYLE = { width: 1.5, outlineWidth: 0.75 };
const SELECTED_LINE_STYLE = { color: "#fff", width: 2 };
// A plant may have hundreds of tips, so their marks scale with the size of the image on screen.
const TICK_SIZE_FRACTION = 1 / 300;
const MIN_TICK_SIZE_PX = 1.5;
const MAX_TICK_SIZE_PX = 6;
const TIP_DIRECTION_LENGTH_PX = 6; // on screen; the last segment of a centerline may be too short to give a direction
const UNCERTAIN_STATUSES = ["doubtful", "interpolated"];

/** Return the two ends of a line across the tip of `centerline`, which extends `size` image pixels to each side. */
function computeTipTick(centerline, size, directionLength) {
  const tip = centerline.at(-1);
  const behind = centerline.findLast((point) => computeDistance(point, tip) >= directionLength) ?? centerline[0];
  const factor = size / (computeDistance(behind, tip) || 1);
  const [dx, dy] = [(tip.y - behind.y) * factor, (behind.x - tip.x) * factor];
  return [
    { x: tip.x - dx, y: tip.y - dy },
    { x: tip.x + dx, y: tip.y + dy },
  ];
}

/** Draw the roots of `tips`, with one stroke per style. An uncertain root is dashed, and a lost one is a ring. */
export function drawRoots(painter, tips, centerlines, { getColor, selectedId }) {
  const { imageWidth, imageHeight, scale } = painter.viewport;
  const size = clamp(
    TICK_SIZE_FRACTION * scale * Math.sqrt(imageWidth * imageHeight),
    MIN_TICK_SIZE_PX,
    MAX_TICK_SIZE_PX,
  );
  const groups = new Map();
  for (const tip of tips.filter(({ track }) => track !== selectedId)) {
    const style = { color: getColor(tip), dashed: UNCERTAIN_STATUSES.includes(tip.status) };
    const styleKey = `${style.color} ${style.dashed}`;
    if (!groups.has(styleKey)) groups.set(styleKey, { style, lines: [], ticks: [], lostTips: [] });
    const { lines, ticks, lostTips } = groups.get(styleKey);
    const centerline = centerlines.get(tip.track);
    if (!centerline) lostTips.push(tip);
    else {
      lines.push(centerline);
      ticks.push(computeTipTick(centerline, size / scale, TIP_DIRECTION_LENGTH_PX / scale));
    }
  }
  // The first root is drawn on top, because a primary shares the start of its centerline with the seminals.
  for (const { style, lines, ticks, lostTips } of [...groups.values()].reverse()) {
    painter.drawPolylines(lines, { ...LINE_STYLE, ...style });
    painter.drawPolylines(ticks, { ...LINE_STYLE, color: style.color });
    painter.drawMarkers(lostTips, { ...LINE_STYLE, color: style.color, size });
  }
  if (centerlines.has(selectedId)) painter.drawPolyline(centerlines.get(selectedId), SELECTED_LINE_STYLE);
}

/** Draw each plant's number above the start of its first root in `tips`. */
export function drawPlantNumbers(painter, tips, centerlines) {
  const basesByPlant = new Map();
  for (const { plant, track } of tips) {
    if (!basesByPlant.has(plant) && centerlines.has(track)) basesByPlant.set(plant, centerlines.get(track)[0]);
  }
  for (const [plant, base] of basesByPlant) painter.drawBadge(base, `${plant}`);
}
