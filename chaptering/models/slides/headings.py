"""Selects a slide's heading from the positions and sizes of its lines."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import regex

from chaptering.engines.ocr.base import Box
from chaptering.models.slides.text import normalize_key

_BULLET = regex.compile(r"[•●▪■◦·∙*>➢–—-]\s*")
_FORMULA_SYMBOL = regex.compile(r"[=≤≥←⇒∑∫^_{}|\[]|https?:|www\.")
_MAX_HEADING_TOP = 0.3  # As a fraction of the height. A title slide's heading may be lower.
_MAX_TITLE_SLIDE_TOP = 0.65
_MIN_TITLE_SLIDE_HEIGHT = 0.075
_MAX_TITLE_SLIDE_LINES = 5
_MAX_HEADING_LINES = 3
_MAX_HEADING_WORDS = 14
_MAX_SIZE_RATIO = 1.2  # Between the estimates for lines in the same font.
_MIN_BODY_SIZE_RATIO = 1.09  # Of a heading to its body text.
_MIN_BOILERPLATE_FRACTION = 0.8
_MIN_BOILERPLATE_COUNT = 3


@dataclass(frozen=True, slots=True)
class TextLine:
    text: str
    box: Box
    font_size: float  # Comparable only within one slide.


def remove_boilerplate(pages: Sequence[Sequence[TextLine]]) -> list[list[TextLine]]:
    """Remove from `pages` the lines that most of them repeat: watermarks, logos, footers and menus."""
    distinct_pages = {frozenset(normalize_key(line.text) for line in lines) for lines in pages}
    counts = Counter(key for keys in distinct_pages for key in keys)
    min_count = max(_MIN_BOILERPLATE_COUNT, _MIN_BOILERPLATE_FRACTION * len(distinct_pages))
    return [[line for line in lines if counts[normalize_key(line.text)] < min_count] for lines in pages]


def split_heading(lines: Sequence[TextLine]) -> tuple[str, str]:
    """Return the heading of a slide, or "" if it has none, and its other `lines` joined by newlines."""
    rows = _join_rows(lines)
    heading_rows = _select_heading_rows(rows)
    heading = regex.sub(r"(?<=[\p{Han}\p{Hiragana}\p{Katakana}]) (?=\P{Latin})", "", _join_text(heading_rows))
    return heading, "\n".join(row.text for row in rows if row not in heading_rows)


def _join_text(lines: Sequence[TextLine]) -> str:
    return " ".join(" ".join(line.text for line in lines).split())


def _join_rows(lines: Sequence[TextLine]) -> list[TextLine]:
    """Join adjacent `lines` that share a baseline, and return the rows from top to bottom."""
    rows: list[TextLine] = []
    for line in sorted(lines, key=lambda line: line.box.left):
        for index, row in enumerate(rows):
            first, second = row.box, line.box
            overlap = min(first.bottom, second.bottom) - max(first.top, second.top)
            if (
                overlap > 0.6 * max(first.height, second.height)
                and second.left - first.right < first.height / 2
            ):
                top, bottom = min(first.top, second.top), max(first.bottom, second.bottom)
                font_size = max(row, line, key=lambda each: len(each.text)).font_size
                box = Box(first.left, top, max(first.right, second.right), bottom)
                rows[index] = TextLine(_join_text([row, line]), box, font_size)
                break
        else:
            rows.append(line)
    return sorted(rows, key=lambda row: row.box.top)


def _select_heading_rows(rows: list[TextLine]) -> list[TextLine]:
    prose_rows = [row for row in rows if _is_prose(row.text)]
    min_size = median([row.font_size for row in prose_rows] or [0]) / _MAX_SIZE_RATIO
    candidates = [
        row
        for row in prose_rows
        if _has_heading_position(row.box, len(rows))
        and row.font_size >= min_size
        and not _BULLET.match(row.text)
    ]
    if not candidates:
        return []
    max_size = max(row.font_size for row in candidates)
    # The size of a short word is often overestimated.
    best_row = max(
        candidates, key=lambda row: row.font_size / max_size - 1.5 * row.box.top - 0.5 / len(row.text)
    )
    block = [best_row]
    for index in range(rows.index(best_row) + 1, len(rows)):
        body_size = median(row.font_size for row in rows[index : index + 3])
        # A slightly smaller row is body text if the rows after it have its size.
        is_body = rows[index].font_size < _MIN_BODY_SIZE_RATIO * body_size < block[-1].font_size
        if _continues_block(block[-1], rows[index]) and not is_body:
            block.append(rows[index])
    is_paragraph = len(block) > _MAX_HEADING_LINES or len(_join_text(block).split()) > _MAX_HEADING_WORDS
    return [] if is_paragraph or not _is_distinct(block, rows) else block


def _is_distinct(block: list[TextLine], rows: list[TextLine]) -> bool:
    """Return whether `block` is larger than the other `rows`, or is above all of them as no table cell is."""
    other_rows = [row for row in rows if row not in block]
    if all(row.box.top > block[-1].box.bottom - block[-1].box.height / 2 for row in other_rows):
        return True
    other_size = median(
        row.font_size for row in [row for row in other_rows if _is_prose(row.text)] or other_rows
    )
    return block[0].font_size >= _MAX_SIZE_RATIO * other_size


def _has_heading_position(box: Box, row_count: int) -> bool:
    is_title_slide = row_count <= _MAX_TITLE_SLIDE_LINES and box.height >= _MIN_TITLE_SLIDE_HEIGHT
    return box.top <= (_MAX_TITLE_SLIDE_TOP if is_title_slide else _MAX_HEADING_TOP)


def _is_prose(text: str) -> bool:
    letter_count = sum(map(str.isalpha, text))
    min_letter_count = 3 if text.isascii() else 2
    is_mostly_letters = letter_count >= max(min_letter_count, 0.5 * len(text.replace(" ", "")))
    return is_mostly_letters and not _FORMULA_SYMBOL.search(text)


def _continues_block(previous: TextLine, row: TextLine) -> bool:
    """Return whether `row` is the next line of the paragraph that ends in `previous`."""
    smaller_size, larger_size = sorted([previous.font_size, row.font_size])
    line_pitch = (row.box.top + row.box.bottom - previous.box.top - previous.box.bottom) / 2
    return (
        larger_size <= _MAX_SIZE_RATIO * smaller_size
        and 0 < line_pitch < 1.3 * max(previous.box.height, row.box.height)
        and row.box.left < previous.box.right
        and previous.box.left < row.box.right
        and not _BULLET.match(row.text)
    )
