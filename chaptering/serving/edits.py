"""Finds a person's edits by comparison with the generated chapters, and keeps them through a rerun."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

from pydantic import BaseModel

from chaptering.core.options import MAX_CHAPTERS, Options
from chaptering.core.postprocessing import get_max_chapter_count
from chaptering.core.recording import Chapter

ChapterWriter = Callable[[Options], Awaitable[list[Chapter]]]

_MAX_WRITE_ATTEMPTS = 3


class Edits(BaseModel):
    chapters: list[Chapter] = []  # Added, moved or renamed.
    removed: list[Chapter] = []  # Generated chapters whose start was deleted or moved.

    def __bool__(self) -> bool:
        return bool(self.chapters or self.removed)


def find_edits(chapters: Sequence[Chapter], generated: Sequence[Chapter]) -> Edits:
    """Return the differences of `chapters` from `generated`. A changed end alone is not an edit."""
    generated_keys = set(map(_get_key, generated))
    child_titles = {child.title for chapter in generated for child in chapter.children}
    starts = {chapter.start for chapter in chapters}
    return Edits(
        chapters=[
            chapter
            for chapter in chapters
            if _get_key(chapter) not in generated_keys
            or any(child.title not in child_titles for child in chapter.children)
        ],
        removed=[chapter for chapter in generated if chapter.start not in starts],
    )


def assign_children(chapter: Chapter, candidates: Iterable[Chapter]) -> Chapter:
    """Give `chapter` the `candidates` whose midpoint it contains, stretched so that they tile it."""
    children = [child for child in candidates if chapter.start <= (child.start + child.end) / 2 < chapter.end]
    bounds = pairwise([chapter.start, *(child.start for child in children[1:]), chapter.end])
    tiles = (
        replace(child, start=start, end=end) for child, (start, end) in zip(children, bounds, strict=False)
    )
    return replace(chapter, children=tuple(tiles))


def mask_edit(chapter: Chapter) -> Chapter:
    """Return the entry for an edited `chapter` in `generated`, with which its removal is detected too."""
    return Chapter(chapter.start, chapter.end, "")


async def merge_edits(
    edits: Edits, chapters: list[Chapter], duration: float, options: Options, write_chapters: ChapterWriter
) -> list[Chapter]:
    """Return the newly generated `chapters` with `edits` applied.

    The count is `options.chapters`, unless more chapters than that are edited or too few starts remain.
    `write_chapters` runs again to replace excluded starts, and to title the spans that have changed.
    """
    target_count = options.chapters or MAX_CHAPTERS
    max_count = min(get_max_chapter_count(duration, options), MAX_CHAPTERS)
    starts = _merge_starts(edits, chapters, target_count, options.min_length)
    for _ in range(_MAX_WRITE_ATTEMPTS - 1):
        if not options.chapters or len(starts) >= target_count or len(chapters) >= max_count:
            break
        count = min(len(chapters) + target_count - len(starts), max_count)
        chapters = await write_chapters(options.model_copy(update={"chapters": count}))
        starts = _merge_starts(edits, chapters, target_count, options.min_length)

    edited_by_start = {chapter.start: chapter for chapter in edits.chapters}
    generated_spans = {(chapter.start, chapter.end) for chapter in chapters}
    spans = list(zip(starts, [*starts[1:], duration], strict=True))
    if not options.titles and any(
        span not in generated_spans and span[0] not in edited_by_start for span in spans
    ):
        title_options = options.model_copy(update={"chapters": None, "starts": tuple(starts)})
        chapters = [*chapters, *await write_chapters(title_options)]
    chapters_by_start = {chapter.start: chapter for chapter in chapters} | edited_by_start
    merged = [replace(chapters_by_start[start], end=end) for start, end in spans]
    return [assign_children(chapter, chapter.children) for chapter in merged]


def _merge_starts(
    edits: Edits, chapters: Sequence[Chapter], target_count: int, min_length: float
) -> list[float]:
    """Return the edited starts, and those generated starts that are farthest from any edit."""
    kept_starts = {chapter.start for chapter in edits.chapters} | {chapters[0].start}
    generated_starts = [chapter.start for chapter in chapters]
    if not edits.removed and kept_starts.issubset(generated_starts):
        return generated_starts
    edit_times = [chapter.start for chapter in (*edits.chapters, *edits.removed)]
    distances = {
        chapter.start: min(abs(chapter.start - time) for time in edit_times) for chapter in chapters[1:]
    }
    candidates = sorted(
        (start for start, distance in distances.items() if distance >= min_length),
        key=distances.__getitem__,
        reverse=True,
    )
    return sorted([*kept_starts, *candidates[: max(target_count - len(kept_starts), 0)]])


def _get_key(chapter: Chapter) -> tuple[object, ...]:
    return chapter.start, chapter.title, chapter.summary, chapter.url, chapter.image
