// The edit operations. Each completed one becomes a revision on the service, which holds the undo history.

import { SyncedChapters } from "./sync.js";

export const MAX_CHAPTERS = 255;
const MIN_SPACING_SECONDS = 1;

const roundTime = (seconds) => Number(seconds.toFixed(3));

export class Draft extends SyncedChapters {
  #draggedChapters = null;

  /** The chapters to display, which differ from `chapters` during a drag. */
  get visibleChapters() {
    return this.#draggedChapters ?? this.chapters;
  }

  get canUndo() {
    return this.hasUnsavedChanges || this.job.can_undo;
  }

  get canRedo() {
    return !this.hasUnsavedChanges && this.job.can_redo;
  }

  getIndexAt(time) {
    return Math.max(this.visibleChapters.findLastIndex(({ start }) => start <= time + 0.01), 0);
  }

  getEnd(index) {
    return this.visibleChapters[index + 1]?.start ?? this.job.duration;
  }

  /** Returns the earliest and latest start, in seconds, for the chapter at `index`. */
  getStartRange(index) {
    const { start } = this.chapters[index];
    return [Math.min(this.chapters[index - 1].start + MIN_SPACING_SECONDS, start), Math.max(this.getEnd(index) - MIN_SPACING_SECONDS, start)];
  }

  /** Marks a field as uncommitted, or abandons it or a drag. */
  setEditing(isEditing) {
    this.isEditing = isEditing;
    this.#draggedChapters = null;
    this.dispatchEvent(new Event("change"));
  }

  rename(index, title) {
    this.commit(this.chapters.with(index, { ...this.chapters[index], title: title.trim().replace(/\s+/g, " ") }));
  }

  /** Shows the chapter at `index` as starting at `time`, until `move` or `setEditing` ends the drag. */
  drag(index, time) {
    this.isEditing = true;
    this.#draggedChapters = this.#withStart(index, time);
    this.dispatchEvent(new Event("change"));
  }

  move(index, time) {
    this.#draggedChapters = null;
    this.commit(this.#withStart(index, time));
  }

  /** Inserts a chapter and returns its index, or null if `start` is too close to a boundary. */
  add(start, title) {
    const previousIndex = this.getIndexAt(start);
    if (start - this.chapters[previousIndex].start < MIN_SPACING_SECONDS || this.getEnd(previousIndex) - start < MIN_SPACING_SECONDS) return null;
    this.commit(this.chapters.toSpliced(previousIndex + 1, 0, { start: roundTime(start), title }));
    return previousIndex + 1;
  }

  remove(index) {
    const [first, ...rest] = this.chapters.toSpliced(index, 1);
    this.commit([{ ...first, start: 0 }, ...rest]);
  }

  async undo() {
    if (this.hasUnsavedChanges && this.error) this.discardLastEdit();
    else await this.post("undo", {});
  }

  #withStart(index, time) {
    const [earliest, latest] = this.getStartRange(index);
    return this.chapters.with(index, { ...this.chapters[index], start: roundTime(Math.min(Math.max(time, earliest), latest)) });
  }
}
