// The playback position, which also works for jobs without media.

import { buildJobUrl, connection, requestWithRetry, sleep, waitForService } from "./api.js";
import { $ } from "./dom.js";
import { formatPercent } from "./progress.js";

/** Fires `move`. */
export class Player extends EventTarget {
  time = 0;
  note = "";
  #video = $("video");
  #job;
  #route = null; // The route that is playing.
  #failureCount = 0; // Since the last outage.

  /** `capabilities` is a promise of the media's capabilities. */
  constructor(job, capabilities) {
    super();
    this.#job = job;
    $("screen").dataset.plays = job.plays ?? "nothing";
    if (!job.plays) return;
    this.#video.ontimeupdate = () => this.#video.readyState && this.#setTime(this.#video.currentTime);
    this.#video.onloadedmetadata = () => (this.#video.currentTime = this.time);
    this.#video.onerror = () => this.#recover();
    connection.addEventListener("change", () => (this.#failureCount = 0));
    capabilities.then(({ is_browser_playable: isPlayable }) => (isPlayable ? this.#load("media") : this.#loadPreview()));
  }

  seek(time) {
    this.#setTime(Math.min(Math.max(time, 0), this.#job.duration));
    if (this.#video.readyState) this.#video.currentTime = this.time;
  }

  togglePlayback() {
    if (!this.#video.paused) this.#video.pause();
    else if (this.#route) this.#video.play().catch(() => {}); // It was paused again before it began.
  }

  #load(route) {
    this.#setSource(route, "");
    this.#video.src = buildJobUrl(this.#job.id, route);
  }

  async #loadPreview() {
    this.#setSource(null, "Preparing a preview…");
    try {
      for (let status; !(status = await requestWithRetry(buildJobUrl(this.#job.id, "preview"), "POST")).is_ready; await sleep(1)) {
        this.#setSource(null, `Preparing a preview… ${formatPercent(status)}`);
      }
      this.#load("preview");
    } catch (error) {
      this.#setSource(null, `No preview could be made. ${error.message}`);
    }
  }

  /** An outage and an unsupported file raise the same error, so the source is retried once the service responds. */
  async #recover() {
    const route = this.#route;
    if (!route) return; // A recovery is already in progress.
    this.#setSource(null, "Waiting for the service…");
    try {
      await waitForService(this.#job.id);
    } catch (error) {
      return this.#setSource(null, error.message);
    }
    if (++this.#failureCount < 3) return this.#load(route);
    this.#failureCount = 0;
    if (route === "media") return this.#loadPreview();
    this.#setSource(null, "This browser cannot play the recording.");
  }

  #setSource(route, note) {
    [this.#route, this.note] = [route, note];
    $("screen").classList.toggle("unplayable", !route);
    this.#setTime(this.time);
  }

  #setTime(time) {
    this.time = time;
    this.dispatchEvent(new Event("move"));
  }
}
