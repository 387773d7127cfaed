// HTTP requests that are retried with exponential backoff until the server responds.
import { sleep } from "../shared/sleep.js";

const INITIAL_BACKOFF_MS = 250;
const MAX_BACKOFF_MS = 4000;
// A connection that broke while a phone slept may never report an error.
// The idle timeout doubles each time it expires, because a slow connection looks idle too.
const INITIAL_IDLE_TIMEOUT_MS = 15000;
const MAX_IDLE_TIMEOUT_MS = 120000;
const RETRYABLE_STATUSES = [408, 429, 502, 503, 504];
// A server that is shutting down returns this for the requests that it interrupts, so it is retried once.
const INTERNAL_ERROR_STATUS = 500;

/** Send one request. It uses XMLHttpRequest, because fetch does not report upload progress. */
function sendRequest(method, url, idleTimeoutMs, { body, signal, onProgress }) {
  return new Promise((resolve) => {
    const xhr = new XMLHttpRequest();
    const abortRequest = () => xhr.abort();
    let idleTimer;
    let timedOut = false;
    const resetIdleTimer = () => {
      clearTimeout(idleTimer);
      idleTimer = setTimeout(() => {
        timedOut = true;
        abortRequest();
      }, idleTimeoutMs);
    };
    xhr.open(method, url);
    xhr.responseType = "json";
    xhr.upload.onprogress = (event) => {
      resetIdleTimer();
      onProgress?.(event.loaded);
    };
    xhr.onloadend = () => {
      clearTimeout(idleTimer);
      signal?.removeEventListener("abort", abortRequest);
      resolve({ status: xhr.status, response: xhr.response, timedOut });
    };
    signal?.addEventListener("abort", abortRequest);
    resetIdleTimer();
    xhr.send(body);
  });
}

/**
 * Return the server's JSON response, or throw an Error with the server's message if it rejects the request.
 *
 * `beforeRetry(isServerPossiblyBusy)` is awaited before each retry. A truthy result is returned in place of retrying.
 * `idleTimeout.ms` is updated in place, so that requests that share the object share the increased timeout.
 */
export async function requestWithRetry(method, url, { beforeRetry, idleTimeout = {}, ...options } = {}) {
  let internalErrorCount = 0;
  for (let backoffMs = INITIAL_BACKOFF_MS; ; backoffMs = Math.min(2 * backoffMs, MAX_BACKOFF_MS)) {
    options.signal?.throwIfAborted();
    idleTimeout.ms ??= INITIAL_IDLE_TIMEOUT_MS;
    const { status, response, timedOut } = await sendRequest(method, url, idleTimeout.ms, options);
    if (status >= 200 && status < 300 && (response || status === 204)) return response;
    const isRetryable =
      RETRYABLE_STATUSES.includes(status) || (status === INTERNAL_ERROR_STATUS && !internalErrorCount++);
    if (status >= 300 && !isRetryable) {
      throw new Error(response?.error ?? `The upload was refused (status ${status}); load the page and try again.`);
    }
    options.signal?.throwIfAborted();
    if (timedOut) idleTimeout.ms = Math.min(2 * idleTimeout.ms, MAX_IDLE_TIMEOUT_MS);
    await sleep(backoffMs);
    const result = await beforeRetry?.(timedOut || status > 0);
    if (result) return result;
  }
}
