"""The default edition's chapters, with the tags that target them."""

from collections import defaultdict
from itertools import takewhile
from typing import BinaryIO

from chaptering.core.recording import Chapter
from chaptering.media.binary import ContainerError, read_at
from chaptering.media.binary.ebml import (
    Id,
    find_segment,
    get_child,
    get_children,
    get_integer,
    get_text,
    iter_elements,
)

_MAX_DEPTH = 20


def read_chapters(file: BinaryIO) -> list[Chapter]:
    metadata = _read_metadata(file)
    if not (editions := get_children(metadata[Id.CHAPTERS], Id.EDITION)):
        return []
    tags: defaultdict[int, dict[str, str]] = defaultdict(dict)
    for tag in get_children(metadata[Id.TAGS], Id.TAG):
        for uid in get_children(get_child(tag, Id.TARGETS), Id.TAG_CHAPTER_UID):
            for field in get_children(tag, Id.SIMPLE_TAG):
                tags[int.from_bytes(uid)][get_text(field, Id.TAG_NAME).upper()] = get_text(
                    field, Id.TAG_STRING
                )
    edition = max(editions, key=lambda edition: get_integer(edition, Id.EDITION_DEFAULT))
    return [_parse_atom(atom, tags) for atom in get_children(edition, Id.ATOM)]


def _parse_atom(atom: bytes, tags_by_uid: dict[int, dict[str, str]], depth: int = 1) -> Chapter:
    if depth > _MAX_DEPTH:
        raise ContainerError(f"its chapters are nested more than {_MAX_DEPTH} levels deep")
    tags = tags_by_uid.get(get_integer(atom, Id.UID), {})
    children = (_parse_atom(child, tags_by_uid, depth + 1) for child in get_children(atom, Id.ATOM))
    start, end = (round(get_integer(atom, time_id) / 1e9, 6) for time_id in (Id.START, Id.END))
    return Chapter(
        start,
        end,
        get_text(get_child(atom, Id.DISPLAY), Id.TITLE) or tags.get("TITLE", ""),
        tags.get("SUMMARY") or None,
        children=tuple(sorted(children, key=lambda child: (child.start, not child.toc))),
        url=tags.get("URL") or None,
        image=tags.get("_IMAGE") or tags.get("IMAGE") or None,  # FFmpeg writes the latter from FFmetadata.
        toc=not get_integer(atom, Id.HIDDEN),
    )


def _read_metadata(file: BinaryIO) -> dict[int, bytes]:
    """Concatenate, by ID, the Chapters and Tags that precede the clusters or that a seek head lists."""
    size = file.seek(0, 2)
    segment = find_segment(file, size)
    contents: dict[int, bytes] = dict.fromkeys((Id.CHAPTERS, Id.TAGS, Id.SEEK_HEAD), b"")
    queue = list(takewhile(lambda element: element.id != Id.CLUSTER, iter_elements(file, segment.body, size)))
    visited = set()
    for element in queue:
        if element.id not in contents or not element.end or element.end > size or element in visited:
            continue
        visited.add(element)
        content = read_at(file, element.body, element.end - element.body)
        contents[element.id] += content
        for entry in get_children(content, Id.SEEK):
            offset = segment.body + get_integer(entry, Id.SEEK_POSITION)
            if get_integer(entry, Id.SEEK_ID) in contents:
                queue.extend(iter_elements(file, offset, min(offset + 1, size)))
    return contents
