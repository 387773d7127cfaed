// The timeline editor: a paginated strip of thumbnails and a table. Changes stay in the browser until they are applied.
import { createMountFunction } from "../shared/mount.js";
import { Outbox } from "../shared/outbox.js";

const FRAMES_PER_PAGE = 10;

/** Sends {frames, times} to Python: the stored indices of the retained frames in their new order, and their times. */
class TimelineEditor {
  #root;
  #outbox = new Outbox();
  #data;
  #frames;
  #times; // text, by position: moving a frame does not move its time
  #hasEditedTimes;
  #pageIndex = 0;
  #hasChanges = false;
  #setStateValue;

  constructor(root) {
    this.#root = root;
    this.#findElement(".previous-page").onclick = () => this.#showPage(this.#pageIndex - 1);
    this.#findElement(".next-page").onclick = () => this.#showPage(this.#pageIndex + 1);
    this.#findElement(".page").onchange = ({ target }) => this.#showPage(target.selectedIndex);
    this.#findElement(".discard").onclick = () => this.#discardChanges();
    this.#findElement(".apply").onclick = () => {
      this.#writeDraft(true, true);
      this.#outbox.sendEvent({ frames: this.#frames, times: this.#times, has_edited_times: this.#hasEditedTimes });
    };
  }

  update(component) {
    const previousVersion = this.#data?.version;
    this.#data = component.data;
    this.#setStateValue = component.setStateValue;
    this.#outbox.update(component);
    if (previousVersion === this.#data.version) return;
    const storedTimes = this.#data.times;
    const draft = this.#readDraft();
    // After Apply, a new version is the draft itself. Otherwise the time was changed elsewhere, and the draft remains.
    if (!draft || draft.isSubmitted) return this.#discardChanges();
    this.#frames = draft.frames;
    this.#hasEditedTimes = draft.hasEditedTimes;
    const sortedFrames = [...draft.frames].sort((first, second) => first - second);
    this.#times = draft.hasEditedTimes ? draft.times : sortedFrames.map((frame) => storedTimes[frame]);
    this.#showPage(this.#pageIndex);
  }

  close() {
    this.#outbox.close();
  }

  #findElement(selector) {
    return this.#root.querySelector(selector);
  }

  /** Return the changes that this tab has not applied, which outlive a reload or a visit to another page. */
  #readDraft() {
    try {
      return JSON.parse(sessionStorage.getItem(`timeline ${this.#data.url}`));
    } catch {
      return null; // the browser blocks storage
    }
  }

  #writeDraft(hasChanges, isSubmitted = false) {
    const draft = { frames: this.#frames, times: this.#times, hasEditedTimes: this.#hasEditedTimes, isSubmitted };
    try {
      sessionStorage.setItem(`timeline ${this.#data.url}`, JSON.stringify(hasChanges ? draft : null));
    } catch {
      // The browser blocks storage, or it is full.
    }
  }

  #discardChanges() {
    this.#frames = [...this.#data.names.keys()];
    this.#times = [...this.#data.times];
    this.#hasEditedTimes = false;
    this.#showPage(this.#pageIndex);
  }

  #showPage(pageIndex) {
    const frameCount = this.#frames.length;
    const pageCount = Math.ceil(frameCount / FRAMES_PER_PAGE);
    this.#pageIndex = Math.min(pageIndex, pageCount - 1);
    const listPositions = (index) => [index * FRAMES_PER_PAGE, Math.min((index + 1) * FRAMES_PER_PAGE, frameCount) - 1];
    const options = Array.from({ length: pageCount }, (_, index) => new Option(listPositions(index).join(" to ")));
    this.#findElement(".page").replaceChildren(...options);
    this.#findElement(".page").selectedIndex = this.#pageIndex;
    this.#findElement(".pagination").hidden = pageCount === 1;
    this.#findElement(".previous-page").disabled = this.#pageIndex === 0;
    this.#findElement(".next-page").disabled = this.#pageIndex === pageCount - 1;
    const [first, last] = listPositions(this.#pageIndex);
    const positions = Array.from({ length: last - first + 1 }, (_, offset) => first + offset);
    this.#findElement(".strip").replaceChildren(...positions.map((position) => this.#createThumbnail(position)));
    this.#findElement("tbody").replaceChildren(...positions.map((position) => this.#createRow(position)));
    this.#showChanges();
  }

  #createThumbnail(position) {
    const frame = this.#frames[position];
    const item = document.createElement("li");
    const attributes = { loading: "lazy", alt: "", title: this.#data.names[frame] };
    item.append(Object.assign(new Image(), attributes, { src: `${this.#data.url}frames/${frame}.jpg` }), position);
    return item;
  }

  #createRow(position) {
    const row = this.#findElement("template").content.cloneNode(true);
    const name = this.#data.names[this.#frames[position]];
    const [positionInput, timeInput, removeButton] = row.querySelectorAll("input, button");
    row.querySelector(".file-name").textContent = name;
    positionInput.setAttribute("aria-label", `Position of ${name}`);
    positionInput.value = position;
    positionInput.onchange = () => this.#moveFrame(position, positionInput);
    timeInput.setAttribute("aria-label", `Taken at, ${name}`);
    timeInput.value = this.#times[position];
    timeInput.placeholder = position ? "such as 1h30" : "0";
    timeInput.oninput = () => this.#setTimes(position, [timeInput.value]);
    timeInput.onpaste = (event) => {
      const lines = event.clipboardData.getData("text").trim().split(/\r?\n/);
      if (lines.length < 2) return;
      event.preventDefault();
      if (position + lines.length > this.#frames.length) {
        this.#showChanges(`${lines.length} times do not fit the ${this.#frames.length - position} frames from here.`);
        return;
      }
      this.#setTimes(position, lines);
      this.#showPage(this.#pageIndex);
    };
    removeButton.setAttribute("aria-label", `Omit ${name}`);
    removeButton.disabled = this.#frames.length === 1;
    removeButton.onclick = () => {
      this.#frames.splice(position, 1);
      this.#times.splice(position, 1);
      this.#showPage(this.#pageIndex);
    };
    return row;
  }

  #moveFrame(position, input) {
    input.onchange = null; // removing a focused input can fire the event again
    if (/^\d+$/.test(input.value.trim())) {
      this.#frames.splice(Number(input.value), 0, ...this.#frames.splice(position, 1));
    }
    setTimeout(() => this.#showPage(this.#pageIndex));
  }

  #setTimes(position, texts) {
    this.#times.splice(position, texts.length, ...texts);
    this.#hasEditedTimes = true;
    this.#showChanges();
  }

  #showChanges(errorMessage = "") {
    const removedCount = this.#data.names.length - this.#frames.length;
    const isReordered = this.#frames.some((frame, position) => frame < this.#frames[position - 1]);
    const changes = [
      isReordered && "new order",
      removedCount && `${removedCount} removed`,
      this.#hasEditedTimes && "new times",
    ].filter(Boolean);
    const hasChanges = changes.length > 0;
    this.#writeDraft(hasChanges);
    if (hasChanges !== this.#hasChanges) this.#setStateValue("has_changes", (this.#hasChanges = hasChanges));
    this.#findElement(".changes").hidden = !changes.length && !errorMessage;
    this.#findElement(".summary").textContent = errorMessage || `Not applied yet: ${changes.join(", ")}.`;
  }
}

export default createMountFunction(".timeline-editor", TimelineEditor);
