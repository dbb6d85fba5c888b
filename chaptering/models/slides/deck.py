"""Takes the exact text of slides from their PDF deck."""

import ctypes
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from math import dist, hypot
from statistics import median

import numpy as np
import pypdfium2

from chaptering import storage
from chaptering.core.errors import InputError
from chaptering.core.recording import Slide
from chaptering.engines.ocr.base import Box
from chaptering.models.slides.headings import TextLine, remove_boilerplate, split_heading
from chaptering.models.slides.text import extract_trigrams

MAX_PAGE_COUNT = 2000
_MIN_PAGE_SIMILARITY = 0.5
_GRID_SIZE = 10_000
_MAX_SHADOW_LAG = 200  # Occurrences of one character.
_PDFIUM_LOCK = threading.Lock()  # PDFium is not thread-safe, even across documents.


def read_deck(location: str) -> list[tuple[str, str]]:
    """Return the heading and the other text of each page of the PDF at `location`."""
    with storage.open_read(location) as file, _PDFIUM_LOCK:
        try:
            with pypdfium2.PdfDocument(file) as document:
                if len(document) > MAX_PAGE_COUNT:
                    raise InputError(location, f"has {len(document)} pages; the limit is {MAX_PAGE_COUNT}")
                pages = [list(_iter_lines(page)) for page in document]
        except pypdfium2.PdfiumError as error:
            raise InputError(location, f"not a readable PDF: {error}") from error
    if not any(pages):
        raise InputError(location, "the PDF contains no text; omit it, and the video's frames are read")
    return [split_heading(lines) for lines in remove_boilerplate(pages)]


def apply_deck(slides: Sequence[Slide], pages: Sequence[tuple[str, str]]) -> tuple[list[Slide], int]:
    """Give each of `slides` the text of the most similar of `pages`. Also returns the number matched."""
    page_trigrams = [extract_trigrams(" ".join(page)) for page in pages]
    exact_slides, match_count = [], 0
    for slide in slides:
        trigrams = extract_trigrams(f"{slide.heading} {slide.text}")
        # OCR may have read only part of a page, so its extra text only breaks ties.
        similarity, _, index = max(
            (len(trigrams & other) / max(len(trigrams), 1), -len(other), index)
            for index, other in enumerate(page_trigrams)
        )
        if similarity >= _MIN_PAGE_SIMILARITY:
            slide = replace(slide, heading=pages[index][0], text=pages[index][1])
            match_count += 1
        exact_slides.append(slide)
    return exact_slides, match_count


def _iter_lines(page: pypdfium2.PdfPage) -> Iterator[TextLine]:
    text_page = page.get_textpage()
    converter = pypdfium2.PdfPosConv(
        page, (0, 0, _GRID_SIZE, _GRID_SIZE, 0)
    )  # It applies rotation and cropping.
    for is_line_break, group in groupby(_iter_characters(text_page), lambda item: item[1] == "\n"):
        characters = list(group)
        indices = [index for index, character in characters if character.isalnum()]
        if is_line_break or not indices:
            continue
        boxes = np.array([text_page.get_charbox(index, loose=True) for index in indices])
        corners = (
            np.array([converter.to_bitmap(*point) for point in boxes.reshape(-1, 2).tolist()]) / _GRID_SIZE
        )
        top, bottom = np.median(np.sort(corners[:, 1].reshape(-1, 2)), axis=0)
        text = " ".join("".join(character for _, character in characters).split())
        yield TextLine(
            "".join(filter(str.isprintable, text)).strip(),
            Box(corners[:, 0].min(), top, corners[:, 0].max(), bottom),
            median(_get_font_size(text_page, index) for index in indices),
        )


def _iter_characters(text_page: pypdfium2.PdfTextPage) -> Iterator[tuple[int, str]]:
    """Yield (index, character), without the second copy that draws a shadow, and with dingbats as bullets."""
    positions: dict[str, list[tuple[float, float]]] = defaultdict(list)
    font_name = ctypes.create_string_buffer(256)
    for index in range(text_page.count_chars()):
        character = chr(pypdfium2.raw.FPDFText_GetUnicode(text_page, index))
        if not character.isspace():
            position, max_offset = text_page.get_charbox(index)[:2], 0.12 * _get_font_size(text_page, index)
            if any(
                0 < dist(position, other) < max_offset for other in positions[character][-_MAX_SHADOW_LAG:]
            ):
                continue
            positions[character].append(position)
            pypdfium2.raw.FPDFText_GetFontInfo(text_page, index, font_name, len(font_name), None)
            if b"ding" in font_name.value.lower():
                character = "•"
        yield index, character


def _get_font_size(text_page: pypdfium2.PdfTextPage, index: int) -> float:
    """Return the size of character `index` in points. Many writers set it through the text matrix."""
    matrix = pypdfium2.raw.FS_MATRIX()
    pypdfium2.raw.FPDFText_GetMatrix(text_page, index, ctypes.byref(matrix))
    return max(pypdfium2.raw.FPDFText_GetFontSize(text_page, index) * hypot(matrix.c, matrix.d), 1e-3)
