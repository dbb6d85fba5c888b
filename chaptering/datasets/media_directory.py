"""Reads a directory of media whose chapters are embedded or in sidecar files."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from statistics import median
from typing import Any

from chaptering import storage
from chaptering.core.errors import InputError
from chaptering.core.options import MIN_CHAPTER_SECONDS
from chaptering.core.recording import Chapter
from chaptering.datasets.example import ErrorHandler, handle_record_errors
from chaptering.datasets.sidecars import (
    AMBIGUOUS_SUFFIXES,
    CHAPTER_SUFFIXES,
    Sidecar,
    SidecarIndex,
    SidecarKind,
    select_transcript,
)
from chaptering.formats.chapters import read_chapters
from chaptering.formats.transcripts import TRANSCRIPT_SUFFIXES, read_transcript
from chaptering.media import MEDIA_SUFFIXES
from chaptering.media.probe import probe_media
from chaptering.media.read_chapters import read_embedded_chapters

_MAX_MEDIAN_TITLE_CHARACTERS = 100


def read_media_directory(
    files: list[storage.Entry], on_error: ErrorHandler
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each recording's location and fields. Its id is its relative path, as in `batch`."""
    media = [file for file in files if storage.get_suffix(file.name) in MEDIA_SUFFIXES]
    text_suffixes = TRANSCRIPT_SUFFIXES | CHAPTER_SUFFIXES
    index = SidecarIndex(
        (file.location for file in media),
        (file.location for file in files if storage.get_suffix(file.name) in text_suffixes),
    )
    for file in media:
        if file.location in index.derived_media:
            continue
        with handle_record_errors(file.location, on_error):
            directory, _, _ = file.name.rpartition("/")
            fields = {
                "id": file.name,
                "source": directory.partition("/")[0] or None,
                "show": directory or None,
            }
            yield file.location, fields | _read_media_fields(file.location, index.get_sidecars(file.location))


def _read_media_fields(media: str, sidecars: list[Sidecar]) -> dict[str, Any]:
    """Return the record fields of the file `media`: its duration, chapters and any transcript."""
    info = probe_media(media)
    chapter_files = [sidecar.location for sidecar in sidecars if sidecar.kind is SidecarKind.CHAPTERS]
    chapters_by_sidecar = {
        sidecar: _detect_chapters(sidecar.location, info.duration)
        for sidecar in sidecars
        if sidecar.kind in (SidecarKind.TRANSCRIPT, SidecarKind.METADATA)
    }
    if chapter_files:
        chapters = read_chapters(chapter_files[0], info.duration, info).chapters
    else:
        chapters = read_embedded_chapters(media) or next(filter(None, chapters_by_sidecar.values()), [])
    if not chapters:
        raise InputError(media, "no embedded chapters and no chapter sidecar file")
    # A chapter list also parses as a transcript, which would leak the labels into the input.
    transcript_fields = _read_transcript_fields(
        [sidecar for sidecar, sidecar_chapters in chapters_by_sidecar.items() if not sidecar_chapters]
    )
    return {
        "media": storage.make_absolute(media),
        "duration": info.duration,
        "chapters": [chapter.to_dict() for chapter in chapters if chapter.toc],
    } | transcript_fields


def _detect_chapters(file: str, duration: float) -> list[Chapter]:
    """Return the chapters in the untagged sidecar `file`, or an empty list if it is not a chapter list.

    Unlike transcript cues, chapters are few for `duration` seconds, have short titles and leave no gaps.
    """
    if storage.get_suffix(file) in CHAPTER_SUFFIXES:
        with suppress(InputError):
            chapters = read_chapters(file, duration).chapters
            if (
                len(chapters) <= duration / MIN_CHAPTER_SECONDS
                and median(len(chapter.title) for chapter in chapters) <= _MAX_MEDIAN_TITLE_CHARACTERS
                and all(next_chapter.start - chapter.end <= 1 for chapter, next_chapter in pairwise(chapters))
            ):
                return chapters
    return []


def _read_transcript_fields(sidecars: list[Sidecar]) -> dict[str, Any]:
    """Read the transcript among `sidecars`. Without one, the result is empty and the audio is transcribed."""
    candidates = [sidecar for sidecar in sidecars if sidecar.suffix in TRANSCRIPT_SUFFIXES]
    while sidecar := select_transcript(candidates):
        try:
            transcript = read_transcript(sidecar.location)
        except InputError:
            if sidecar.suffix not in AMBIGUOUS_SUFFIXES:
                raise
            candidates.remove(sidecar)
        else:
            return {
                "transcript": [segment.to_dict() for segment in transcript.segments],
                "language": transcript.language,
            }
    return {}
