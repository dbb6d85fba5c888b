"""Matroska and WebM: inserts Chapters and Tags before the first cluster, and updates the indexes."""

import hashlib
import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import BinaryIO

from chaptering.core.recording import Chapter
from chaptering.media.binary import ContainerError, read_at
from chaptering.media.binary.ebml import (
    Id,
    encode_element,
    encode_integer,
    find_segment,
    get_child,
    get_children,
    get_integer,
    iter_elements,
)
from chaptering.media.writers import Splice, to_milliseconds

_CHAPTER_TARGET_TYPE = 30


def build_splices(file: BinaryIO, size: int, chapters: list[Chapter]) -> Iterator[Splice]:
    segment = find_segment(file, size)
    first_cluster, changed_elements, removed_positions = None, [], set()
    for element in iter_elements(file, segment.body, segment.end or size):
        if element.id == Id.CLUSTER:
            first_cluster = first_cluster or element.start
        elif element.id in (Id.SEEK_HEAD, Id.CUES, Id.CHAPTERS, Id.TAGS) and element.end:
            content = read_at(file, element.body, element.end - element.body)
            if element.id == Id.TAGS:
                if not _targets_only_chapters(content):
                    continue
                removed_positions.add(element.start - segment.body)
            changed_elements.append((element.id, Splice(element.start, element.end, content)))
    if first_cluster is None:
        raise ContainerError("it has no clusters")
    new_elements = {Id.CHAPTERS: _build_chapters(chapters), Id.TAGS: _build_tags(chapters)}
    insertion = Splice(first_cluster, first_cluster, b"".join(new_elements.values()))

    def plan_splices(draft: list[Splice]) -> list[Splice]:
        def relocate(position: int) -> int:
            return position + sum(
                splice.size_delta for splice in draft if splice.end <= segment.body + position
            )

        position, entries = max(relocate(first_cluster - segment.body) - insertion.size_delta, 0), b""
        for new_id, content in new_elements.items():
            entry = encode_element(Id.SEEK_ID, new_id.to_bytes(4)) + encode_integer(
                Id.SEEK_POSITION, position
            )
            entries += encode_element(Id.SEEK, entry) if content else b""
            position += len(content)
        plan = [insertion]
        for element_id, old_element in changed_elements:
            if element_id in new_elements:
                plan.append(old_element._replace(content=b""))
                continue
            index = _rewrite_index(old_element.content, relocate, removed_positions)
            if element_id == Id.SEEK_HEAD:  # Only the first seek head gets the new entries.
                index, entries = index + entries, b""
            plan.append(old_element._replace(content=encode_element(element_id, index)))
        return sorted(plan)

    plan = plan_splices(plan_splices([]))  # Positions have a fixed width, so a draft gives the true sizes.
    if segment.end:
        length = segment.end - segment.body + sum(splice.size_delta for splice in plan)
        yield Splice(segment.start, segment.body, Id.SEGMENT.to_bytes(4) + (1 << 56 | length).to_bytes(8))
    yield from plan


def _rewrite_index(index: bytes, relocate: Callable[[int], int], removed_positions: set[int]) -> bytes:
    """Return `index` with relocated positions, without its checksum or entries for removed elements."""
    parts = []
    for element_id, start, body, end in iter_elements(io.BytesIO(index), 0, len(index)):
        content = index[body:end]
        is_stale = element_id == Id.SEEK and (
            get_integer(content, Id.SEEK_ID) == Id.CHAPTERS
            or get_integer(content, Id.SEEK_POSITION) in removed_positions
        )
        if element_id == Id.CHECKSUM or is_stale:
            continue
        if element_id in (Id.SEEK, Id.CUE_POINT, Id.CUE_TRACK):
            parts.append(encode_element(element_id, _rewrite_index(content, relocate, removed_positions)))
        elif element_id in (Id.SEEK_POSITION, Id.CUE_POSITION):
            parts.append(encode_integer(element_id, relocate(int.from_bytes(content))))
        else:
            parts.append(index[start:end])
    return b"".join(parts)


def _targets_only_chapters(tags: bytes) -> bool:
    uids = [get_integer(get_child(tag, Id.TARGETS), Id.TAG_CHAPTER_UID) for tag in get_children(tags, Id.TAG)]
    return bool(uids) and all(uids)


def _compute_uid(chapter: Chapter) -> int:
    # Not 1, 2, 3: tags that the file has for its old chapters must not target the new ones.
    return int.from_bytes(hashlib.sha256(repr(replace(chapter, summary=None)).encode()).digest()[:7]) | 1


def _build_chapters(chapters: list[Chapter]) -> bytes:
    return encode_element(Id.CHAPTERS, encode_element(Id.EDITION, _build_atoms(chapters)))


def _build_atoms(chapters: Iterable[Chapter]) -> bytes:
    atoms = []
    # Hidden entries go last: FFmpeg ignores their flag, but skips an atom that starts before an earlier one.
    for chapter in sorted(chapters, key=lambda chapter: not chapter.toc):
        start, end = (to_milliseconds(time) * 1_000_000 for time in (chapter.start, chapter.end))
        fields = {Id.UID: _compute_uid(chapter), Id.START: start, Id.END: end}
        if not chapter.toc:
            fields[Id.HIDDEN] = 1
        display = encode_element(Id.TITLE, chapter.title.encode()) + encode_element(Id.LANGUAGE, b"und")
        integers = b"".join(encode_integer(element_id, value) for element_id, value in fields.items())
        content = integers + encode_element(Id.DISPLAY, display) + _build_atoms(chapter.children)
        atoms.append(encode_element(Id.ATOM, content))
    return b"".join(atoms)


def _iter_nested_chapters(chapters: Iterable[Chapter]) -> Iterator[Chapter]:
    for chapter in chapters:
        yield chapter
        yield from _iter_nested_chapters(chapter.children)


def _build_tags(chapters: list[Chapter]) -> bytes:
    """Matroska has no tag for a chapter's image; a leading underscore marks a non-standard name."""
    tags = b""
    for chapter in _iter_nested_chapters(chapters):
        values = {b"SUMMARY": chapter.summary, b"URL": chapter.url, b"_IMAGE": chapter.image}
        fields = b"".join(
            encode_element(
                Id.SIMPLE_TAG,
                encode_element(Id.TAG_NAME, name) + encode_element(Id.TAG_STRING, value.encode()),
            )
            for name, value in values.items()
            if value
        )
        if fields:
            targets = encode_integer(Id.TARGET_TYPE, _CHAPTER_TARGET_TYPE)
            targets += encode_integer(Id.TAG_CHAPTER_UID, _compute_uid(chapter))
            tags += encode_element(Id.TAG, encode_element(Id.TARGETS, targets) + fields)
    return tags and encode_element(Id.TAGS, tags)
