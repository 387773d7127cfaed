// Shows notice.html instead of a blank page. ES5 syntax only, so that every browser can parse it.
(function () {
  var notice = document.getElementById("plantweb-notice");

  function isBrowserSupported() {
    try {
      new RegExp("", "v"); // Safari 17, Chrome 112, Firefox 116. A syntax feature, so it has no polyfill.
      return CSS.supports("selector(:has(a))"); // Firefox 121
    } catch (error) {
      return false;
    }
  }

  if (!isBrowserSupported()) {
    notice.style.display = "block";
    return;
  }

  // The bundle can also fail to download, or throw before it renders.
  function showStartupError(event) {
    var root = document.getElementById("root");
    var isScriptError = event.target === window || event.target.tagName === "SCRIPT";
    if (!isScriptError || !root || root.firstChild) return;
    document.getElementById("plantweb-notice-title").textContent = "plantweb did not start. Reload this page.";
    notice.style.display = "block";
    // The error may have come from a browser extension, in which case the app still renders.
    new MutationObserver(function () {
      if (root.firstChild) notice.style.display = "none";
    }).observe(root, { childList: true });
  }
  window.addEventListener("error", showStartupError, true);
})();
