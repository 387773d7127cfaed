// The uploader component: file selection and drop, progress, and error messages.
import { createMountFunction } from "../shared/mount.js";
import { Outbox } from "../shared/outbox.js";
import { ResumableUpload } from "./resumable_upload.js";

const PHASE_MESSAGES = {
  verifying: () => "Checking what has already arrived…",
  sending: (amount) => `Uploading: ${amount}`,
  reconnecting: (amount) => `No connection to plantweb, at ${amount}. The upload goes on by itself when it is back.`,
  importing: () => "Reading the recording…",
};

const formatMegabytes = (byteCount) => (byteCount / 1e6).toFixed(byteCount < 1e7 ? 1 : 0);

/** List the files of a drop, including those in its directories, each as {file, name}. */
async function listDroppedFiles({ items }) {
  const listFiles = async (entry) => {
    if (entry.isFile) {
      return [{ file: await new Promise((resolve, reject) => entry.file(resolve, reject)), name: entry.fullPath }];
    }
    const reader = entry.createReader();
    const files = [];
    for (;;) {
      const batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
      if (!batch.length) return files;
      files.push(...(await Promise.all(batch.map(listFiles))).flat());
    }
  };
  const entries = [...items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  return (await Promise.all(entries.map(listFiles))).flat();
}

/** Uploads the selected files, and reports each new recording to Python through an outbox. */
class Uploader {
  query; // the parameters of the request that finishes an upload
  #root;
  #uploadsUrl;
  #acceptedSuffixes;
  #videoSuffixes;
  #outbox = new Outbox();
  #activeUpload = null;

  constructor(root, { url, accept, many: multiple, videos }) {
    this.#root = root;
    this.#uploadsUrl = url;
    this.#acceptedSuffixes = accept.split(",");
    this.#videoSuffixes = multiple ? videos : [];
    Object.assign(this.#findElement("input.files"), { accept, multiple });
    this.#findElement("button.folder").hidden = !multiple;
    root.classList.toggle("single", !multiple);
    for (const className of ["files", "folder"]) {
      const input = this.#findElement(`input.${className}`);
      this.#findElement(`button.${className}`).onclick = () => input.click();
      input.onchange = () => {
        this.#uploadFiles([...input.files].map((file) => ({ file, name: file.webkitRelativePath || file.name })));
        input.value = ""; // so that the same file can be selected again
      };
    }
    this.#findElement(".cancel").onclick = () => {
      this.#activeUpload?.cancel();
      this.#showFilePicker("");
    };
    root.ondragover = (event) => {
      event.preventDefault();
      root.classList.add("drag-over");
    };
    root.ondragleave = () => root.classList.remove("drag-over");
    root.ondrop = (event) => {
      event.preventDefault();
      root.classList.remove("drag-over");
      if (!this.#activeUpload) this.#uploadFiles(listDroppedFiles(event.dataTransfer));
    };
  }

  update(component) {
    const { query, button, note } = component.data;
    this.query = query;
    this.#findElement("button.files").textContent = button;
    this.#findElement(".accepted-types").textContent = note;
    this.#outbox.update(component);
  }

  close() {
    this.#outbox.close();
    this.#activeUpload?.abort();
    this.#activeUpload = null;
  }

  #findElement(selector) {
    return this.#root.querySelector(selector);
  }

  async #uploadFiles(filesOrPromise) {
    const upload = this.#startUpload("");
    try {
      const files = await filesOrPromise;
      const videos = this.#selectVideos(files);
      if (this.#activeUpload !== upload) return;
      if (videos.length > 1) return await this.#uploadVideosSeparately(videos, files);
      const recording = await upload.sendFiles(files, this.query);
      this.#outbox.sendEvent({ recording });
      if (!recording) this.#showFilePicker("", "The files have arrived. Answer the question about them below.");
    } catch (error) {
      if (this.#activeUpload === upload) this.#showFilePicker(error.message);
    }
  }

  /** Return the videos in `files`, or none if other accepted files accompany them: the server then sorts them out. */
  #selectVideos(files) {
    const hasSuffix = ({ file }, suffixes) => suffixes.some((suffix) => file.name.toLowerCase().endsWith(suffix));
    const accepted = files.filter(
      (entry) => !entry.file.name.startsWith(".") && hasSuffix(entry, this.#acceptedSuffixes),
    );
    return accepted.every((entry) => hasSuffix(entry, this.#videoSuffixes)) ? accepted : [];
  }

  /** Create one recording per video, and name the rest of `files`. A rejected video does not stop the others. */
  async #uploadVideosSeparately(videos, files) {
    const errorMessages = [];
    let addedCount = 0;
    for (const [index, { file }] of videos.entries()) {
      const upload = this.#startUpload(`Video ${index + 1} of ${videos.length}. `);
      try {
        if (await upload.sendFiles([{ file, name: file.name }], this.query)) addedCount++;
        this.#outbox.sendEvent({});
      } catch (error) {
        errorMessages.push(`${file.name}: ${error.message}`);
      }
      if (this.#activeUpload !== upload) return;
    }
    const unusedNames = files
      .filter((entry) => !videos.includes(entry) && !entry.file.name.startsWith("."))
      .map(({ file }) => file.name);
    if (unusedNames.length) errorMessages.push(`Not added, as they are not videos: ${unusedNames.join(", ")}`);
    const summary = `Added ${addedCount} of ${videos.length} videos. Set each one up from the list below.`;
    this.#showFilePicker(errorMessages.join("\n"), addedCount ? summary : "");
  }

  #startUpload(messagePrefix) {
    this.#showProgress(`${messagePrefix}Uploading…`, 0);
    this.#activeUpload = new ResumableUpload(this.#uploadsUrl, (phase, sentBytes, totalBytes) => {
      const message = PHASE_MESSAGES[phase](`${formatMegabytes(sentBytes)} of ${formatMegabytes(totalBytes)} MB`);
      this.#showProgress(messagePrefix + message, phase === "importing" ? undefined : sentBytes / totalBytes);
    });
    return this.#activeUpload;
  }

  /** An undefined `fraction` means that the server is importing, which has no known duration and cannot be cancelled. */
  #showProgress(message, fraction) {
    this.#findElement(".picker").hidden = this.#findElement(".error").hidden = true;
    this.#findElement(".busy").hidden = false;
    this.#findElement(".phase").textContent = message;
    this.#findElement(".cancel").disabled = fraction === undefined;
    if (fraction === undefined) this.#findElement("progress").removeAttribute("value");
    else this.#findElement("progress").value = fraction || 0;
  }

  #showFilePicker(errorMessage, notice = "") {
    this.#activeUpload = null;
    this.#findElement(".picker").hidden = false;
    this.#findElement(".busy").hidden = true;
    Object.assign(this.#findElement(".notice"), { textContent: notice, hidden: !notice });
    Object.assign(this.#findElement(".error"), { textContent: errorMessage, hidden: !errorMessage });
  }
}

export default createMountFunction(".uploader", Uploader);
