// The dialog that offers earlier revisions, other titles and unchosen starts.

import { buildJobUrl, requestJson } from "./api.js";
import { $, createElement, formatCount, formatDate, formatTimestamp } from "./dom.js";
import { findSentenceIndex } from "./transcript.js";

const CHANGE_LABELS = { run: "Written", edit: "Edited", undo: "Undone", redo: "Redone", restore: "Restored" };

let openCount = 0;

/** Lists the choices that `loadChoices` resolves to. Each has a `label`, a `note` and a `select` function. */
async function showPicker(draft, heading, emptyMessage, loadChoices) {
  const pickerNumber = ++openCount;
  $("picker-heading").textContent = heading;
  $("picker-note").textContent = "Loading…";
  $("choices").replaceChildren();
  $("picker-close").onclick = () => $("picker").close();
  $("picker").showModal();
  try {
    await draft.synchronize();
    const choices = await loadChoices();
    if (pickerNumber !== openCount) return;
    $("picker-note").textContent = choices.length ? "" : emptyMessage;
    $("choices").replaceChildren(...choices.map(createChoice));
  } catch (error) {
    if (pickerNumber === openCount) $("picker-note").textContent = error.message;
  }
}

function createChoice({ label, note = "", select }) {
  const button = Object.assign(createElement("button"), { disabled: !select, dir: "auto" });
  button.append(createElement("strong", label), createElement("span", note));
  button.onclick = () => {
    $("picker").close();
    return select();
  };
  return button;
}

/** Describes what `revision` changed, given the `previous` one. */
function describeChange(revision, previous) {
  const getLines = ({ result }) => result.chapters.map(({ start, title }) => `${formatTimestamp(start)} ${title}`);
  const previousLines = new Set(previous ? getLines(previous) : []);
  const newLines = getLines(revision).filter((line) => !previousLines.has(line));
  return [formatCount(revision.result.chapters.length, "chapter"), ...newLines.slice(0, 2)].join(" · ");
}

export function showHistory(draft, before = null) {
  return showPicker(draft, "Restore an earlier version", "", async () => {
    const { revisions, next_before: nextBefore } = await requestJson(buildJobUrl(draft.job.id, `revisions${before ? `?before=${before}` : ""}`));
    const choices = revisions.map((revision, index) => {
      const isCurrent = revision.revision === draft.job.chapters_revision;
      return {
        label: [CHANGE_LABELS[revision.kind], revision.created && formatDate(revision.created), isCurrent && "current"].filter(Boolean).join(" · "),
        note: describeChange(revision, revisions[index + 1]),
        select: !isCurrent && (() => draft.post(`revisions/${revision.revision}/restore`, {})),
      };
    });
    return nextBefore ? [...choices, { label: "Older versions…", select: () => showHistory(draft, nextBefore) }] : choices;
  });
}

export function showTitleSuggestions(draft, start) {
  return showPicker(draft, "Other titles", "There are no other titles for this chapter.", async () => {
    const { titles } = await requestJson(buildJobUrl(draft.job.id, `suggestions/titles?start=${start}`));
    return titles.map((title) => ({ label: title, select: () => draft.rename(draft.getIndexAt(start), title) }));
  });
}

export function showStartSuggestions(draft, sentences, addChapter) {
  return showPicker(draft, "Add a suggested start", "There are no other likely starts.", async () => {
    const { starts } = await requestJson(buildJobUrl(draft.job.id, "suggestions/starts"));
    return starts.map((start) => ({
      label: formatTimestamp(start),
      note: sentences[findSentenceIndex(sentences, start)]?.text,
      select: () => addChapter(start),
    }));
  });
}
