// The list of chapters, where each is renamed, timed or deleted.

import { $, formatTimestamp, cloneTemplate, markCurrent, parseTimestamp, resizeChildren, setChapterHue, showError } from "./dom.js";
import { showTitleSuggestions } from "./pickers.js";
import { showThumbnail } from "./thumbnails.js";

const getRowElements = (row) => [".thumb", ".start", ".title", ".suggest", ".remove", ".summary"].map((selector) => row.querySelector(selector));

export function focusTitle(index) {
  const title = $("rows").children[index].querySelector(".title");
  title.focus();
  title.select();
}

export function initChapterList(draft, player) {
  let editedField = null;

  function updateStart(index, text) {
    const [time, [earliest, latest]] = [parseTimestamp(text), draft.getStartRange(index)];
    if (Number.isNaN(time)) showError("Write a time such as 1:05 or 1:02:03.");
    else if (time < Math.floor(earliest) || time > latest) {
      showError(`This chapter can start from ${formatTimestamp(earliest)} to ${formatTimestamp(latest)}.`);
    } else {
      showError("");
      draft.move(index, time);
    }
  }

  /** Calls `commit` with the text when the field is left, unless Escape abandons it. */
  function bindField(field, commit) {
    field.oninput = () => {
      editedField = field;
      if (!draft.isEditing) draft.setEditing(true);
    };
    field.onblur = () => {
      if (editedField !== field) return;
      editedField = null;
      commit(field.value);
      if (draft.isEditing) draft.setEditing(false); // The text was rejected.
    };
    field.onkeydown = (event) => {
      if (!["Enter", "Escape"].includes(event.key) || event.isComposing) return;
      event.preventDefault();
      if (event.key === "Escape") {
        editedField = null;
        draft.setEditing(false);
      }
      field.closest("li").querySelector(".thumb").focus();
    };
  }

  function createRow(index) {
    const row = cloneTemplate("row");
    const [thumbnail, start, title, suggest, remove] = getRowElements(row);
    setChapterHue(row, index);
    thumbnail.querySelector("span").textContent = index + 1;
    start.ariaLabel = `Start of chapter ${index + 1}`;
    title.ariaLabel = `Title of chapter ${index + 1}`;
    suggest.ariaLabel = `Other titles for chapter ${index + 1}`;
    remove.ariaLabel = `Delete chapter ${index + 1}`;
    start.readOnly = index === 0;

    thumbnail.onclick = () => player.seek(draft.chapters[index].start);
    bindField(start, (text) => updateStart(index, text));
    bindField(title, (text) => text.trim() && draft.rename(index, text));
    suggest.onclick = () => showTitleSuggestions(draft, draft.chapters[index].start);
    remove.onkeydown = (event) => {
      if (event.repeat && event.key === "Enter") event.preventDefault();
    };
    remove.onclick = (event) => {
      if (event.detail > 1) return; // After the first click of a double click, this row holds the next chapter.
      draft.remove(index);
      if (!row.isConnected) $("rows").lastElementChild.querySelector(".thumb").focus();
    };
    return row;
  }

  function renderRow(row, index) {
    const [chapter, [thumbnail, start, title, , remove, summary]] = [draft.visibleChapters[index], getRowElements(row)];
    showThumbnail(thumbnail.querySelector("img"), draft, index);
    thumbnail.ariaLabel = `Go to ${chapter.title}`;
    for (const [field, text] of [[start, formatTimestamp(chapter.start)], [title, chapter.title]]) {
      if (field !== editedField && field.value !== text) field.value = text; // Assigning moves the caret.
    }
    const childLines = (chapter.children ?? []).map((child) => `${formatTimestamp(child.start)} ${child.title}`);
    summary.textContent = [chapter.summary, ...childLines].filter(Boolean).join("\n");
    remove.disabled = draft.chapters.length === 1;
  }

  const markCurrentRow = () => markCurrent($("rows"), $("rows").children[draft.getIndexAt(player.time)]);
  player.addEventListener("move", markCurrentRow);
  draft.addEventListener("change", () => {
    resizeChildren($("rows"), draft.chapters.length, createRow).forEach(renderRow);
    markCurrentRow();
  });
}
