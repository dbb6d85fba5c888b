"""Embedding of chapters in a copy of the media that preserves all other bytes."""

import math
import re
import struct
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, pairwise
from typing import BinaryIO

from av.stream import Disposition, Stream

from chaptering import storage
from chaptering.core.errors import InputError, UsageError
from chaptering.core.recording import Chapter, format_timestamp
from chaptering.media.attributes import get_omission_warnings, select_attributes
from chaptering.media.binary import ContainerError, read_at
from chaptering.media.container import Media, open_media
from chaptering.media.duration import measure_duration
from chaptering.media.images import decode_data_uri
from chaptering.media.read_chapters import (
    get_chapter_offset,
    get_demuxed_chapters,
    read_stored_chapters,
    resolve_ends,
)
from chaptering.media.writers import Splice, id3, matroska, mp4, ogg, to_milliseconds

_WRITERS = {
    "mov": (mp4.build_splices, (".mp4", ".m4a", ".m4b", ".m4v", ".mov")),
    "matroska": (matroska.build_splices, (".mkv", ".mka", ".webm")),
    "mp3": (id3.build_splices, (".mp3",)),
    "ogg": (ogg.build_splices, (".opus", ".ogg", ".oga")),
}
_COPY_BYTES = 4 * 1024 * 1024
_UNSYNCHRONIZED_ID3 = re.compile(rb"ID3[\2\3]\0[\x80-\xff]")  # FFmpeg misreads these, so cannot compare them.


def check_embedding(location: str, output: str | None) -> None:
    """Reject an unsupported container at `location` or an invalid `output`, before any other work."""
    if output is not None and storage.is_same_file(location, output):
        raise UsageError(f"{output} is the original; to replace it, use --in-place")
    with open_media(location) as media:
        if media.format not in _WRITERS:
            raise InputError(location, "chapters go only into MP4, M4A, M4B, MOV, MKV, WebM, MP3 and Opus")
        suffixes = _WRITERS[media.format][1]
        if not _is_webm(media):  # Every WebM is Matroska, but not the reverse.
            suffixes = tuple(suffix for suffix in suffixes if suffix != ".webm")
    if output is not None and storage.get_suffix(output) not in (*suffixes, storage.get_suffix(location)):
        raise UsageError(f"{output}: the container is not converted, so end it in {' or '.join(suffixes)}")


def embed_chapters(location: str, chapters: Sequence[Chapter], output: str | None) -> list[str]:
    """Write the media to `output` with these chapters in place of its own. None replaces the original.

    The write is atomic, and happens only after the chapters, packets and tags have been verified.
    Returns warnings that count the links, images and hidden entries that the container cannot store.
    """
    check_embedding(location, output)
    with open_media(location) as media:
        build_splices = _WRITERS[media.format][0]
        stored_chapters = _convert_chapters(
            media, chapters, measure_duration(media), get_chapter_offset(media)
        )
    try:
        with storage.atomic_write(output or location, preserve_attributes=output is None) as path:
            with storage.open_read(location) as original, path.open("wb") as destination:
                size = original.seek(0, 2)
                _copy_with_splices(
                    original, size, build_splices(original, size, stored_chapters), destination
                )
            _verify_output(location, str(path), stored_chapters)
    except ContainerError as error:
        raise InputError(location, f"cannot take chapters: {error}") from error
    except (struct.error, IndexError, OverflowError) as error:
        raise InputError(location, "cannot take chapters: its header is damaged") from error
    return get_omission_warnings(f"{location}: its container", chapters, stored_chapters)


def _is_webm(media: Media) -> bool:
    return b"webm" in media.source.peek(0, 64)


def _convert_chapters(
    media: Media, chapters: Sequence[Chapter], duration: float, offset: float
) -> list[Chapter]:
    """Convert `chapters` to their stored form: container time, whole milliseconds and clamped ends."""
    location = media.location
    has_hidden = media.format != "ogg" and not _is_webm(media)
    has_children = has_hidden and media.format == "matroska"
    chapters = select_attributes(
        chapters, ["url", "image", *["toc"] * has_hidden, *["children"] * has_children]
    )
    if not any(chapter.toc for chapter in chapters):
        raise InputError(location, "there are no chapters to embed")
    sorted_chapters = sorted(chapters, key=lambda chapter: (chapter.start, not chapter.toc))
    stored_chapters = [_normalize_chapter(location, chapter, offset) for chapter in sorted_chapters]
    end = math.floor((offset + duration) * 1000) / 1000
    if stored_chapters[-1].start >= end:
        timestamp = format_timestamp(sorted_chapters[-1].start)
        raise InputError(
            location, f"it ends at {format_timestamp(duration)}, before the chapter at {timestamp} starts"
        )
    for earlier, later in pairwise(chapter for chapter in stored_chapters if chapter.toc):
        if earlier.start == later.start:
            raise InputError(location, f"two chapters start at {format_timestamp(later.start - offset)}")
    contiguous = resolve_ends([replace(chapter, end=0) for chapter in stored_chapters], end, end)
    if media.format == "mov":  # A chapter track has no ends.
        return mp4.select_storable(contiguous)
    stored_chapters = [
        replace(chapter, end=min(chapter.end, limit.end)) if chapter.toc else chapter
        for chapter, limit in zip(resolve_ends(stored_chapters, end, end), contiguous, strict=True)
    ]
    return id3.select_storable(stored_chapters) if media.format == "mp3" else stored_chapters


def _normalize_chapter(location: str, chapter: Chapter, offset: float) -> Chapter:
    start, end = (to_milliseconds(offset + time) / 1000 for time in (chapter.start, chapter.end))
    summary, url, image = (
        _sanitize_text(text or "") or None for text in (chapter.summary, chapter.url, chapter.image)
    )
    try:
        _get_image_content(image)
    except ValueError:
        timestamp = format_timestamp(chapter.start)
        cause = f"the image of the chapter at {timestamp} is a data: URI with invalid base64"
        raise InputError(location, cause) from None
    children = tuple(_normalize_chapter(location, child, offset) for child in chapter.children)
    title = _sanitize_text(chapter.title)
    return Chapter(start, end, title, summary, url=url, image=image, toc=chapter.toc, children=children)


def _get_image_content(image: str | None) -> bytes | str | None:
    """Return the bytes of a `data:` URI, and any other `image` unchanged."""
    return decoded[0] or None if image and (decoded := decode_data_uri(image)) else image


def _sanitize_text(text: str) -> str:
    return text.replace("\0", "").encode(errors="replace").decode().strip()


def _copy_with_splices(
    original: BinaryIO, size: int, splices: Iterable[Splice], destination: BinaryIO
) -> None:
    offset = 0
    for splice in chain(splices, [Splice(size, size, b"")]):
        for start in range(offset, splice.start, _COPY_BYTES):
            destination.write(read_at(original, start, min(_COPY_BYTES, splice.start - start)))
        destination.write(splice.content)
        offset = splice.end


def _verify_output(location: str, output_path: str, chapters: list[Chapter]) -> None:
    replaces_images = any(chapter.image for chapter in chapters)
    with open_media(location, sequential=True) as media:
        if _UNSYNCHRONIZED_ID3.match(media.source.peek(0, 6)):
            tags, packets = set(), _compute_checksums(media, media.av_streams)
        else:
            streams = _select_preserved_streams(media, replaces_images)
            tags, packets = _collect_tag_values(media, streams), _compute_checksums(media, streams)
    with suppress(InputError), open_media(output_path) as media:
        streams = _select_preserved_streams(media, replaces_images)
        if (
            _has_same_chapters(media, chapters)
            and _collect_tag_values(media, streams) >= tags
            and _compute_checksums(media, streams) >= packets
        ):
            return
    raise ContainerError("the output failed verification, so nothing was written")


def _has_same_chapters(media: Media, chapters: list[Chapter]) -> bool:
    """Compare the visible `chapters` with what our readers and FFmpeg find in `media`."""
    expected = [chapter for chapter in chapters if chapter.toc]
    actual = [chapter for chapter in read_stored_chapters(media) if chapter.toc]
    demuxed = {(to_milliseconds(chapter.start), chapter.title) for chapter in get_demuxed_chapters(media)}
    return len(actual) == len(expected) and all(
        (to_milliseconds(expected_chapter.start), expected_chapter.title) in demuxed
        and (
            to_milliseconds(actual_chapter.start),
            actual_chapter.title,
            actual_chapter.summary,
            actual_chapter.url,
        )
        == (
            to_milliseconds(expected_chapter.start),
            expected_chapter.title,
            expected_chapter.summary,
            expected_chapter.url,
        )
        and (
            not expected_chapter.image
            or _get_image_content(actual_chapter.image) == _get_image_content(expected_chapter.image)
        )
        for actual_chapter, expected_chapter in zip(actual, expected, strict=True)
    )


def _select_preserved_streams(media: Media, replaces_images: bool) -> list[Stream]:
    """Return all streams except MP4's chapter title tracks and, if `replaces_images`, its image tracks."""
    streams = [
        stream for stream in media.container.streams if stream.type != "data" or stream.name != "bin_data"
    ]
    return [
        stream
        for stream in streams
        if not (replaces_images and stream.disposition & Disposition.timed_thumbnails)
    ]


def _collect_tag_values(media: Media, streams: list[Stream]) -> set[str]:
    tags = [media.container.metadata, *(stream.metadata for stream in streams)]
    return {value for tag in tags for key, value in tag.items() if not re.match(r"(?i)CHAPTER\d", key)}


def _compute_checksums(media: Media, streams: list[Stream]) -> Counter[int]:
    checksums = dict.fromkeys((stream.index for stream in streams), 0)
    for packet in media.iter_packets(*streams):
        if packet.size:
            index = packet.stream_index
            checksums[index] = zlib.crc32(packet, zlib.crc32(b"%r" % packet.pts, checksums[index]))
    return Counter(checksums.values())
