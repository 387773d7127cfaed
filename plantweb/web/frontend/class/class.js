/** Move a link's secret from the URL fragment into the join form, and out of the address bar and the history. */
function applyLinkSecret() {
  const [, linkKind, secret] = location.hash.match(/^#(class|me)=(.+)/) ?? [];
  const form = document.getElementById("join");
  if (!(linkKind && form)) return;
  history.replaceState(null, "", location.pathname + location.search);
  Object.assign(form.elements.way, { value: linkKind });
  Object.assign(form.elements.code, { value: secret }).parentNode.hidden = true;
  document.querySelector(".problem")?.remove();
  if (linkKind === "me") form.submit();
  else form.elements.name.focus();
}
applyLinkSecret();
addEventListener("hashchange", applyLinkSecret);

// On a slow network, a repeated submission would enroll a second student.
const RESUBMIT_DELAY_MS = 10000;
let lastSubmitTimeMs = -Infinity;
addEventListener("submit", (event) => {
  if (event.timeStamp - lastSubmitTimeMs < RESUBMIT_DELAY_MS) event.preventDefault();
  else lastSubmitTimeMs = event.timeStamp;
});

for (const button of document.querySelectorAll("[data-copy]")) {
  button.onclick = () => {
    button.parentNode.querySelector("input").select();
    // navigator.clipboard is unavailable over plain HTTP.
    if (document.execCommand("copy")) button.textContent = "Copied";
  };
}
