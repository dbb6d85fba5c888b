"""MP4 and QuickTime: a chapter track, which Apple's players read, and Nero's list, which some others do."""

import io
import math
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import BinaryIO

from PIL import Image

from chaptering.core.recording import Chapter
from chaptering.media.binary import ContainerError, read_at
from chaptering.media.binary.mp4_boxes import Box, iter_box_extents, pack_box, parse_boxes
from chaptering.media.binary.mp4_tracks import (
    SAMPLE_TABLES,
    TEXT_HANDLERS,
    get_chapter_tracks,
    get_handler,
    get_tracks,
    iter_samples,
)
from chaptering.media.images import decode_data_uri
from chaptering.media.writers import Splice, to_milliseconds
from chaptering.media.writers.mp4_tracks import (
    IDENTITY_MATRIX,
    Sample,
    Track,
    build_chunk_offsets,
    build_track,
)

_UTF8_ENCODING_BOX = pack_box(b"encd", "I", 0x100).to_bytes()
_NERO_LIMIT = 255  # Of chapters, and of a title's bytes.
_MAX_URL_BYTES = 255  # The length field of an `href` box is one byte.


def select_storable(chapters: list[Chapter]) -> list[Chapter]:
    """Drop what MP4 cannot store. A hidden entry is only a sample of the image track."""
    selected: list[Chapter] = []
    for chapter in chapters:
        image = chapter.image if _describe_image(chapter.image) else None
        url = chapter.url if len((chapter.url or "").encode()) <= _MAX_URL_BYTES else None
        if chapter.toc:
            selected.append(replace(chapter, summary=None, url=url, image=image))
        elif image and not (selected and selected[-1].start == chapter.start):
            selected.append(Chapter(chapter.start, chapter.end, "", image=image, toc=False))
    return selected


def build_splices(file: BinaryIO, size: int, chapters: list[Chapter]) -> Iterator[Splice]:
    """Yield the splices that embed `chapters`. Samples follow `moov`, which preserves fast start."""
    extents = list(iter_box_extents(file, size))
    _, start, body, end = next(extent for extent in extents if extent[0] == b"moov")
    moov_content = read_at(file, body, end - body)
    visible = [chapter for chapter in chapters if chapter.toc]
    tracks = [_build_title_track(visible), *_build_image_tracks(chapters)]
    payload = b"".join(
        Box(b"mdat", b"".join(sample.content for sample in track.samples)).to_bytes() for track in tracks
    )
    # Old images are timed to the recording, so they stay unless there are new ones.
    handlers = (*TEXT_HANDLERS, b"vide") if len(tracks) > 1 else TEXT_HANDLERS
    old_tracks = get_chapter_tracks(Box.parse(b"moov", moov_content))
    old_tracks = {track_id: track for track_id, track in old_tracks.items() if get_handler(track) in handlers}
    old_samples = [sample for track in old_tracks.values() for sample in iter_samples(track, 1)]
    for box_type, box_start, box_body, box_end in extents:  # Reclaims the boxes of an earlier embedding.
        if (box_type, box_start) == (b"mdat", end):
            old_bytes = sum(sample.size for sample in old_samples if box_body <= sample.offset < box_end)
            end = box_end if old_bytes == box_end - box_body else end

    def build_moov(length: int) -> bytes:
        moov = Box.parse(b"moov", moov_content)
        size_delta = length + len(payload) - (end - start)
        is_64_bit = size + len(moov_content) + 8 * len(payload) + 2**20 >= 2**32
        _relocate_samples(moov, lambda offset: offset + size_delta if offset >= end else offset, is_64_bit)
        _replace_tracks(moov, set(old_tracks), tracks, start + length)
        _replace_nero_list(moov, visible)
        return moov.to_bytes()

    moov_splice = Splice(
        start, end, build_moov(len(build_moov(len(moov_content) + 8))) + payload
    )  # A draft gives the true size.
    yield moov_splice
    for box_type, start, body, end in extents:
        if box_type in (b"moof", b"mfra") and start >= moov_splice.end:
            box = Box.parse(box_type, read_at(file, body, end - body))
            _relocate_fragments(box, moov_splice.size_delta)
            yield Splice(body, end, box.to_bytes()[8:])


def _relocate_samples(moov: Box, relocate: Callable[[int], int], is_64_bit: bool) -> None:
    if moov.find(b"trak", *SAMPLE_TABLES, b"saio"):
        raise ContainerError("it is encrypted")
    for box in moov.find(b"trak", *SAMPLE_TABLES, b"stco") + moov.find(b"trak", *SAMPLE_TABLES, b"co64"):
        count = int.from_bytes(box.data[4:8])
        offsets = struct.unpack_from(f">{count}{'I' if box.box_type == b'stco' else 'Q'}", box.data, 8)
        box.box_type, box.data = build_chunk_offsets(list(map(relocate, offsets)), is_64_bit)


def _relocate_fragments(box: Box, size_delta: int) -> None:
    def shift_offsets(data: bytes, field_offsets: range, width: int) -> bytes:
        shifted_data = bytearray(data)
        for offset in field_offsets:
            shifted_data[offset : offset + width] = (
                int.from_bytes(data[offset : offset + width]) + size_delta
            ).to_bytes(width)
        return bytes(shifted_data)

    for header in box.find(b"traf", b"tfhd"):
        if header.data[3] & 1:  # The base offset is relative to the file, not the fragment.
            header.data = shift_offsets(header.data, range(8, 9), 8)
    for table in box.find(b"tfra"):
        width = 8 if table.data[0] else 4
        row_size = 2 * width + sum((table.data[11] >> shift & 3) + 1 for shift in (0, 2, 4))
        table.data = shift_offsets(table.data, range(16 + width, len(table.data), row_size), width)


def _replace_tracks(moov: Box, old_ids: set[int], new_tracks: list[Track], offset: int) -> None:
    """Each of `new_tracks` has its samples in its own `mdat` box, the first of which is at `offset`."""
    tracks, linked_ids = get_tracks(moov), get_chapter_tracks(moov).keys()
    new_ids = [max(tracks.keys() - old_ids) + number for number in range(1, len(new_tracks) + 1)]
    references = b"".join(track_id.to_bytes(4) for track_id in [*new_ids, *sorted(linked_ids - old_ids)])
    for track_id, track in tracks.items():
        if track_id not in linked_ids and (
            get_handler(track) in (b"soun", b"vide") or track.find(b"tref", b"chap")
        ):
            track.ensure_child(b"tref").ensure_child(b"chap").data = references

    header = moov.ensure_child(b"mvhd")
    header.data = header.data[:-4] + (new_ids[-1] + 1).to_bytes(4)
    last_index = max(moov.children.index(track) for track in tracks.values())
    for index, (track_id, new_track) in enumerate(zip(new_ids, new_tracks, strict=True), last_index + 1):
        moov.children.insert(
            index, build_track(track_id, header.get_field_after_dates(), new_track, offset + 8)
        )
        offset += 8 + sum(len(sample.content) for sample in new_track.samples)
    moov.children = [box for box in moov.children if box not in [tracks[track_id] for track_id in old_ids]]
    for defaults in moov.find(b"mvex"):
        stale = [box for box in defaults.find(b"trex") if int.from_bytes(box.data[4:8]) in old_ids]
        defaults.children = [box for box in defaults.children if box not in stale]
        defaults.children += [pack_box(b"trex", "4xII12x", track_id, 1) for track_id in new_ids]


def _build_title_track(chapters: list[Chapter]) -> Track:
    description = pack_box(b"text", "6xH4xI36x", 1, 1).to_bytes()
    samples = []
    for chapter in chapters:
        text = _truncate_utf8(chapter.title, 2**16 - 1)
        content = len(text).to_bytes(2) + text + _UTF8_ENCODING_BOX
        if url := (chapter.url or "").encode():
            content += pack_box(b"href", f"2xHB{len(url)}sx", len(text.decode()), len(url), url).to_bytes()
        samples.append(
            Sample(to_milliseconds(chapter.start), to_milliseconds(chapter.end), content, description)
        )
    display = [pack_box(b"gmin", "4x4H4x", 0x40, 0x8000, 0x8000, 0x8000), Box(b"text", IDENTITY_MATRIX)]
    return Track(b"text", Box(b"gmhd", b"", display), samples)


def _build_image_tracks(chapters: list[Chapter]) -> list[Track]:
    """Build one track for each codec, since FFmpeg cannot read a track that mixes JPEG and PNG."""
    images = [(chapter, image) for chapter in chapters if (image := _describe_image(chapter.image))]
    limits = [chapter.start for chapter, _ in images[1:]] + [math.inf]
    tracks: dict[bytes, Track] = {}
    for (chapter, (content, codec, dimensions)), limit in zip(images, limits, strict=False):
        # Data reference 1, 72 dpi, one frame per sample, 24-bit color, no color table.
        description = pack_box(codec, "6xH16xHHII4xH32xHh", 1, *dimensions, 72 << 16, 72 << 16, 1, 24, -1)
        start_ms, end_ms = to_milliseconds(chapter.start), to_milliseconds(min(chapter.end, limit))
        track = tracks.setdefault(codec, Track(b"vide", pack_box(b"vmhd", "I8x", 1), [], dimensions))
        track.samples.append(Sample(start_ms, end_ms, content, description.to_bytes()))
    return list(tracks.values())


def _describe_image(uri: str | None) -> tuple[bytes, bytes, tuple[int, int]] | None:
    """Return the content, codec tag and dimensions of a JPEG or PNG `data:` URI, and None for any other."""
    if not (uri and (decoded := decode_data_uri(uri))):
        return None
    with (
        suppress(OSError, Image.DecompressionBombError),
        Image.open(io.BytesIO(decoded[0]), formats=["JPEG", "PNG"]) as image,
    ):
        return decoded[0], b"png " if image.format == "PNG" else b"jpeg", image.size
    return None


def _replace_nero_list(moov: Box, chapters: list[Chapter]) -> None:
    for user_data in moov.find(b"udta"):
        user_data.data, user_data.children = (
            b"",
            [box for box in parse_boxes(user_data.data) if box.box_type != b"chpl"],
        )
    if len(chapters) <= _NERO_LIMIT:
        rows = [
            (to_milliseconds(chapter.start) * 10_000, _truncate_utf8(chapter.title, _NERO_LIMIT))
            for chapter in chapters
        ]
        entries = b"".join(struct.pack(">QB", start, len(title)) + title for start, title in rows)
        moov.ensure_child(b"udta").children.append(Box(b"chpl", struct.pack(">B7xB", 1, len(rows)) + entries))


def _truncate_utf8(title: str, max_bytes: int) -> bytes:
    return title.encode()[:max_bytes].decode(errors="ignore").encode()
