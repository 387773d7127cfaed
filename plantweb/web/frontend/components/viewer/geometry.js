// Plane geometry on points of the form {x, y}.

/** Limit `value` to the range from `min` to `max`. */
export const clamp = (value, min, max) => Math.min(max, Math.max(min, value));

/** Compute the Euclidean distance between two points. */
export const computeDistance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);

/** Compute the point halfway between two points. */
export const computeMidpoint = (a, b) => ({ x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 });

/** Find the point of `polyline` that is nearest to `point`, as {x, y, distance}. The distance is Infinity if it is empty. */
export function findNearestOnPolyline({ x, y }, polyline) {
  return polyline.reduce(
    (nearest, end, index) => {
      const start = polyline[Math.max(0, index - 1)];
      const [dx, dy] = [end.x - start.x, end.y - start.y];
      const fraction = clamp(((x - start.x) * dx + (y - start.y) * dy) / (dx * dx + dy * dy) || 0, 0, 1);
      const projection = { x: start.x + fraction * dx, y: start.y + fraction * dy };
      const distance = computeDistance(projection, { x, y });
      return distance < nearest.distance ? { ...projection, distance } : nearest;
    },
    { x, y, distance: Infinity },
  );
}
