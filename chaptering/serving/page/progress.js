// A job's progress, until it has chapters.

import { buildJobUrl, describeFailure, isActive, requestJson, requestWithRetry, sleep } from "./api.js";
import { $, formatTimestamp, createElement, showView } from "./dom.js";
import { deleteJob } from "./recent.js";

const POLL_SECONDS = 0.5;
const STAGE_LABELS = {
  upload: "Uploading",
  load: "Reading the file",
  transcribe: "Transcribing",
  slides: "Reading slides",
  select: "Choosing frames",
  caption: "Describing frames",
  write: "Writing chapters",
  highlight: "Choosing highlights",
  reel: "Cutting the reel",
};

export const formatStage = ({ status, stage }) => (status === "queued" ? "Queued" : (STAGE_LABELS[stage] ?? "Starting"));

export const formatPercent = ({ fraction }) => (fraction ? `${Math.floor(fraction * 100)}%` : "");

export function showProgress(progress) {
  $("stage").textContent = formatStage(progress);
  $("percent").textContent = formatPercent(progress);
  if (progress.fraction) $("progress").value = progress.fraction;
  else $("progress").removeAttribute("value");
}

function showChapters({ chapters }) {
  if (chapters.length === $("partial-chapters").children.length) return;
  const items = chapters.map(({ start, title }) => {
    const item = createElement("li");
    item.append(createElement("time", formatTimestamp(start)), createElement("span", title));
    return item;
  });
  $("partial-chapters").replaceChildren(...items);
  $("partial-chapters").scrollTop = $("partial-chapters").scrollHeight;
}

function showState(job) {
  const active = isActive(job);
  for (const id of ["progress", "percent", "close-hint", "cancel"]) $(id).hidden = !active;
  for (const id of ["discard", "retry"]) $(id).hidden = active;
  $("stage").classList.toggle("error", job.status === "failed");
  if (active) showProgress({ status: job.status, ...job.progress });
  else $("stage").textContent = job.error ? describeFailure(job) : "Cancelled.";
  showChapters(job.progress);
}

export async function waitForChapters(job) {
  $("working-name").textContent = job.name;
  $("cancel").onclick = () => requestJson(buildJobUrl(job.id, "cancel"), "POST");
  $("discard").onclick = () => deleteJob(job);
  showView("working");
  $("retry").onclick = () => requestJson(buildJobUrl(job.id, "rerun"), "POST");
  while (!job.result) {
    showState(job);
    await sleep(POLL_SECONDS);
    job = await requestWithRetry(buildJobUrl(job.id));
  }
  return job;
}
