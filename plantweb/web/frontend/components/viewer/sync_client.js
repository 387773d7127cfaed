// Synchronization of the viewer with the server, over HTTP: what is sent through Streamlit is lost on navigation.
import { sleep } from "../shared/sleep.js";

const POLL_INTERVAL_MS = 2000;
const BUSY_POLL_INTERVAL_MS = 300; // while a worker re-tracks
const DEFERRED_CLICK_TIMEOUT_MS = 10000; // if the server is down, a click must not wait forever for pending edits
const UNSAVED_WARNING =
  "Your latest changes are not saved yet. Keep this page open, and check that plantweb is still running.";

/** POST `body` as JSON. Return the JSON response, or {error}; `isRetryable` says if the same request may yet succeed. */
export async function postJson(url, body, options) {
  try {
    const response = await fetch(url, { method: "POST", body: JSON.stringify(body), ...options });
    if (response.status === 413) return { error: "It is too large to send." }; // a proxy's response is not JSON
    return { isRetryable: response.status >= 500, ...(await response.json()) };
  } catch {
    return { isRetryable: true, error: "plantweb does not answer. Check that it is still running." };
  }
}

/**
 * Sends the viewer's edits, and polls for the recording's state, which includes changes from other tabs.
 * Events are numbered, and all are resent until they are acknowledged, even after the viewer has been unmounted.
 */
export class SyncClient {
  pendingEvents = [];
  #viewer;
  #url;
  #senderId = Math.random().toString(36).slice(2); // numbering restarts each time the viewer is mounted
  #eventCount = 0;
  #pollTimer;
  #isRequestInFlight = false; // one request at a time, so that responses arrive in order
  #failureWarning = null; // the warning shown for the latest request, if it failed
  #waiters = [];

  constructor(viewer, url) {
    this.#viewer = viewer;
    this.#url = url;
    const { signal } = viewer;
    const confirmUnload = (event) => this.#failureWarning && this.hasPendingEvents && event.preventDefault();
    const onVisibilityChange = () => (document.hidden ? this.#flushEvents() : this.synchronize());
    window.addEventListener("pagehide", () => this.#flushEvents(), { signal });
    window.addEventListener("beforeunload", confirmUnload, { signal });
    document.addEventListener("visibilitychange", onVisibilityChange, { signal });
    document.addEventListener("click", (event) => this.#deferClick(event), { signal, capture: true });
    this.#pollTimer = setTimeout(() => this.synchronize(), POLL_INTERVAL_MS);
  }

  get hasPendingEvents() {
    return this.pendingEvents.length > 0;
  }

  sendEvent(event) {
    this.pendingEvents.push({ ...event, number: ++this.#eventCount });
    this.synchronize();
  }

  /** Wait until no event is pending. Resolves to {wasRejected, hasRemoteChanges}, the latter for edits of other tabs. */
  waitForPendingEvents() {
    if (!this.hasPendingEvents) return Promise.resolve({});
    return new Promise((resolve) => this.#waiters.push({ resolve, wasRejected: false, hasRemoteChanges: false }));
  }

  /** Send the pending events, apply the response, and schedule the next request. */
  async synchronize() {
    const viewer = this.#viewer;
    if (this.#isRequestInFlight) return;
    clearTimeout(this.#pollTimer);
    if (!this.hasPendingEvents && (viewer.signal.aborted || document.hidden)) return;
    const lastSentNumber = this.#eventCount;
    this.#isRequestInFlight = true;
    const response = await postJson(this.#url, this.#buildRequestBody());
    this.#isRequestInFlight = false;
    const wereEventsLost =
      response.error && !response.isRetryable && this.pendingEvents.some(({ number }) => number <= lastSentNumber);
    if (!response.isRetryable) this.pendingEvents = this.pendingEvents.filter(({ number }) => number > lastSentNumber);
    for (const waiter of this.#waiters) {
      waiter.wasRejected ||= Boolean(wereEventsLost || response.refusals?.length);
      waiter.hasRemoteChanges ||= Boolean(response.foreign);
    }
    if (!viewer.signal.aborted) this.#notifyViewer(response, wereEventsLost);
    if (!this.hasPendingEvents) for (const waiter of this.#waiters.splice(0)) waiter.resolve(waiter);
    this.#pollTimer = setTimeout(() => this.synchronize(), this.#getPollDelayMs(response));
  }

  #getPollDelayMs({ isRetryable }) {
    if (isRetryable) return POLL_INTERVAL_MS;
    if (this.hasPendingEvents) return 0;
    return this.#viewer.data.busy ? BUSY_POLL_INTERVAL_MS : POLL_INTERVAL_MS;
  }

  #buildRequestBody() {
    const { revision, busy } = this.#viewer.data;
    return { sender: this.#senderId, known: revision, busy, events: this.pendingEvents };
  }

  #notifyViewer(response, wereEventsLost) {
    const viewer = this.#viewer;
    if (wereEventsLost) viewer.showWarning(`That change was not saved. ${response.error}`);
    else if (response.isRetryable && this.hasPendingEvents)
      viewer.showWarning((this.#failureWarning = UNSAVED_WARNING));
    else if (response.error && !viewer.warning) viewer.showWarning((this.#failureWarning = response.error));
    if (response.error) return viewer.refresh();
    if (viewer.warning === this.#failureWarning) viewer.clearWarning();
    this.#failureWarning = null;
    if (response.refusals.length) viewer.showWarning([...new Set(response.refusals)].join(" "));
    viewer.applyResponse(response);
  }

  /** The page may be about to unload, and only a keepalive request outlives it. */
  #flushEvents() {
    this.#viewer.commitFocusedInput();
    if (this.hasPendingEvents) postJson(this.#url, this.#buildRequestBody(), { keepalive: true });
  }

  /** Delay a click on the page's links and buttons, so that the next page has the edits and a rejection is seen. */
  async #deferClick(event) {
    const control = event.isTrusted && event.target.closest?.("a, button");
    if (!control) return;
    this.#viewer.suppressRerun();
    this.#viewer.commitFocusedInput(); // Safari on iOS leaves the focus in a field when a link is tapped
    const hasInvalidInput = () => this.#viewer.layer.showInvalidInput?.();
    if (!this.hasPendingEvents && !hasInvalidInput()) return;
    event.preventDefault();
    event.stopPropagation();
    const outcome = await Promise.race([this.waitForPendingEvents(), sleep(DEFERRED_CLICK_TIMEOUT_MS)]);
    this.#viewer.suppressRerun();
    if (!outcome?.wasRejected && !hasInvalidInput()) control.click();
  }
}
