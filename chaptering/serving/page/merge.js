// The three-way merge of chapter lists.

const isSameChapter = (a, b) => a.start === b.start && a.title === b.title;

export const isSameList = (a, b) => a.length === b.length && a.every((chapter, index) => isSameChapter(chapter, b[index]));

/** Returns each `base` chapter's version in `side`, matched by start or else by title, and the added chapters. */
function alignChapters(base, side) {
  const unmatched = new Set(side);
  const takeMatch = (chapter, field) => {
    const match = [...unmatched].find((candidate) => candidate[field] === chapter[field]);
    unmatched.delete(match);
    return match;
  };
  const versions = base.map((chapter) => takeMatch(chapter, "start")).map((match, index) => match ?? takeMatch(base[index], "title"));
  return [versions, [...unmatched]];
}

/**
 * Applies the changes from `base` to `local` onto `remote`. Where both changed the same thing,
 * `prefersLocal` decides, and `conflicts` gets the pair of versions; a deleted one is undefined.
 */
function mergeChapters(base, local, remote, prefersLocal) {
  const [[localVersions, localAdded], [remoteVersions, remoteAdded]] = [local, remote].map((side) => alignChapters(base, side));
  const conflicts = [];
  const resolveConflict = (localVersion, remoteVersion) => {
    conflicts.push([localVersion, remoteVersion]);
    return prefersLocal ? localVersion : remoteVersion;
  };

  function mergeChapter(original, index) {
    const [ours, theirs] = [localVersions[index], remoteVersions[index]];
    if (!ours || !theirs) return isSameChapter(ours ?? theirs ?? original, original) ? undefined : resolveConflict(ours, theirs);
    const changedFields = ["start", "title"].filter((field) => ours[field] !== original[field]);
    const merged = { ...theirs, ...Object.fromEntries(changedFields.map((field) => [field, ours[field]])) };
    const isConflict = changedFields.some((field) => ![original[field], ours[field]].includes(theirs[field]));
    return isConflict ? resolveConflict(merged, theirs) : merged;
  }

  const chaptersByStart = new Map();
  for (const chapter of [...remoteAdded, ...base.map(mergeChapter).filter(Boolean), ...localAdded]) {
    const other = chaptersByStart.get(chapter.start);
    chaptersByStart.set(chapter.start, other && other.title !== chapter.title ? resolveConflict(chapter, other) : chapter);
  }
  const [first = remote[0], ...rest] = [...chaptersByStart.values()].sort((a, b) => a.start - b.start);
  return { chapters: [{ ...first, start: 0 }, ...rest], conflicts };
}

/**
 * Replays the successive `localVersions` of `base` on `remote`. An edit that `remote` already has, because
 * only its response was lost, is dropped. `conflicts` has the last pair for each remote chapter.
 */
export function rebaseVersions(base, localVersions, remote, prefersLocal) {
  const [versions, conflictsByStart] = [[], new Map()];
  localVersions.forEach((version, index) => {
    const current = versions.at(-1) ?? remote;
    const { chapters, conflicts } = mergeChapters(localVersions[index - 1] ?? base, version, current, prefersLocal);
    if (!isSameList(chapters, current)) versions.push(chapters);
    for (const [ours, theirs] of conflicts) conflictsByStart.set((theirs ?? ours).start, [ours, theirs]);
  });
  return { versions, conflicts: [...conflictsByStart.values()] };
}
