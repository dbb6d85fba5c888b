"""Reads the text of a frame, and tests by pixels alone whether another frame shows the same slide."""

from dataclasses import dataclass, replace
from unicodedata import east_asian_width

import cv2
import numpy as np

from chaptering.engines.ocr.base import Box, OcrEngine
from chaptering.models.slides.headings import TextLine

_ROW_SEARCH_PIXELS = 480 * 270
_MIN_EDGE_CONTRAST = 48
_MAX_BACKGROUND_DEVIATION = 16
_MAX_CONTENT_TOP = 0.8  # Subtitles, name cards and footers are below this fraction of the height.
_MAX_LINE_TOP = 0.88  # Lower lines are not recognized at all.
_MIN_LINE_HEIGHT = 0.02
_MIN_LINE_PIXELS = 10  # Smaller text is misread with high confidence.
_HEADING_LINE_COUNT = 2
_MIN_CONFIDENCE = 0.85
_MAX_TOTAL_ASPECT_RATIO = 130  # Of the lines recognized in one frame: about 400 characters.
_MAX_ADDED_BODY_INK = 0.04  # As a fraction of a line's squared height: about one character.
_MAX_ADDED_HEADING_INK = 0.015  # Less than the difference between two digits.
_MAX_MISSING_INK = 0.3  # As a fraction of the first line's ink.


@dataclass(frozen=True)
class Screen:
    """A frame with its legible lines, from top to bottom."""

    image: np.ndarray
    lines: list[TextLine]

    def contains_frame(self, image: np.ndarray) -> bool:
        """Return whether `image` is this screen, or this screen before a build or handwriting.

        Only text is compared, so a speaker inset, a pointer or an embedded video makes no difference.
        """
        lines = [line for line in self.lines if line.box.top < _MAX_CONTENT_TOP]
        if not lines or image.shape != self.image.shape:
            return False
        for index, line in enumerate(lines):
            added_ink, missing_ink = _compare_ink(self.image, image, line.box)
            max_added_ink = _MAX_ADDED_HEADING_INK if index < _HEADING_LINE_COUNT else _MAX_ADDED_BODY_INK
            if added_ink > max_added_ink or (index == 0 and missing_ink > _MAX_MISSING_INK):
                return False
        return not any(_is_uniform(row.crop_image(self.image)) for row in find_text_rows(image))


def read_screen(image: np.ndarray, engine: OcrEngine) -> Screen:
    """Recognize the lines of `image` from the top, up to a limit that bounds the time per frame."""
    lines: list[TextLine] = []
    total_aspect_ratio, unreadable_count = 0.0, 0
    min_height = max(_MIN_LINE_HEIGHT, _MIN_LINE_PIXELS / image.shape[0])
    boxes = [
        box for box in engine.detect_lines(image) if box.height >= min_height and box.top < _MAX_LINE_TOP
    ]
    for box in boxes:
        if total_aspect_ratio > _MAX_TOTAL_ASPECT_RATIO or (not lines and box.top > _MAX_CONTENT_TOP):
            break
        line_image = box.crop_image(image)
        aspect_ratio = line_image.shape[1] / max(line_image.shape[0], 1)
        total_aspect_ratio += aspect_ratio
        text, confidence = engine.recognize_line(line_image, is_fast=len(lines) >= _HEADING_LINE_COUNT)
        if confidence >= _MIN_CONFIDENCE and any(map(str.isalnum, text)):
            lines.append(TextLine(text, box, _estimate_font_size(line_image, text)))
        elif len(text) < aspect_ratio / 3:
            unreadable_count += 1
    # On a slide in a script that the model lacks, the few legible words must not become the heading.
    return Screen(image, [] if unreadable_count > len(lines) else lines)


def find_text_rows(image: np.ndarray) -> list[Box]:
    """Return the regions of `image` that resemble text on a plain background. It takes about 1 ms."""
    scale = (_ROW_SEARCH_PIXELS / image.size) ** 0.5
    size = [max(1, round(side * scale)) for side in image.shape[::-1]]
    image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    edges = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((1, 3), np.uint8)) > _MIN_EDGE_CONTRAST
    merged_edges = cv2.morphologyEx(edges.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((1, 11), np.uint8))
    height, width = image.shape
    rows = []
    for left, top, row_width, row_height, area in cv2.connectedComponentsWithStats(merged_edges)[2][
        1:
    ].tolist():
        right, bottom = left + row_width, top + row_height
        has_text_shape = 5 <= row_height <= 50 and row_width >= max(24, 2 * row_height)
        if not has_text_shape or area < 0.4 * row_width * row_height or top > _MAX_CONTENT_TOP * height:
            continue
        border = image[[max(top - 2, 0), min(bottom + 1, height - 1)], left:right]
        if np.mean(np.abs(border - np.median(border)) < _MAX_BACKGROUND_DEVIATION) > 0.8:
            rows.append(Box(left / width, top / height, right / width, bottom / height))
    return rows


def is_stable(image: np.ndarray, previous_image: np.ndarray) -> bool:
    """Return whether the text rows of `image` are also in `previous_image`, as they are not in a fade."""
    if image.shape != previous_image.shape:
        return False
    differences = cv2.absdiff(image, previous_image)
    changes = [row.crop_image(differences).mean() for row in find_text_rows(image)]
    return bool(changes) and np.median(changes) < 4


def _is_uniform(image: np.ndarray) -> bool:
    return image.std() < _MAX_BACKGROUND_DEVIATION / 2


def _measure_contrast(line_image: np.ndarray) -> np.ndarray:
    """Return each pixel's absolute difference from the background, which the outer rows show."""
    return np.abs(line_image.astype(np.int16) - int(np.median(line_image[[0, -1]])))


def _compare_ink(reference: np.ndarray, image: np.ndarray, box: Box) -> tuple[float, float]:
    """Return the ink in `box` that only `image` has, and the ink that only `reference` has."""
    box = replace(box, left=box.left - box.height / 2, right=box.right + box.height / 2)  # For longer text.
    reference_contrast, contrast = (_measure_contrast(box.crop_image(each)) for each in (reference, image))
    peak = reference_contrast.max()
    reference_ink = reference_contrast > 0.5 * peak
    added_count = np.count_nonzero((contrast > 0.5 * peak) & (reference_contrast < 0.15 * peak))
    missing_count = np.count_nonzero(reference_ink & (contrast < 0.25 * peak))
    return added_count / len(contrast) ** 2, missing_count / max(int(reference_ink.sum()), 1)


def _estimate_font_size(line_image: np.ndarray, text: str) -> float:
    """Return the geometric mean of the line height and the character width, in pixels."""
    column_count = sum(2 if east_asian_width(character) in "WF" else 1 for character in text)
    return (line_image.size / (column_count + 0.5)) ** 0.5  # The box's margins add half a character.
