// The panel beside the image on the review page.
import { postJson } from "../sync_client.js";
import { createElement } from "./elements.js";
import { HistoryList } from "./history_list.js";
import { PlantLabels } from "./plant_labels.js";

const NAME_COOKIE_MAX_AGE_S = 365 * 24 * 3600;
const CONFLICT_MESSAGE = "The recording has just been changed in another tab. Look at the change, then decide again.";

/** Shows and edits the review decision, the hand-in, each plant's labels, the status counts and the edit history. */
export class SidePanel {
  #viewer;
  #plantLabels;
  #historyList;
  #reviewNote = createElement("p", "", { className: "review-note" });
  #omissionsButton = createElement("button", "", { className: "omissions" });
  #approvalWarning = createElement("p", "", { className: "approval-warning" });
  #checklist = createElement("ul", "", { className: "checklist" });
  #handInButton = createElement("button", "", { className: "hand-in" });
  #isSubmittingDecision = false;

  constructor(layer) {
    const { viewer } = layer;
    this.#viewer = viewer;
    this.#plantLabels = new PlantLabels(layer);
    this.#historyList = new HistoryList(layer);
    this.#findElement(".decision").after(
      this.#reviewNote,
      this.#omissionsButton,
      this.#checklist,
      this.#approvalWarning,
    );
    this.#findElement(".metrics").before(this.#handInButton);
    this.#omissionsButton.onclick = () => this.#historyList.reveal();
    this.#handInButton.onclick = () => this.#handIn();
    const returnForm = this.#findElement(".return-form");
    const nameForm = this.#findElement(".name-form");
    this.#findElement(".metrics").onclick = async () => {
      const { wasRejected } = await viewer.syncClient.waitForPendingEvents();
      if (!wasRejected) viewer.navigateTo("metrics");
    };
    this.#findElement(".approve").onclick = () => this.#submitDecision("approved", "");
    this.#findElement(".return").onclick = () => {
      returnForm.hidden = !returnForm.hidden;
      returnForm.elements.note.focus();
    };
    returnForm.onsubmit = (event) => {
      event.preventDefault();
      this.#submitDecision("returned", returnForm.elements.note.value.trim());
    };
    nameForm.onsubmit = async (event) => {
      event.preventDefault();
      await viewer.syncClient.waitForPendingEvents();
      const name = encodeURIComponent(nameForm.elements.person.value.trim());
      document.cookie = `${viewer.data.name_cookie}=${name}; path=/; max-age=${NAME_COOKIE_MAX_AGE_S}; samesite=strict`;
      location.reload(); // a Streamlit session sees only the cookies that it was opened with
    };
  }

  update(data) {
    const { review, person: user, queued: isInQueue, following: retrackingStatus } = data;
    this.#findElement(".decision").textContent = `${review.state === "approved" ? "✓ " : ""}${review.text}`;
    this.#reviewNote.textContent = review.note;
    this.#omissionsButton.textContent = data.omissions && `${data.omissions}. See the history`;
    this.#omissionsButton.hidden = !data.omissions;
    const missingText = user.may_review && review.state !== "approved" ? data.missing_calibration.join(" and no ") : "";
    this.#approvalWarning.textContent =
      missingText && `This recording has no ${missingText}, so comparisons leave out some or all of its numbers.`;
    this.#findElement(".retracking-status").textContent = retrackingStatus;
    const approveButton = this.#findElement(".approve");
    approveButton.textContent = `Approve${missingText && " anyway"}${isInQueue ? " and open the next" : ""}`;
    approveButton.hidden = !user.may_review || (review.state === "approved" && !isInQueue);
    approveButton.disabled = data.busy; // nobody has seen the worker's result yet
    approveButton.classList.toggle("primary", isInQueue);
    this.#findElement(".metrics").classList.toggle("primary", !isInQueue && !data.hand_in.is_due);
    this.#handInButton.classList.toggle("primary", !isInQueue);
    this.#findElement(".return").hidden = !user.may_review;
    this.#findElement(".name-form").hidden = !data.name_cookie;
    this.#findElement(".name-form").elements.person.defaultValue = user.name;
    this.#findElement(".counts").replaceChildren(...data.summary.map((line) => createElement("p", line)));
    this.#renderHandIn(data);
    this.#plantLabels.update(data);
    this.#historyList.update(data);
  }

  /** Select the name of plant `plantId` in the label editor. */
  focusPlantName(plantId) {
    this.#plantLabels.focusName(plantId);
  }

  #findElement(selector) {
    return this.#viewer.findElement(selector);
  }

  #renderHandIn({ hand_in: { is_due: isDue, missing, deviations }, review, busy }) {
    this.#checklist.replaceChildren(
      ...(isDue ? missing : []).map((text) => createElement("li", text, { className: "missing" })),
      ...deviations.map((text) => createElement("li", text)),
    );
    Object.assign(this.#handInButton, {
      textContent: review.state === "returned" ? "Hand in again" : "Hand in",
      hidden: !isDue,
      disabled: missing.length > 0 || busy,
    });
  }

  async #handIn() {
    const viewer = this.#viewer;
    viewer.clearWarning();
    viewer.commitFocusedInput();
    if ((await viewer.syncClient.waitForPendingEvents()).wasRejected) return;
    const { error } = await postJson(`${viewer.data.url}hand-in`, {});
    if (error) viewer.showWarning(error);
    viewer.syncClient.synchronize();
  }

  /** A decision applies to the revision that the reviewer saw, plus their own pending edits and nobody else's. */
  async #submitDecision(decision, note) {
    const viewer = this.#viewer;
    if (this.#isSubmittingDecision) return;
    this.#isSubmittingDecision = true;
    viewer.clearWarning();
    viewer.commitFocusedInput();
    const { wasRejected, hasRemoteChanges } = await viewer.syncClient.waitForPendingEvents();
    let error = hasRemoteChanges && CONFLICT_MESSAGE;
    if (!wasRejected && !hasRemoteChanges) {
      ({ error } = await postJson(`${viewer.data.url}verdict`, {
        verdict: decision,
        note,
        seen: viewer.data.revision,
      }));
    }
    this.#isSubmittingDecision = false;
    if (error) viewer.showWarning(error);
    else if (!wasRejected) {
      Object.assign(this.#findElement(".return-form"), { hidden: true }).reset();
      if (viewer.data.queued) return viewer.navigateTo("next");
    }
    viewer.syncClient.synchronize();
  }
}
