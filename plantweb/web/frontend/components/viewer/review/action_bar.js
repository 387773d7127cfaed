// The review's action buttons.
//
// An action is {label, key, run}. A mode is an edit in progress that still needs a position or a frame. It has
// getHint(frame) and optionally onTap(point, frame), getActions(frame), drawPreview(painter, frame), onExit(),
// `crosshairStart`, and `showsAllFrames`, which extends the timeline to trimmed frames.
const CROSSHAIR_STEP_PX = 2; // on screen, for each press of an arrow key
const LARGE_CROSSHAIR_STEP_PX = 20;
const ARROW_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const KEY_LABELS = { Delete: "Del", Escape: "Esc" };

/** Shows the actions for the selection, each with its shortcut, and holds the mode that one of them has entered. */
export class ActionBar {
  mode = null;
  #viewer;
  #container;
  #actions = [];
  #crosshair = null; // shown once an arrow key has been pressed in a mode

  constructor(viewer) {
    this.#viewer = viewer;
    this.#container = viewer.findElement(".actions");
  }

  enterMode(mode) {
    this.mode = mode;
    this.#viewer.viewport.canvas.focus({ preventScroll: true }); // so that Enter no longer activates the button
    this.#viewer.refresh();
  }

  exitMode() {
    const { mode } = this;
    this.mode = this.#crosshair = null;
    mode?.onExit?.();
    this.#viewer.refresh();
  }

  /** Render the mode's actions or, outside a mode, `defaultActions`. Buttons are reused, so that they keep the focus. */
  renderActions(frame, defaultActions) {
    const container = this.#container;
    const cancelAction = { label: "Cancel", key: "Escape", run: () => this.exitMode() };
    const actions = this.mode ? [...(this.mode.getActions?.(frame) ?? []), cancelAction] : defaultActions;
    this.#actions = actions.filter(Boolean);
    while (container.children.length > this.#actions.length) container.lastChild.remove();
    this.#actions.forEach(({ label, key, run }, index) => {
      const button = container.children[index] ?? container.appendChild(document.createElement("button"));
      if (button.textContent !== label) button.textContent = label;
      Object.assign(button, { onclick: run, ariaKeyShortcuts: key });
      button.dataset.key = KEY_LABELS[key] ?? key;
    });
  }

  drawMode(painter, frame) {
    this.mode?.drawPreview?.(painter, frame);
    if (this.#crosshair) painter.drawMarker(this.#crosshair, { shape: "cross", color: "#fff" });
  }

  /** Handle a keydown event, and return whether it was an action's shortcut or a crosshair key. */
  onKeyDown({ key, shiftKey, repeat }, frame) {
    if (this.mode?.onTap && key in ARROW_DIRECTIONS) {
      this.#moveCrosshair(ARROW_DIRECTIONS[key], shiftKey ? LARGE_CROSSHAIR_STEP_PX : CROSSHAIR_STEP_PX);
      return true;
    }
    if (this.#crosshair && key === "Enter") {
      this.mode.onTap(this.#crosshair, frame);
      return true;
    }
    const shortcut = key === "Backspace" ? "delete" : key.toLowerCase(); // a Mac's delete key is Backspace
    const action = this.#actions.find((candidate) => candidate.key.toLowerCase() === shortcut);
    if (!repeat) action?.run();
    return Boolean(action);
  }

  #moveCrosshair([dx, dy], stepPx) {
    const { viewport } = this.#viewer;
    const { scale } = viewport;
    const { x, y } = this.#crosshair ?? this.mode.crosshairStart ?? viewport.toImage(viewport.screenCenter);
    this.#crosshair = viewport.clampToImage({ x: x + (dx * stepPx) / scale, y: y + (dy * stepPx) / scale });
    viewport.revealPoint(this.#crosshair);
    this.#viewer.refresh();
  }
}
