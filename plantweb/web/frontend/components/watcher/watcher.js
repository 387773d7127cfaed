// Auto-refresh: an invisible component that reruns the page when the data behind it has changed.
import { createMountFunction, RERUN_SUPPRESSION_MS } from "../shared/mount.js";
import { sleep } from "../shared/sleep.js";

const POLL_INTERVAL_MS = 3000;

/** Polls the server's revision, and requests a rerun when it differs from the one that the page was rendered from. */
class RevisionWatcher {
  #abortController = new AbortController();
  #rerunSuppressedUntil = 0;
  #component;

  constructor() {
    const { signal } = this.#abortController;
    const suppressRerun = () => (this.#rerunSuppressedUntil = Date.now() + RERUN_SUPPRESSION_MS);
    document.addEventListener("click", suppressRerun, { signal, capture: true });
    this.#pollRevision(signal);
  }

  update(component) {
    this.#component = component;
  }

  close() {
    this.#abortController.abort();
  }

  async #pollRevision(signal) {
    while (!signal.aborted) {
      await sleep(POLL_INTERVAL_MS);
      if (document.hidden) continue;
      const revision = await fetch(this.#component.data.url, { signal })
        .then((response) => response.ok && response.json())
        .catch(() => null);
      const isStale = revision && revision !== this.#component.data.revision;
      if (isStale && Date.now() > this.#rerunSuppressedUntil) this.#component.setStateValue("noticed", Date.now());
    }
  }
}

export default createMountFunction(".watcher", RevisionWatcher);
