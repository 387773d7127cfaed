// The viewer layer of the set-up page.
import { CropTool } from "./crop_tool.js";
import { RulerTool } from "./ruler_tool.js";
import { ShootTool } from "./shoot_tool.js";
import { SourceTool } from "./source_tool.js";
import { TrimTool } from "./trim_tool.js";

const TOOL_CLASSES = { shoots: ShootTool, sources: SourceTool, crop: CropTool, ruler: RulerTool, trim: TrimTool };

const LOCKED_HINT = "This has been tracked, so the marks are locked.";

const isJsonEqual = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/** Holds the set-up marks and their undo stack. Each tab has a tool that edits them. */
export class SetupLayer {
  marks;
  tools = {}; // by tab name
  activeTool;
  #tabs;
  #undoStack = [];
  #isLocked; // whether gestures on the image are ignored, so that scrolling or a stray tap cannot discard a result

  constructor(viewer) {
    this.viewer = viewer;
    this.#tabs = [...viewer.root.querySelectorAll("[data-tab]")];
    for (const tab of this.#tabs) {
      const tool = (this.tools[tab.dataset.tab] = new TOOL_CLASSES[tab.dataset.tab](this));
      tab.onclick = () => {
        this.activeTool = tool;
        tool.onActivate();
        viewer.refresh();
      };
    }
    viewer.findElement(".unlock").onclick = () => {
      this.#isLocked = false;
      viewer.refresh();
    };
  }

  update(data) {
    const initialTab = this.#tabs.find((tab) => tab.dataset.tab === data.tab) ?? this.#tabs[0];
    this.activeTool ??= this.tools[initialTab.dataset.tab];
    this.#isLocked ??= data.was_tracked;
    // While edits are pending, the server's marks are older than the local ones.
    if (!this.viewer.syncClient.hasPendingEvents) this.marks = data.marks;
  }

  get isLocked() {
    return this.#isLocked;
  }

  onStateChange() {
    return true; // the surrounding page summarizes the marks
  }

  onResponse(response) {
    this.tools.ruler.onResponse(response);
  }

  showInvalidInput() {
    if (!this.tools.ruler.hasInvalidLength) return false;
    this.activeTool = this.tools.ruler;
    this.viewer.refresh();
    this.viewer.findElement("#length-error").scrollIntoView({ block: "center" });
    return true;
  }

  getSpans() {
    return this.tools.trim.getSpans();
  }

  renderControls(frame) {
    const { viewer, activeTool } = this;
    for (const tab of this.#tabs) {
      const tool = this.tools[tab.dataset.tab];
      tool.renderControls(frame);
      tab.ariaPressed = tool === activeTool;
      tab.classList.toggle("done", tool.isComplete());
      viewer.findElement(`[data-tool=${tab.dataset.tab}]`).hidden = tool !== activeTool;
    }
    const isLockShown = this.#isLocked && activeTool !== this.tools.trim; // trimming uses no gesture
    viewer.root.classList.toggle("locked", this.#isLocked);
    viewer.findElement(".unlock").hidden = !isLockShown;
    viewer.findElement(".hint").textContent = isLockShown ? LOCKED_HINT : activeTool.getHint(frame);
    viewer.findElement(".undo").disabled = !this.#undoStack.length;
  }

  getHandles(frame) {
    if (this.#isLocked) return [];
    return this.#getDraggableTools().flatMap((tool) => tool.getHandles(frame).map((handle) => ({ ...handle, tool })));
  }

  drawAnnotations(painter, frame, drag) {
    const marks = structuredClone(this.marks);
    if (drag) drag.handle.tool.moveHandle(marks, drag.handle, drag.point, frame);
    const visibleTools = this.activeTool === this.tools.ruler ? this.#getDraggableTools() : Object.values(this.tools);
    for (const tool of visibleTools.reverse()) tool.drawMarks(painter, marks, frame);
  }

  onTap(point, frame, handle) {
    if (!this.#isLocked) this.activeTool.onTap(point, frame, handle);
  }

  onDrop(handle, point, frame) {
    this.editMarks((marks) => handle.tool.moveHandle(marks, handle, point, frame));
  }

  undoEdit() {
    this.#saveChanges(this.#undoStack.pop().map(({ part, was, now }) => ({ part, was: now, now: was })));
  }

  /** Call `mutate` on a copy of the marks and save the parts that differ. `eventFields` are added to the sent event. */
  editMarks(mutate, eventFields) {
    const marks = structuredClone(this.marks);
    mutate(marks);
    const changedParts = Object.keys(marks).filter((part) => !isJsonEqual(marks[part], this.marks[part]));
    if (!changedParts.length) return this.viewer.refresh();
    const changes = changedParts.map((part) => ({ part, was: this.marks[part], now: marks[part] }));
    this.#undoStack.push(changes);
    this.#saveChanges(changes, eventFields);
  }

  /** Make a change that the server has already applied undoable. */
  addUndoStep(part, was, now) {
    this.#undoStack.push([{ part, was, now }]);
    this.viewer.refresh();
  }

  /** Proposed tips arrive while the user marks the ruler, so they are visible and draggable in that tab too. */
  #getDraggableTools() {
    return [this.activeTool, this.activeTool === this.tools.ruler && this.tools.shoots].filter(Boolean);
  }

  /** Each change includes the value that it replaces, so that the server can detect a conflict with another tab. */
  #saveChanges(changes, eventFields) {
    this.marks = { ...this.marks, ...Object.fromEntries(changes.map(({ part, now }) => [part, now])) };
    this.viewer.clearWarning();
    this.viewer.syncClient.sendEvent({ changes, ...eventFields });
    this.viewer.refresh();
  }
}
