// The URL fragment is a job ID. Without one, the page prompts for an upload.

import { ApiError, buildJobUrl, connection, request, requestWithRetry } from "./api.js";
import { $, showError } from "./dom.js";
import { rememberJob } from "./recent.js";
import { showReview } from "./review.js";
import { acceptSubtitles, promptForUpload } from "./upload.js";
import { waitForChapters } from "./progress.js";

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  showError(event.reason.message);
});
connection.addEventListener("change", () => {
  $("offline").hidden = connection.isOnline;
  if (connection.isOnline && $("error-message").textContent === new ApiError(0).message) showError("");
});
$("dismiss").onclick = () => showError("");
addEventListener("hashchange", () => location.reload());

function logIn() {
  $("login").showModal();
  $("login").onclose = () => $("login").showModal();
  return new Promise((resolve) => {
    $("login-form").onsubmit = async (event) => {
      event.preventDefault();
      try {
        await request("v1/session", "POST", undefined, { headers: { Authorization: `Bearer ${$("key").value.trim()}` } });
      } catch (error) {
        $("login-error").textContent = error.status === 401 ? "That is not the key." : error.message;
        return;
      }
      $("login").remove();
      resolve();
    };
  });
}

async function fetchServiceDescription() {
  try {
    return await requestWithRetry("v1/service");
  } catch (error) {
    if (error.status !== 401) throw error;
    await logIn();
    return requestWithRetry("v1/service");
  }
}

async function fetchJobFromUrl() {
  const id = location.hash.slice(1);
  if (!/^[0-9a-f]{40}$/.test(id)) return null;
  return requestWithRetry(buildJobUrl(id)).catch((error) => showError(error.message));
}

async function main() {
  const service = await fetchServiceDescription();
  let job = await fetchJobFromUrl();
  if (!job) {
    job = await promptForUpload(service);
    history.pushState(null, "", `#${job.id}`);
  }
  rememberJob(job.id);
  acceptSubtitles(job, service);
  document.title = `${job.name} · chaptering`;
  if (!job.result) job = await waitForChapters(job);
  await showReview(job, service);
}

main();
