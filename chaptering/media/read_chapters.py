"""Reading of the chapters embedded in a media file."""

import logging
import struct
from collections.abc import Sequence
from dataclasses import replace

from chaptering import storage
from chaptering.core.recording import Chapter, ChapterMarker, build_chapters
from chaptering.media.binary import ContainerError
from chaptering.media.container import Media, open_media
from chaptering.media.duration import measure_duration
from chaptering.media.readers import id3, matroska, mp4

log = logging.getLogger(__name__)

_END_TOLERANCE_SECONDS = 0.5  # Encoders disagree on a recording's duration by their padding.


def read_embedded_chapters(location: str, duration: float | None = None) -> list[Chapter]:
    """Return the chapters in the media at `location`, sorted by start and including hidden entries.

    `duration`, in seconds, replaces the media's duration as the end of a chapter that runs to the end.
    """
    with open_media(location) as media:
        chapters = read_stored_chapters(media)
        if not chapters:
            return []
        offset = get_chapter_offset(media)
        if chapters[0].start >= offset:  # Some tools offset the streams but not the chapters.
            chapters = _shift_chapters(chapters, offset)
        media_end = measure_duration(media)
    return resolve_ends(chapters, media_end, max(duration or media_end, chapters[-1].start))


def _shift_chapters(chapters: Sequence[Chapter], offset: float) -> list[Chapter]:
    return [
        replace(
            chapter,
            start=round(chapter.start - offset, 6),
            end=round(chapter.end - offset, 6),
            children=tuple(_shift_chapters(chapter.children, offset)),
        )
        for chapter in chapters
    ]


def has_chapters(location: str) -> bool:
    """Return whether the media at `location` has chapters, hidden ones included."""
    with open_media(location) as media:
        return bool(media.container.chapters() or read_stored_chapters(media))


def resolve_ends(chapters: Sequence[Chapter], media_end: float, duration: float) -> list[Chapter]:
    """Keep each end that lies between its start and `media_end`. Infer the others with `build_chapters`."""
    implied = build_chapters(
        (ChapterMarker(chapter.start, chapter.title, toc=chapter.toc) for chapter in chapters), duration
    )
    resolved = [
        chapter
        if chapter.start < chapter.end < media_end - _END_TOLERANCE_SECONDS
        else replace(chapter, end=inferred.end)
        for chapter, inferred in zip(chapters, implied, strict=True)
    ]
    return [
        replace(chapter, children=tuple(resolve_ends(chapter.children, media_end, chapter.end)))
        for chapter in resolved
    ]


def read_stored_chapters(media: Media) -> list[Chapter]:
    """Read all entries, sorted by start in container time. An end that is not stored is 0."""
    chapters = get_demuxed_chapters(media)
    try:
        with storage.open_read(media.location) as file:
            if media.format == "mov":
                chapters = mp4.add_attributes(file, chapters)
            elif media.format == "matroska":
                chapters = matroska.read_chapters(file) or chapters
            else:
                chapters = id3.read_chapters(file) or chapters
    except (ContainerError, struct.error, IndexError) as error:
        # FFmpeg tolerates damage that these readers reject, so its titles and starts are still usable.
        cause = error if isinstance(error, ContainerError) else "its chapter metadata is damaged"
        log.warning("%s: %s; chapter links, images and hidden entries were not read", media.location, cause)
    return sorted(chapters, key=lambda chapter: (chapter.start, not chapter.toc))


def get_demuxed_chapters(media: Media) -> list[Chapter]:
    """Return the chapters that FFmpeg reports, with the fields of their Vorbis comments, and `end=0`."""
    comments = _normalize_tags(media.container.metadata)
    for stream in media.container.streams.audio:
        comments |= _normalize_tags(stream.metadata)
    chapters = []
    for chapter in media.container.chapters():
        start = round(float(chapter["start"] * chapter["time_base"]), 6)
        title = _normalize_tags(chapter["metadata"]).get("TITLE", "")
        summary, url, image = (
            comments.get(f"CHAPTER{chapter['id']:03}{key}") or None for key in ("SUMMARY", "URL", "IMAGE")
        )
        chapters.append(Chapter(start, 0, title, summary, url=url, image=image))
    return sorted(chapters, key=lambda chapter: chapter.start)


def get_chapter_offset(media: Media) -> float:
    """Return the stored chapter time of presentation time 0, in seconds, ignoring codec delay."""
    return (
        round(media.start_time, 3) if media.format in ("mov", "matroska") and media.start_time > 0.5 else 0.0
    )


def _normalize_tags(tags: dict[str, str]) -> dict[str, str]:
    """Return `tags` with upper-case keys and valid Unicode values."""
    return {
        key.upper(): value.encode(errors="surrogateescape").decode(errors="replace").strip()
        for key, value in tags.items()
    }
