// Recognition of taps, handle drags, pans and zooms from mouse, pen and touch events.
import { computeDistance, computeMidpoint } from "./geometry.js";

const HIT_RADIUS_PX = { mouse: 14, pen: 14, touch: 24 }; // the maximum distance from a press to the handle it grabs
const DRAG_THRESHOLD_PX = { mouse: 3, pen: 5, touch: 8 }; // a press that moves less than this is a tap
const WHEEL_PX_PER_DOUBLING = 300;

/**
 * Pan and zoom `viewport` in response to gestures on its canvas, and report the other gestures to the callbacks.
 *
 * `getHandles()` lists the draggable points. The callbacks are onPress(), onTap(point, handle), onDrag(handle, point),
 * onDrop(), onCancel() and onViewChange(). Points and handles have x and y in image coordinates.
 */
export function addGestureListeners(viewport, { getHandles, onPress, onTap, onDrag, onDrop, onCancel, onViewChange }) {
  const { canvas } = viewport;
  const pointerPositions = new Map(); // pointer id -> screen position
  let gesture = null; // of a single pointer

  const getPosition = (event) => {
    const bounds = canvas.getBoundingClientRect();
    return { x: event.clientX - bounds.left, y: event.clientY - bounds.top };
  };
  const findHandle = (position, event) => {
    const getDistance = (handle) => computeDistance(viewport.toScreen(handle), position);
    return getHandles()
      .filter((handle) => getDistance(handle) <= HIT_RADIUS_PX[event.pointerType])
      .sort((a, b) => getDistance(a) - getDistance(b))[0];
  };

  canvas.onpointerdown = (event) => {
    if (event.button !== 0) return;
    const position = getPosition(event);
    canvas.setPointerCapture(event.pointerId);
    pointerPositions.set(event.pointerId, position);
    onPress();
    gesture =
      pointerPositions.size === 1 ? { start: position, handle: findHandle(position, event), isDrag: false } : null;
    if (!gesture) onCancel();
  };

  canvas.onpointermove = (event) => {
    const position = getPosition(event);
    const previous = pointerPositions.get(event.pointerId);
    if (!previous) {
      canvas.style.cursor = findHandle(position, event) ? "grab" : "";
      return;
    }
    pointerPositions.set(event.pointerId, position);
    if (pointerPositions.size === 2) {
      const secondPosition = [...pointerPositions.values()].find((candidate) => candidate !== position);
      const getSpread = (point) => Math.max(1, computeDistance(point, secondPosition));
      viewport.zoomBy(getSpread(position) / getSpread(previous), computeMidpoint(previous, secondPosition));
      viewport.panBy((position.x - previous.x) / 2, (position.y - previous.y) / 2);
      return onViewChange();
    }
    if (!gesture) return;
    gesture.isDrag ||= computeDistance(position, gesture.start) >= DRAG_THRESHOLD_PX[event.pointerType];
    if (!gesture.isDrag) return;
    const { handle, start } = gesture;
    if (handle) {
      const { scale } = viewport;
      const point = { x: handle.x + (position.x - start.x) / scale, y: handle.y + (position.y - start.y) / scale };
      onDrag(handle, viewport.clampToImage(point));
    } else {
      viewport.panBy(position.x - previous.x, position.y - previous.y);
      onViewChange();
    }
  };

  canvas.onpointerup = (event) => {
    pointerPositions.delete(event.pointerId);
    if (gesture?.isDrag) onDrop();
    else if (gesture) {
      const point = viewport.toImage(gesture.start);
      if (viewport.isInsideImage(point)) onTap(viewport.clampToImage(point), gesture.handle);
    }
    gesture = null;
  };

  canvas.onpointercancel = (event) => {
    pointerPositions.delete(event.pointerId);
    gesture = null;
    onCancel();
  };

  // One finger scrolls the page, unless it drags a handle or pans a zoomed image.
  const preventScroll = (event) => {
    if (event.cancelable && (gesture?.handle || event.touches.length > 1 || viewport.zoom > 1)) event.preventDefault();
  };
  canvas.addEventListener("touchstart", preventScroll, { passive: false });
  canvas.addEventListener("touchmove", preventScroll, { passive: false });

  canvas.onwheel = (event) => {
    if (viewport.zoom === 1 && event.deltaY >= 0) return; // fully zoomed out, so the page scrolls
    event.preventDefault();
    viewport.zoomBy(2 ** (-event.deltaY / WHEEL_PX_PER_DOUBLING), getPosition(event));
    onViewChange();
  };
}
