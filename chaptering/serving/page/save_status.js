// Shows whether edits are saved, and asks which version to keep after a conflict.

import { $, createElement, formatTimestamp, showToast } from "./dom.js";

const describeVersion = (chapter) => (chapter ? `${formatTimestamp(chapter.start)} ${chapter.title}` : "Deleted");

export function initSaveStatus(draft) {
  function getSaveState() {
    if (draft.hasUnsavedChanges) return draft.error || draft.conflicts.length ? "Not saved" : "Saving…";
    return draft.isEditing ? "Editing…" : draft.job.edited || draft.job.can_redo ? "Saved" : "";
  }

  function renderConflicts() {
    if (!draft.conflicts.length) return $("conflict").close();
    const cells = [["Here", "Elsewhere"].map((text) => createElement("b", text)), ...draft.conflicts.map((pair) => pair.map((chapter) => createElement("span", describeVersion(chapter))))];
    $("conflict-versions").replaceChildren(...cells.flat());
    if (!$("conflict").open) $("conflict").showModal();
  }

  draft.addEventListener("change", () => {
    const { error } = draft;
    $("saved").textContent = getSaveState();
    $("saved").classList.toggle("error", getSaveState() === "Not saved");
    $("offline-edits").hidden = !draft.hasUnsavedChanges;
    $("save-error").hidden = !error || error.code === "unavailable";
    $("save-error").textContent = error && `${error.message} ${draft.hasUnsavedChanges ? "Your last edits are not saved." : ""}`;
    renderConflicts();
  });
  draft.addEventListener("remote", () => showToast("The chapters were changed elsewhere. This page shows the latest."));
  $("conflict").onclose = renderConflicts; // Escape does not choose a version.
  $("keep-local").onclick = () => draft.resolveConflicts(true);
  $("keep-remote").onclick = () => draft.resolveConflicts(false);
  addEventListener("beforeunload", (event) => {
    document.activeElement.blur(); // Commits the field that is being edited.
    if (draft.hasUnsavedChanges) event.preventDefault();
  });
  document.addEventListener("visibilitychange", () => document.hidden && draft.isEditing && document.activeElement.blur());
}
