// The list of recordings. Where the service lists no jobs, the browser stores the IDs that it has opened.

import { buildJobUrl, isActive, request, requestJson } from "./api.js";
import { $, cloneTemplate, download, formatCount, formatDate, formatTimestamp, resizeChildren } from "./dom.js";

const STORAGE_KEY = "chaptering.jobs.v1";
const PAGE_SIZE = 20;
const REFRESH_MS = 2000;
const STATUS_LABELS = { queued: "queued", running: "in progress", failed: "failed", cancelled: "cancelled" };

const loadJobIds = () => JSON.parse(localStorage.getItem(STORAGE_KEY) ?? "[]");
const loadOtherJobIds = (id) => loadJobIds().filter((otherId) => otherId !== id);
const forgetJob = (id) => localStorage.setItem(STORAGE_KEY, JSON.stringify(loadOtherJobIds(id)));

export const rememberJob = (id) => localStorage.setItem(STORAGE_KEY, JSON.stringify([id, ...loadOtherJobIds(id)]));

export async function deleteJob(job) {
  if (!confirm(`Delete ${job.name}, with its transcript and chapters?`)) return;
  await request(buildJobUrl(job.id), "DELETE");
  forgetJob(job.id);
  location.assign("./");
}

/** Resolves to the newest `maxCount` jobs. */
async function fetchJobs(service, maxCount) {
  if (!service.job_listing) {
    const fetchJob = (id) => requestJson(buildJobUrl(id)).catch((error) => (error.status === 404 ? forgetJob(id) : Promise.reject(error)));
    return (await Promise.all(loadJobIds().slice(0, maxCount).map(fetchJob))).filter(Boolean);
  }
  const jobs = [];
  for (let cursor = ""; cursor !== null && jobs.length < maxCount; ) {
    const query = new URLSearchParams({ limit: Math.min(maxCount - jobs.length, 100), ...(cursor && { cursor }) });
    const page = await requestJson(`v1/jobs?${query}`);
    jobs.push(...page.jobs);
    cursor = page.next_cursor;
  }
  return jobs;
}

/** Fetches the jobs again, because another tab may have edited some since they were listed. */
async function downloadEditedDataset(service) {
  const editedJobs = (await fetchJobs(service, Infinity)).filter((job) => job.edited);
  if (!editedJobs.length) throw new Error("No recording has been edited yet.");
  const lines = await Promise.all(editedJobs.map(async (job) => (await request(buildJobUrl(job.id, "dataset"))).blob()));
  download(URL.createObjectURL(new Blob(lines)), "edited-chapters.jsonl");
}

let refreshTimer;

export async function renderRecentJobs(service, maxCount = PAGE_SIZE) {
  const refresh = () => !$("start").hidden && renderRecentJobs(service, maxCount);
  const jobs = await fetchJobs(service, maxCount).catch((error) => (error.isTransient ? null : Promise.reject(error)));
  clearTimeout(refreshTimer);
  if (!jobs || jobs.some(isActive)) refreshTimer = setTimeout(refresh, REFRESH_MS);
  window.onfocus = refresh;
  if (!jobs) return;
  resizeChildren($("recordings"), jobs.length, () => cloneTemplate("recording")).forEach((item, index) => renderJobItem(item, jobs[index]));
  $("recent").hidden = !jobs.length;
  $("recent-heading").textContent = service.job_listing ? "Recordings" : "From this browser";
  $("older").hidden = jobs.length < maxCount;
  $("older").onclick = () => renderRecentJobs(service, maxCount + PAGE_SIZE);
  $("all-edited").onclick = () => downloadEditedDataset(service);
}

function renderJobItem(item, job) {
  const chapterCount = job.chapter_count ?? job.result?.chapters.length;
  const state = chapterCount && !isActive(job) ? formatCount(chapterCount, "chapter") : STATUS_LABELS[job.status];
  item.querySelector("a").href = `#${job.id}`;
  item.querySelector("strong").textContent = job.name;
  item.querySelector("time").textContent = formatDate(job.created);
  item.querySelector("span").textContent = [formatTimestamp(job.duration), state, job.edited && "edited"].filter(Boolean).join(" · ");
}
