"""Selection of the chapter attributes that a container or format can store."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from chaptering.core.recording import Chapter


def select_attributes(chapters: Sequence[Chapter], attributes: Collection[str]) -> list[Chapter]:
    """Keep only the named `attributes`. Without `toc`, drop hidden entries: they would show as chapters.

    Without `children`, the result is flat.
    """
    return [
        Chapter(
            chapter.start,
            chapter.end,
            chapter.title,
            chapter.summary,
            **{name: value for name, value in chapter.get_attributes().items() if name in attributes},
            children=tuple(select_attributes(chapter.children, attributes))
            if "children" in attributes
            else (),
        )
        for chapter in (chapters if "children" in attributes else _iter_flat_chapters(chapters))
        if chapter.toc or "toc" in attributes
    ]


def _iter_flat_chapters(chapters: Sequence[Chapter]) -> Iterator[Chapter]:
    """Yield the top level. Children that start after their parent's own content follow it as chapters."""
    for chapter in chapters:
        if chapter.children and chapter.children[0].start > chapter.start:
            yield replace(chapter, end=chapter.children[0].start)
            yield from _iter_flat_chapters(chapter.children)
        else:
            yield chapter


def get_omission_warnings(target: str, chapters: Sequence[Chapter], stored: Sequence[Chapter]) -> list[str]:
    """Count the attributes that `chapters` have and `stored`, their form in `target`, lack."""
    omitted = _count_attributes(chapters) - _count_attributes(stored)
    counts = ", ".join(f"{label} ({count})" for label, count in omitted.items())
    return [f"{target} cannot store these, so they are omitted: {counts}"] if omitted else []


def _count_attributes(chapters: Sequence[Chapter]) -> Counter[str]:
    counts = Counter({"links": 0, "images": 0, "hidden entries": 0})
    for chapter in chapters:
        counts.update(
            {"links": bool(chapter.url), "images": bool(chapter.image), "hidden entries": not chapter.toc}
        )
        counts.update(f"{key!r} fields" for key in chapter.extra or () if key != "endTime")
    return counts
