// The recording's history, with a button to revert or reapply each entry that allows it.
import { postJson } from "../sync_client.js";
import { createElement } from "./elements.js";

const ACTION_LABELS = { revert: "Revert", reapply: "Reapply" };

const formatTimestamp = (timestamp) =>
  new Date(timestamp).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

/** Lists the history, newest first, and says below the image what an undo or a redo has just changed. */
export class HistoryList {
  #layer;
  #list;
  #undoStatus = createElement("p", "", { className: "undo-status", role: "status" });
  #initialRevision;
  #renderedRevision;
  #showsAllEntries = false;

  constructor(layer) {
    this.#layer = layer;
    this.#list = layer.viewer.findElement(".history");
    layer.viewer.findElement(".controls").after(this.#undoStatus);
  }

  update({ history, earlier: omittedCount, revision }) {
    this.#initialRevision ??= revision;
    if (revision === this.#renderedRevision) return; // replacing a button would lose a click on it
    this.#renderedRevision = revision;
    const [latestEntry] = history;
    const isNewUndo = revision > this.#initialRevision && ["undo", "redo"].includes(latestEntry.kind);
    this.#undoStatus.textContent = isNewUndo ? latestEntry.text : "";
    if (omittedCount && this.#showsAllEntries) this.#renderAllEntries();
    else this.#renderEntries(history, omittedCount);
  }

  /** Open the list, and scroll to it. */
  reveal() {
    this.#list.closest("details").open = true;
    this.#list.scrollIntoView({ block: "nearest" });
  }

  async #renderAllEntries() {
    const { viewer } = this.#layer;
    const revision = this.#renderedRevision;
    this.#showsAllEntries = true;
    const { history, error } = await postJson(`${viewer.data.url}history`, {});
    if (error) viewer.showWarning(error);
    else if (revision === this.#renderedRevision) this.#renderEntries(history, 0);
  }

  #renderEntries(entries, omittedCount) {
    const items = entries.map((entry) => this.#createItem(entry));
    if (omittedCount) {
      const onclick = () => this.#renderAllEntries();
      items.push(createElement("li"));
      items.at(-1).append(createElement("button", `Show ${omittedCount.toLocaleString()} earlier`, { onclick }));
    }
    if (!items.length) items.push(createElement("li", "Nothing has been changed yet."));
    this.#list.replaceChildren(...items);
  }

  #createItem({ id, at, author, text, undone, action }) {
    const item = createElement("li");
    const description = item.appendChild(createElement("div"));
    const metadata = [author, formatTimestamp(at), undone && "undone"].filter(Boolean).join(" · ");
    description.append(createElement(undone ? "s" : "span", text), createElement("small", metadata));
    if (action) {
      const onclick = () => this.#layer.sendEdit({ kind: action, entry: id });
      item.append(createElement("button", ACTION_LABELS[action], { onclick }));
    }
    return item;
  }
}
