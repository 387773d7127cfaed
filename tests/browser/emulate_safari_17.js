// Init script that deletes from Chromium the APIs that Safari on iOS 17.0 lacks, according to MDN's compatibility data.
// It covers the newer language built-ins, and the DOM APIs that Streamlit's bundle or plotly.js mentions.
// Array.fromAsync, URL.canParse and the Set methods are in Safari 17.0, but not in the oldest supported Chrome.
(() => {
  if (window.nativeRequestIdleCallback) return;
  window.nativeRequestIdleCallback = requestIdleCallback.bind(window); // for the tests' own waits

  const unsupportedMembers = [
    [Iterator.prototype, Object.getOwnPropertyNames(Iterator.prototype).join(" ")],
    [Array, "fromAsync"],
    [ArrayBuffer.prototype, "detached transfer transferToFixedLength"],
    [Atomics, "pause waitAsync"],
    [DataView.prototype, "getFloat16 setFloat16"],
    [Date.prototype, "toTemporalInstant"],
    [Error, "captureStackTrace isError"],
    [Intl.Locale.prototype, "firstDayOfWeek variants"],
    [JSON, "isRawJSON rawJSON"],
    [Map, "groupBy"],
    [Map.prototype, "getOrInsert getOrInsertComputed"],
    [Math, "f16round sumPrecise"],
    [Object, "groupBy"],
    [Promise, "allKeyed allSettledKeyed try withResolvers"],
    [RegExp, "escape"],
    [Set.prototype, "difference intersection isDisjointFrom isSubsetOf isSupersetOf symmetricDifference union"],
    [URL, "canParse parse"],
    [Uint8Array, "fromBase64 fromHex"],
    [Uint8Array.prototype, "setFromBase64 setFromHex toBase64 toHex"],
    [WeakMap.prototype, "getOrInsert getOrInsertComputed"],
    [AbortSignal, "any"],
    [Blob.prototype, "bytes"],
    [CanvasRenderingContext2D.prototype, "filter fontStretch isContextLost letterSpacing reset wordSpacing"],
    [Document, "parseHTML parseHTMLUnsafe"],
    [Document.prototype, "caretPositionFromPoint moveBefore startViewTransition"],
    [Element.prototype, "checkVisibility currentCSSZoom getHTML moveBefore requestFullscreen setHTML setHTMLUnsafe"],
    [ElementInternals.prototype, "states"],
    [HTMLElement.prototype, "onscrollend"],
    [HTMLSelectElement.prototype, "showPicker"],
    [Navigator.prototype, "deviceMemory gpu keyboard scheduling userAgentData vibrate"],
    [ReadableStream, "from"],
    [ReadableStream.prototype, "values"],
    [Request.prototype, "bytes duplex"],
    [Response.prototype, "bytes"],
    [ShadowRoot.prototype, "getHTML getSelection setHTML setHTMLUnsafe"],
    [window, "AsyncDisposableStack CloseWatcher DisposableStack Float16Array Highlight ImageDecoder Iterator Observable"],
    [window, "SuppressedError Temporal URLPattern cancelIdleCallback cookieStore navigation onscrollend"],
    [window, "requestIdleCallback scheduler showDirectoryPicker showOpenFilePicker showSaveFilePicker trustedTypes"],
  ];
  for (const [target, names] of unsupportedMembers) {
    for (const name of names.split(" ")) delete target[name];
  }
  delete ReadableStream.prototype[Symbol.asyncIterator];
})();
