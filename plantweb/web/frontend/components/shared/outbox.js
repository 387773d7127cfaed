// Reliable delivery of a component's events to Python. The receiver is in web/ui/components.py.

// A value that is set while the WebSocket is down is lost. The delay doubles, because each send restarts the script run.
const INITIAL_RESEND_DELAY_MS = 2000;
const MAX_RESEND_DELAY_MS = 30000;

/**
 * Numbers events and resends all of them as component state until the page's data acknowledges them.
 * Trigger values are unsuitable, because Streamlit keeps only the latest of several that are set in quick succession.
 */
export class Outbox {
  #senderId = Math.random().toString(36).slice(2); // numbering restarts each time the component is mounted
  #eventCount = 0;
  #pendingEvents = [];
  #resendTimer;
  #setStateValue;

  get hasPendingEvents() {
    return this.#pendingEvents.length > 0;
  }

  /** Drop the events that the component's latest data acknowledges. */
  update({ data: { ack }, setStateValue }) {
    this.#setStateValue = setStateValue;
    if (ack.sender === this.#senderId) {
      this.#pendingEvents = this.#pendingEvents.filter((event) => event.number > ack.number);
    }
    if (!this.#pendingEvents.length) this.close();
  }

  sendEvent(event) {
    this.#pendingEvents.push({ ...event, number: ++this.#eventCount });
    this.#sendPendingEvents();
  }

  close() {
    clearTimeout(this.#resendTimer);
  }

  #sendPendingEvents(delayMs = INITIAL_RESEND_DELAY_MS) {
    this.#setStateValue("outbox", { sender: this.#senderId, events: this.#pendingEvents });
    clearTimeout(this.#resendTimer);
    this.#resendTimer = setTimeout(() => this.#sendPendingEvents(Math.min(2 * delayMs, MAX_RESEND_DELAY_MS)), delayMs);
  }
}
