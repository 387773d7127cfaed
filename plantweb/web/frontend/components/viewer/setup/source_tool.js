// The Plants tab of the set-up.
import { CLICK_VERB } from "../../shared/pointer.js";
import { Tool } from "./tool.js";

/** Marks each plant's source, where its roots start. Until one is marked, it shows those that the server proposes. */
export class SourceTool extends Tool {
  #proposal = null; // {sources} or {error}, once the server has responded
  #proposalKey = null; // the crop and rig that the proposal was requested for

  constructor(layer) {
    super(layer);
    this.findElement(".keep-proposed").onclick = () =>
      layer.editMarks((marks) => (marks.sources = this.#getSources(marks)));
  }

  isComplete() {
    return this.marks.sources.length > 0;
  }

  getHint(frame) {
    const clickVerb = CLICK_VERB.toLowerCase();
    const sources = this.#getSources(this.marks);
    if (this.areAllInOtherFrames(sources, frame)) {
      const target = this.isComplete() ? "the frame to go there" : "each seed here to use your own";
      return `The rings are in frame ${sources[0].frame}; ${clickVerb} ${target}. Tracking turns any upside-down frame.`;
    }
    if (this.isComplete()) return `Drag a mark to move it, or ${clickVerb} another plant’s seed.`;
    if (!this.#proposal) return `${CLICK_VERB} each plant’s seed, where its roots start. Looking for them meanwhile…`;
    if (!sources.length) return `No plant was found. ${CLICK_VERB} each seed, where its roots start.`;
    return `Are the rings on the seeds? If not, drag them, or ${clickVerb} each seed yourself.`;
  }

  renderControls() {
    // The proposal depends on the server's copy of the crop, which is stale while edits are pending.
    if (!this.isComplete() && !this.viewer.syncClient.hasPendingEvents) this.#fetchProposal();
    this.findElement(".detection-progress").hidden = this.isComplete() || Boolean(this.#proposal);
    this.findElement(".keep-proposed").hidden = this.isComplete() || !this.#getSources(this.marks).length;
    this.renderChips("Plant", "sources", this.marks.sources);
  }

  getHandles(frame) {
    return this.getVisiblePoints(this.#getSources(this.marks), frame);
  }

  drawMarks(painter, marks, frame) {
    const isProposed = !marks.sources.length;
    for (const { index, ...source } of this.getVisiblePoints(this.#getSources(marks), frame)) {
      const label = `${index + 1}${isProposed ? "?" : ""}`;
      painter.drawMarker(source, { color: this.getColor(index), label, dashed: isProposed });
    }
  }

  onTap(point, frame, handle) {
    const { sources } = this.marks;
    // All sources belong to one scan. Otherwise a plant could be marked twice.
    if (this.areAllInOtherFrames(sources, frame)) this.viewer.timeline.goToFrame(sources[0].frame);
    else if (!handle || !this.isComplete()) this.layer.editMarks((marks) => marks.sources.push({ ...point, frame }));
  }

  moveHandle(marks, { index }, point, frame) {
    marks.sources = this.#getSources(marks).with(index, { ...point, frame });
  }

  /** Return the marked sources or, if there are none, the proposed ones. */
  #getSources(marks) {
    return marks.sources.length ? marks.sources : (this.#proposal?.sources ?? []);
  }

  async #fetchProposal() {
    const { viewer } = this;
    const proposalKey = JSON.stringify([this.marks.crop, viewer.data.rig]);
    if (proposalKey === this.#proposalKey) return;
    this.#proposalKey = proposalKey;
    this.#proposal = null;
    const proposal = await fetch(`${viewer.data.url}proposal`, { signal: viewer.signal })
      .then((response) => response.json())
      .catch(() => ({}));
    if (proposalKey !== this.#proposalKey || viewer.signal.aborted) return;
    this.#proposal = proposal;
    viewer.refresh();
  }
}
