"""Warnings about chapters that a platform would reject. The chapters are never modified."""

from itertools import pairwise

from chaptering.core.options import MIN_CHAPTER_SECONDS
from chaptering.core.result import Result
from chaptering.formats.markdown import is_safe_image, is_safe_url
from chaptering.formats.timestamps import format_short_timestamp, truncate_seconds
from chaptering.formats.writers import format_youtube

_MIN_CHAPTERS = 3
_YOUTUBE_MAX_DESCRIPTION_BYTES = 5000
_SPOTIFY_MIN_SECONDS = 30
_SPOTIFY_TITLE_LIMIT = 40


def get_markdown_warnings(result: Result) -> list[str]:
    return [
        f"the link or image of the chapter at {format_short_timestamp(chapter.start)} "
        "has an unsafe URL scheme and is omitted"
        for chapter in result.chapters
        if not (is_safe_url(chapter.url or "") and is_safe_image(chapter.image or ""))
    ]


def get_youtube_warnings(result: Result) -> list[str]:
    warnings = _check_description_rules("YouTube", result)
    if any("<" in chapter.title or ">" in chapter.title for chapter in result.chapters):
        warnings.append("YouTube rejects a description that has < or > in it")
    if len(format_youtube(result).encode(errors="replace")) > _YOUTUBE_MAX_DESCRIPTION_BYTES:
        warnings.append(f"YouTube rejects a description of more than {_YOUTUBE_MAX_DESCRIPTION_BYTES} bytes")
    return warnings


def get_spotify_warnings(result: Result) -> list[str]:
    warnings = _check_description_rules("Spotify", result)
    if not warnings and (start := _find_short_chapter(result, _SPOTIFY_MIN_SECONDS)):
        warnings.append(
            f"Spotify advises chapters of {_SPOTIFY_MIN_SECONDS} s or more; the one at {start} is shorter"
        )
    if count := sum(len(chapter.title) >= _SPOTIFY_TITLE_LIMIT for chapter in result.chapters):
        warnings.append(
            f"Spotify advises titles under {_SPOTIFY_TITLE_LIMIT} characters; {count} would be cut short"
        )
    return warnings


def _check_description_rules(platform: str, result: Result) -> list[str]:
    chapters, causes = result.chapters, []
    if len(chapters) < _MIN_CHAPTERS:
        causes.append(f"it needs at least {_MIN_CHAPTERS}")
    if chapters and truncate_seconds(chapters[0].start):
        causes.append("the first must start at 0:00")
    if start := _find_short_chapter(result, MIN_CHAPTER_SECONDS):
        causes.append(f"the one at {start} is shorter than {MIN_CHAPTER_SECONDS:g} s")
    if untitled := [chapter for chapter in chapters if not chapter.title]:
        causes.append(f"the one at {format_short_timestamp(untitled[0].start)} has no title")
    return [f"{platform} would ignore these chapters: {'; '.join(causes)}"] if causes else []


def _find_short_chapter(result: Result, min_seconds: float) -> str | None:
    """Return the timestamp of the first chapter shorter than `min_seconds`, or None.

    Lengths are computed from the whole seconds that a description shows.
    """
    times = [
        truncate_seconds(time) for time in (*(chapter.start for chapter in result.chapters), result.duration)
    ]
    return next(
        (format_short_timestamp(start) for start, end in pairwise(times) if end - start < min_seconds), None
    )
