// The client of the upload routes. The browser streams each chunk from disk, so memory use is independent of file size.
import { computeCrc32 } from "./crc32.js";
import { requestWithRetry } from "./retry.js";

const MAX_CONCURRENT_FILES = 3;
// The checksum of this prefix of the first file distinguishes most uploads that have equal names and sizes.
const KEY_PREFIX_BYTES = 65536;

/** One upload of a set of files, in chunks, which resumes after a lost connection or a page reload. */
export class ResumableUpload {
  #abortController = new AbortController();
  #signal = this.#abortController.signal;
  #idleTimeout = {};
  #uploadsUrl;
  #uploadUrl;
  #onProgress;
  #files;
  #sentBytes = 0;
  #totalBytes;

  /** In `onProgress(phase, sentBytes, totalBytes)`, phase is "verifying", "sending", "reconnecting" or "importing". */
  constructor(uploadsUrl, onProgress) {
    this.#uploadsUrl = uploadsUrl;
    this.#onProgress = onProgress;
  }

  /**
   * Send `files`, each {file, name}, and return the recording's id, or null if the server has a question about them.
   * After a failure, the server keeps what arrived.
   */
  async sendFiles(files, query) {
    this.#files = files;
    this.#totalBytes = files.reduce((sum, { file }) => sum + file.size, 0);
    try {
      const { received: checkpoints, piece_bytes: chunkBytes } = await this.#createOrResumeUpload();
      const queue = [...checkpoints.entries()].reverse();
      this.#sentBytes = checkpoints.reduce((sum, [byteCount]) => sum + byteCount, 0);
      const drainQueue = async () => {
        while (queue.length) {
          const [fileIndex, [offset]] = queue.pop();
          await this.#sendFile(fileIndex, offset, chunkBytes);
        }
      };
      await Promise.all(Array.from({ length: MAX_CONCURRENT_FILES }, drainQueue));
      this.#reportProgress("importing");
      const beforeRetry = (isServerPossiblyBusy) =>
        this.#reportProgress(isServerPossiblyBusy ? "importing" : "reconnecting");
      const finishUrl = `${this.#uploadUrl}/finish?${new URLSearchParams(query)}`;
      return (await this.#sendRequest("POST", finishUrl, { beforeRetry })).recording;
    } catch (error) {
      this.abort(); // the other files in progress
      if (!(error instanceof DOMException)) throw error;
      throw new Error("A file was changed or moved, and cannot be read; choose the files again.");
    }
  }

  /** Stop sending. The upload can be resumed. */
  abort() {
    this.#abortController.abort();
  }

  /** Stop sending and delete what has arrived. Errors are ignored, because the server also expires abandoned uploads. */
  cancel() {
    this.abort();
    if (this.#uploadUrl) fetch(this.#uploadUrl, { method: "DELETE" }).catch(() => {});
  }

  /** The server offers an earlier upload with the same key, names and sizes. It is resumed if its checksums match. */
  async #createOrResumeUpload() {
    const prefix = this.#files[0]?.file.slice(0, KEY_PREFIX_BYTES) ?? new Blob();
    const key = String(await computeCrc32(prefix, this.#signal));
    const body = JSON.stringify({ key, files: this.#files.map(({ file, name }) => [name, file.size]) });
    for (;;) {
      const response = await this.#sendRequest("POST", this.#uploadsUrl, { body });
      this.#uploadUrl = `${this.#uploadsUrl}/${response.upload}`;
      if (await this.#verifyCheckpoints(response.received)) return response;
      await this.#sendRequest("DELETE", this.#uploadUrl);
    }
  }

  async #verifyCheckpoints(checkpoints) {
    for (const [fileIndex, [byteCount, crc]] of checkpoints.entries()) {
      if (!byteCount) continue;
      this.#reportProgress("verifying");
      if ((await computeCrc32(this.#files[fileIndex].file.slice(0, byteCount), this.#signal)) !== crc) return false;
    }
    return true;
  }

  async #sendFile(fileIndex, offset, chunkBytes) {
    const { file } = this.#files[fileIndex];
    const buildChunkUrl = (chunkOffset) => `${this.#uploadUrl}/${fileIndex}?offset=${chunkOffset}`;
    let countedBytes = offset;
    const setFileProgress = (byteCount) => {
      this.#sentBytes += byteCount - countedBytes;
      countedBytes = byteCount;
      this.#reportProgress("sending");
    };
    const beforeRetry = async () => {
      this.#reportProgress("reconnecting");
      await file.slice(0, 1).arrayBuffer(); // a deleted file fails like a lost connection, but permanently
      return this.#sendRequest("PUT", buildChunkUrl(0)); // an empty chunk queries how many bytes have arrived
    };
    while (offset < file.size) {
      const body = file.slice(offset, offset + chunkBytes);
      const onProgress = (byteCount) => setFileProgress(offset + byteCount);
      offset = (await this.#sendRequest("PUT", buildChunkUrl(offset), { body, onProgress, beforeRetry })).received;
      setFileProgress(offset);
    }
  }

  #sendRequest(method, url, options) {
    const beforeRetry = () => this.#reportProgress("reconnecting");
    const defaults = { signal: this.#signal, idleTimeout: this.#idleTimeout, beforeRetry };
    return requestWithRetry(method, url, { ...defaults, ...options });
  }

  #reportProgress(phase) {
    if (!this.#signal.aborted) this.#onProgress(phase, this.#sentBytes, this.#totalBytes);
  }
}
