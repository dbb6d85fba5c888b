// The review view: its components, buttons and keyboard shortcuts.

import { buildJobUrl, describeFailure, isActive, request, requestWithRetry } from "./api.js";
import { focusTitle, initChapterList } from "./chapter_list.js";
import { $, formatCount, formatTimestamp, setChapterHue, showError, showToast, showView } from "./dom.js";
import { Draft, MAX_CHAPTERS } from "./draft.js";
import { initExports } from "./exports.js";
import { showHistory, showStartSuggestions } from "./pickers.js";
import { Player } from "./player.js";
import { formatPercent, formatStage } from "./progress.js";
import { initSaveStatus } from "./save_status.js";
import { initTimeline } from "./timeline.js";
import { findSentenceIndex, initTranscript } from "./transcript.js";

const SKIP_SECONDS = 5;
const DEFAULT_TITLE_WORD_COUNT = 6;

export async function showReview(job, service) {
  const sentences = (await requestWithRetry(buildJobUrl(job.id, "transcript"))).transcript;
  const draft = new Draft(job);
  const capabilities = job.plays ? requestWithRetry(buildJobUrl(job.id, "capabilities")).catch(() => ({})) : Promise.resolve({});
  const player = new Player(job, capabilities);
  const maxChapterCount = Math.min(Math.floor(job.duration / job.options.min_length), MAX_CHAPTERS);
  let [isStarting, previousJob, requestedCount, lastFocused] = [false, job, null, null];

  function renderPosition() {
    const index = draft.getIndexAt(player.time);
    $("current-time").textContent = formatTimestamp(player.time);
    $("cover-note").textContent = player.note || `Chapter ${index + 1} of ${draft.chapters.length}`;
    $("cover-title").textContent = draft.chapters[index].title;
    setChapterHue($("cover"), index);
  }

  function renderControls() {
    const [count, { duration, plays, highlights, status, progress }] = [draft.chapters.length, draft.job];
    const isBusy = isStarting || isActive(draft.job);
    const isLocked = isStarting || !draft.job.can_edit || draft.conflicts.length > 0 || draft.error?.status === 404;
    if (isLocked && draft.isEditing) document.activeElement.blur(); // An inert field would not commit its text.
    $("job-summary").textContent = `${formatTimestamp(duration)} · ${formatCount(count, "chapter")}`;
    $("undo").disabled = isLocked || !draft.canUndo;
    $("redo").disabled = isLocked || !draft.canRedo;
    $("fewer").disabled = isBusy || isLocked || count === 1;
    $("more").disabled = isBusy || isLocked || count >= maxChapterCount;
    $("add").disabled = $("suggest").disabled = isLocked || count === MAX_CHAPTERS;
    $("history").disabled = $("rows").inert = $("handles").inert = isLocked;
    $("highlight").disabled = isBusy || isLocked;
    $("highlight").hidden = plays !== "video" || Boolean(highlights);
    $("reel").hidden = !highlights || !plays;
    $("busy").hidden = !isBusy;
    $("busy-stage").textContent = `${formatStage({ status, ...progress })} ${isStarting ? "" : formatPercent(progress)}`;
  }

  /** Reports the outcome of a run, whichever tab started it. */
  function reportEndedRun() {
    const [hasEnded, endedJob] = [isActive(previousJob) && !isActive(draft.job), draft.job];
    previousJob = draft.job;
    if (!hasEnded) return;
    if (endedJob.error) showError(describeFailure(endedJob));
    else if (requestedCount && endedJob.status === "done") showToast(describeRerun(endedJob, requestedCount));
    requestedCount = null;
    if (document.activeElement === document.body) lastFocused?.focus();
  }

  async function startRun(route, body) {
    [isStarting, lastFocused] = [true, document.activeElement];
    renderControls();
    try {
      await draft.post(route, body);
      requestedCount = body?.chapters;
    } finally {
      isStarting = false;
      renderControls();
    }
  }

  function regenerateChapters(direction) {
    const count = draft.chapters.length + direction * Math.ceil(draft.chapters.length / 4);
    return startRun("rerun", { chapters: Math.max(Math.min(count, maxChapterCount), 1) });
  }

  function addChapter(start) {
    const sentenceText = sentences[findSentenceIndex(sentences, start)]?.text ?? "New chapter";
    const index = draft.add(start, sentenceText.trim().split(/\s+/, DEFAULT_TITLE_WORD_COUNT).join(" ").slice(0, 60).trim().toWellFormed());
    if (index === null) showToast("Move the playhead to where the new chapter starts.");
    else focusTitle(index);
  }

  function onKey(event) {
    if (event.defaultPrevented || event.altKey || document.querySelector("dialog[open]")) return;
    const hasModifier = event.ctrlKey || event.metaKey;
    // A chapter's field has its own undo only while it holds uncommitted text.
    if (event.target.closest("input, textarea") && (!hasModifier || draft.isEditing || !event.target.closest("#rows"))) return;
    const historyBindings = { z: () => $(event.shiftKey ? "redo" : "undo").click(), y: () => $("redo").click() };
    const action = (hasModifier ? historyBindings : getKeyBindings(event.target))[event.key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    action();
  }

  function getKeyBindings(focused) {
    const globalBindings = { c: () => $("add").click(), k: () => player.togglePlayback(), "/": () => $("search").focus() };
    if (focused === $("video")) return globalBindings; // The video element handles the other keys.
    return {
      ...globalBindings,
      " ": !focused.closest("button, a") && globalBindings.k,
      arrowleft: () => player.seek(player.time - SKIP_SECONDS),
      arrowright: () => player.seek(player.time + SKIP_SECONDS),
    };
  }

  initTimeline(draft, player, sentences);
  initChapterList(draft, player);
  initTranscript(draft, player, sentences);
  initSaveStatus(draft);
  initExports(draft, service, capabilities);
  $("name").textContent = job.name;
  $("length").textContent = formatTimestamp(job.duration);
  $("review").style.setProperty("--digits", formatTimestamp(job.duration).length);
  $("undo").onclick = () => draft.undo();
  $("redo").onclick = () => draft.post("redo", {});
  $("history").onclick = () => showHistory(draft);
  $("suggest").onclick = () => showStartSuggestions(draft, sentences, addChapter);
  $("add").onclick = () => addChapter(player.time);
  $("fewer").onclick = () => regenerateChapters(-1);
  $("more").onclick = () => regenerateChapters(+1);
  $("highlight").onclick = () => startRun("highlights");
  $("stop").onclick = () => request(buildJobUrl(job.id, "cancel"), "POST");
  addEventListener("keydown", onKey);
  player.addEventListener("move", renderPosition);
  for (const listener of [renderPosition, renderControls, reportEndedRun]) draft.addEventListener("change", listener);

  showView("review");
  draft.dispatchEvent(new Event("change"));
  player.seek(0);
  if (job.error) showError(describeFailure(job));
  else if (job.result.fallbacks.length && !job.edited) showToast("Some chapters are rough guesses, because there was little to go on. Check them.");
  draft.follow();
}

function describeRerun({ result, edited_starts: editedStarts }, requestedCount) {
  if (result.chapters.length > requestedCount) return "Your edited chapters are always kept. To have fewer, delete some.";
  const keptNote = editedStarts.length ? `, including the ${editedStarts.length} that you edited` : "";
  return `There ${result.chapters.length === 1 ? "is" : "are"} now ${formatCount(result.chapters.length, "chapter")}${keptNote}.`;
}
