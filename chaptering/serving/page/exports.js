// The export actions. Each synchronizes first, so that the file matches the screen.

import { buildJobUrl, request } from "./api.js";
import { $, download, createElement, showError, showToast } from "./dom.js";
import { deleteJob } from "./recent.js";

const getWarnings = (response) => JSON.parse(response.headers.get("Chaptering-Warnings") ?? "[]");

const showWarnings = (warnings) => showError(warnings.map((warning) => `Note: ${warning}.`).join("\n"));

export function initExports(draft, service, capabilities) {
  const buildUrl = (route) => buildJobUrl(draft.job.id, route);

  async function saveAndFetch(route, headers) {
    await draft.synchronize();
    return request(buildUrl(route), "GET", undefined, { headers });
  }

  async function downloadText(route) {
    const response = await saveAndFetch(route);
    const name = decodeURIComponent(response.headers.get("Content-Disposition").split("''")[1]);
    download(URL.createObjectURL(await response.blob()), name);
    showWarnings(getWarnings(response));
  }

  /** Requests one byte to create the file or surface its error, then starts the download. */
  async function downloadMedia(route) {
    showToast("Preparing the file…");
    await saveAndFetch(route, { Range: "bytes=0-0" }).finally(() => showToast(""));
    download(buildUrl(route));
  }

  async function copyForYouTube() {
    const response = await saveAndFetch("chapters?format=youtube");
    const text = await response.text();
    showWarnings(getWarnings(response));
    try {
      await navigator.clipboard.writeText(text);
      showToast("Copied. Paste it into the video's description.");
    } catch {
      // The clipboard API is unavailable over plain HTTP.
      $("copied").value = text;
      $("manual-copy").showModal();
      $("copied").select();
    }
  }

  for (const [name, label] of Object.entries(service.formats)) {
    $("formats").appendChild(createElement("button", label)).onclick = () => downloadText(`chapters?format=${name}`);
  }
  capabilities.then(({ can_embed: canEmbed }) => ($("embedded").hidden = !canEmbed));
  $("embedded").onclick = () => downloadMedia("embedded");
  $("reel").onclick = () => downloadMedia("reel");
  $("subtitles").onclick = () => downloadText("transcript?format=srt");
  $("dataset").onclick = () => downloadText("dataset");
  $("delete").onclick = () => deleteJob(draft.job);
  $("youtube").onclick = copyForYouTube;
  $("manual-copy-done").onclick = () => $("manual-copy").close();
  $("menu").onclick = (event) => event.target.closest("button") && $("menu").hidePopover();
}
