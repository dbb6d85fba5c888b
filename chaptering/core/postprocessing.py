"""Repairs generated chapters so that they are valid for any model output.

The first starts at 0, starts ascend, and the last ends at the duration. Each lasts at least the
minimum, there are at most 255, and titles are distinct single lines of at most 100 bytes.
"""

import heapq
import math
import unicodedata
from collections.abc import Iterable
from dataclasses import replace

import regex

from chaptering.core.errors import InputError
from chaptering.core.options import MAX_CHAPTERS, Options
from chaptering.core.recording import Chapter, ChapterMarker, Recording, build_chapters, get_uniform_starts

MAX_TITLE_BYTES = 100


def repair_chapters(markers: Iterable[ChapterMarker], duration: float, options: Options) -> list[Chapter]:
    """Build valid chapters for `duration` seconds. Starts and titles from `options` are not changed."""
    markers = list(markers) if options.starts or options.titles else repair_starts(markers, duration, options)
    return build_chapters(markers if options.titles else repair_titles(markers), duration)


def repair_starts(markers: Iterable[ChapterMarker], duration: float, options: Options) -> list[ChapterMarker]:
    """Return markers that satisfy the length and count constraints. Inserted markers have no title."""
    chapter_count = get_requested_count(options)
    repaired = merge_starts(markers, duration, options, chapter_count or MAX_CHAPTERS)
    while len(repaired) < min(chapter_count or 0, get_max_chapter_count(duration, options)):
        lengths = _compute_lengths(repaired, duration)
        longest_index = lengths.index(max(lengths))
        if lengths[longest_index] < 2 * options.min_length + 0.002:
            return [ChapterMarker(start, "") for start in _split_uniformly(duration, options)]
        repaired.insert(
            longest_index + 1,
            ChapterMarker(round(repaired[longest_index].start + lengths[longest_index] / 2, 3), ""),
        )
    return repaired


def merge_starts(
    markers: Iterable[ChapterMarker], duration: float, options: Options, max_count: int
) -> list[ChapterMarker]:
    """Return at most `max_count` sorted markers from 0, whose chapters last at least `options.min_length`."""
    chapter_count = get_requested_count(options)
    in_range_markers = [
        replace(marker, start=round(marker.start, 3)) for marker in markers if 0 <= marker.start < duration
    ]
    repaired: list[ChapterMarker] = []
    for marker in sorted(in_range_markers, key=lambda marker: marker.start):
        repeats_title = repaired and marker.title and marker.title.casefold() == repaired[-1].title.casefold()
        if not (repaired and marker.start == repaired[-1].start) and (chapter_count or not repeats_title):
            repaired.append(marker)
    if not repaired or repaired[0].start > 0:
        repaired.insert(0, ChapterMarker(0.0, ""))
    return _merge_shortest(repaired, duration, options.min_length, max_count)


def enforce_min_spacing(starts: list[float], duration: float, options: Options) -> list[float]:
    """Shift each of `starts` by the least amount that keeps them `options.min_length` seconds apart."""
    spaced_starts = [0.0]
    for index, start in enumerate(starts[1:], 1):
        max_start = math.floor((duration - (len(starts) - index) * options.min_length) * 1000) / 1000
        spaced_starts.append(round(min(max(start, spaced_starts[-1] + options.min_length), max_start), 3))
    return spaced_starts


def get_requested_count(options: Options) -> int | None:
    return options.chapters or len(options.starts or options.titles or ()) or None


def validate_chapter_count(recording: Recording) -> None:
    """Raise `InputError` if the requested chapters do not fit in the duration of `recording`."""
    options, duration = recording.options, recording.duration or 0
    if options.starts:
        if options.starts[-1] >= duration:
            raise InputError(recording.source, f"it ends at {duration:.0f} s, before the last start given")
    elif (chapter_count := get_requested_count(options) or 1) > get_max_chapter_count(duration, options):
        raise InputError(
            recording.source,
            f"{chapter_count} chapters of at least {options.min_length:g} s do not fit in {duration:.0f} s",
        )


def get_max_chapter_count(duration: float, options: Options) -> int:
    """Return the number of chapters of `options.min_length` that fit in `duration` seconds."""
    return max(1, math.floor(duration / options.min_length))


def sanitize_title(title: str, limit: int = MAX_TITLE_BYTES) -> str:
    """Return `title` as one line of at most `limit` bytes, truncated at a word or grapheme boundary."""
    printable = (
        " " if unicodedata.category(character) in ("Cc", "Cs") or character in "\ufffe\uffff" else character
        for character in title
    )
    title = " ".join("".join(printable).split())
    if len(title.encode()) <= limit:
        return title
    prefix = ""
    for character in regex.findall(r"\X", title):
        if len((prefix + character).encode()) > limit:
            break
        prefix += character
    whole_words = title[: len(prefix) + 1].rpartition(" ")[0]
    return (whole_words if len(whole_words) > len(prefix) / 2 else prefix).rstrip(" ,;:-")


def _compute_lengths(markers: list[ChapterMarker], duration: float) -> list[float]:
    return [round(chapter.end - chapter.start, 6) for chapter in build_chapters(markers, duration)]


def _merge_shortest(
    markers: list[ChapterMarker], duration: float, min_length: float, max_count: int
) -> list[ChapterMarker]:
    """Repeatedly merge the shortest chapter into its shorter neighbor, whose title is kept."""
    remaining, starts = dict(enumerate(markers)), [*(marker.start for marker in markers), duration]
    next_indexes = {index: index + 1 for index in remaining}
    previous_indexes = {index: index - 1 for index in remaining}

    def get_length(index: int) -> float:
        return round(starts[next_indexes[index]] - starts[index], 6)

    heap = sorted((get_length(index), index) for index in remaining)
    while len(remaining) > 1:
        length, index = heapq.heappop(heap)
        if index not in remaining or length != get_length(index):  # It has been merged since.
            continue
        if length >= min_length and len(remaining) <= max_count:
            break
        neighbor_index = min(
            (other for other in (previous_indexes[index], next_indexes[index]) if other in remaining),
            key=get_length,
        )
        titled_marker = remaining[neighbor_index if remaining[neighbor_index].title else index]
        first_index, second_index = sorted((index, neighbor_index))
        remaining[first_index] = replace(titled_marker, start=starts[first_index])
        del remaining[second_index]
        next_indexes[first_index] = next_indexes[second_index]
        previous_indexes[next_indexes[second_index]] = first_index
        heapq.heappush(heap, (get_length(first_index), first_index))
    return list(remaining.values())


def _split_uniformly(duration: float, options: Options) -> list[float]:
    chapter_count = min(get_requested_count(options) or 1, get_max_chapter_count(duration, options))
    return enforce_min_spacing(get_uniform_starts(duration, chapter_count), duration, options)


def repair_titles(markers: list[ChapterMarker]) -> list[ChapterMarker]:
    """Return `markers` with distinct, sanitized titles. A missing one becomes the chapter's number."""
    used_titles: set[str] = set()
    titled_markers = []
    for number, marker in enumerate(markers, 1):
        title = base_title = sanitize_title(marker.title) or f"Chapter {number}"
        occurrence = 1
        while title.casefold() in used_titles:
            occurrence += 1
            title = f"{sanitize_title(base_title, MAX_TITLE_BYTES - 6)} ({occurrence})"
        used_titles.add(title.casefold())
        titled_markers.append(replace(marker, title=title))
    return titled_markers
