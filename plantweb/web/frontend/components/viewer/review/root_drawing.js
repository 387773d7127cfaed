// The modes in which the user traces, redraws or draws a root. See action_bar.js for the interface of a mode.
import { CLICK_VERB, IS_TOUCH_DEVICE } from "../../shared/pointer.js";
import { computeDistance, findNearestOnPolyline } from "../geometry.js";

const ON_ROOT_RADIUS_PX = IS_TOUCH_DEVICE ? 14 : 7; // on screen; a tap this near a centerline lies on it
const PREVIEW_COLOR = "#fff";

const toPairs = (points) => points.map(({ x, y }) => [x, y]);

/**
 * Create a mode that collects points in one scan, and sends `buildEdit(points, frame)` after the second.
 * With "More points", it collects any number. `hints` holds the hints for the first point and for the last.
 */
function createTwoPointMode(layer, { hints, buildEdit, crosshairStart }) {
  const { viewer } = layer;
  const points = [];
  let pointsFrame = null;
  let hasWaypoints = false;
  const sendPoints = () => layer.sendEdit(buildEdit(points, pointsFrame));
  const createRefreshingAction = (label, key, change) => ({
    label,
    key,
    run: () => {
      change();
      viewer.refresh();
    },
  });
  return {
    crosshairStart,
    getHint: () => {
      if (!points.length) return `${CLICK_VERB} ${hints[0]}.`;
      return hasWaypoints
        ? `${CLICK_VERB} along the root, past each crossing, and last ${hints[1]}. Then trace it.`
        : `${CLICK_VERB} ${hints[1]}.`;
    },
    onTap: (point, frame) => {
      if (!points.length) pointsFrame = frame;
      if (frame !== pointsFrame) return viewer.timeline.goToFrame(pointsFrame);
      points.push(point);
      if (points.length > 1 && !hasWaypoints) sendPoints();
      else viewer.refresh();
    },
    getActions: () => [
      !hasWaypoints && createRefreshingAction("More points", "P", () => (hasWaypoints = true)),
      points.length > 1 && { label: "Trace it", key: "T", run: sendPoints },
      points.length > 0 && createRefreshingAction("Take back a point", "Delete", () => points.pop()),
    ],
    drawPreview: (painter, frame) => {
      if (frame !== pointsFrame) return;
      painter.drawPolyline(points, { color: PREVIEW_COLOR, width: 1, dashed: true });
      painter.drawMarkers(points, { color: PREVIEW_COLOR, size: 5 });
    },
  };
}

/** Create the mode that traces a missed root from its base to its tip. */
export function createTraceMode(layer) {
  return createTwoPointMode(layer, {
    hints: ["where the missed root starts, in the last frame that shows it", "its tip"],
    buildEdit: (points, frame) => ({ kind: "trace_root", frame, points: toPairs(points) }),
  });
}

/** Create the mode that redraws a part of the root of `tip`. Which part follows from the points that lie on the root. */
export function createRedrawMode(layer, tip) {
  const { track } = tip;
  const buildEdit = (points, frame) => {
    const scanTip = layer.getTips(frame).find((candidate) => candidate.track === track);
    // A lost root has no centerline, but can be continued from its last tip.
    const centerline = layer.getCenterlines(frame).get(track) ?? (scanTip ? [scanTip] : []);
    const projectOntoRoot = (point) => {
      const nearest = findNearestOnPolyline(point, centerline);
      return nearest.distance * layer.viewer.viewport.scale <= ON_ROOT_RADIUS_PX ? nearest : null;
    };
    const isAtVertex = (point, index) => centerline.length > 1 && computeDistance(point, centerline.at(index)) < 1e-6;
    const [start, end] = [points[0], points.at(-1)].map(projectOntoRoot);
    // A point just beyond an end of the root extends it.
    const retainsBase = start && !isAtVertex(start, 0);
    const retainsTip = end && centerline.length > 1 && !isAtVertex(end, -1);
    const path = [retainsBase ? start : points[0], ...points.slice(1, -1), retainsTip ? end : points.at(-1)];
    const part = retainsBase ? (retainsTip ? "middle" : "tip") : retainsTip ? "base" : "whole";
    return { kind: "redraw_root", track, frame, points: toPairs(path), part };
  };
  return createTwoPointMode(layer, {
    hints: [
      `root ${track} just before it goes wrong, or its true start`,
      "where its line is right again, or its true tip",
    ],
    buildEdit,
    crosshairStart: tip,
  });
}

/** Create the mode that shortens the root of `tip` to a point on its centerline. */
export function createShortenMode(layer, tip) {
  const { track } = tip;
  return {
    crosshairStart: tip,
    getHint: () => `${CLICK_VERB} the line of root ${track} where the root really ends.`,
    onTap: (point, frame) => {
      const centerline = layer.getCenterlines(frame).get(track);
      if (!centerline) return;
      const end = findNearestOnPolyline(point, centerline);
      layer.sendEdit({ kind: "redraw_root", track, frame, points: toPairs([end, end]), part: "tip" });
    },
  };
}

/** Create the mode that adds a root with straight segments, for one that the image does not show well enough to trace. */
export function createDrawMode(layer) {
  const { viewer } = layer;
  const points = [];
  let drawnFrame = null; // the scan that `points` belong to
  const createAddAction = (label, first) =>
    layer.createEditAction(label, "A", { kind: "add_root", frame: drawnFrame, points: toPairs(points), first });
  const removeLastPoint = () => {
    points.pop();
    viewer.refresh();
  };
  return {
    getHint: (frame) => {
      if (points.length < 2) return `${CLICK_VERB} along the missed root, from where it starts to its tip.`;
      if (frame < drawnFrame) return `Did it first appear in this frame? It was drawn in frame ${drawnFrame}.`;
      const suffix = drawnFrame > layer.data.first ? " If it is older, first slide back to where it appears." : "";
      return `Go on to the tip, then add it.${suffix}`;
    },
    onTap: (point, frame) => {
      if (!points.length) drawnFrame = frame;
      if (frame === drawnFrame) points.push(point);
      else viewer.timeline.goToFrame(drawnFrame);
      viewer.refresh();
    },
    getActions: (frame) => [
      points.length > 1 &&
        (frame < drawnFrame
          ? createAddAction("Add it from this frame on", frame)
          : createAddAction("Add this root", null)),
      points.length > 0 && { label: "Take back a point", key: "Delete", run: removeLastPoint },
    ],
    drawPreview: (painter, frame) => {
      painter.drawPolyline(points, { color: PREVIEW_COLOR, width: 2, dashed: frame !== drawnFrame });
      painter.drawMarkers(points, { color: PREVIEW_COLOR, size: 3 });
    },
  };
}
