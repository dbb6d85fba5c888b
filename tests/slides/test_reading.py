"""The slide reader, with the real OCR models."""

import sys

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from chaptering.engines.ocr.base import Box
from chaptering.engines.ocr.paddle_ocr import PaddleOcr, load_ocr_engine
from chaptering.media.probe import probe_media
from chaptering.models.slides.headings import TextLine, split_heading
from chaptering.models.slides.reading import read_slides
from chaptering.models.slides.screens import read_screen
from tests.slides.videos import draw_slide, write_video


def read_video(path):
    return read_slides(str(path), probe_media(str(path)).duration, lambda fraction: None)


@pytest.fixture
def ocr_images(monkeypatch):
    """Record each image that the text detector receives."""
    images, detect_lines = [], PaddleOcr.detect_lines
    monkeypatch.setattr(
        PaddleOcr, "detect_lines", lambda self, image: images.append(image) or detect_lines(self, image)
    )
    return images


def test_reader_merges_builds_and_ignores_inset_watermark_subtitles_and_handwriting(tmp_path, ocr_images):
    def draw(*lines, **arguments):
        return draw_slide(*lines, watermark="ACME", **arguments)

    timeline = [
        (6, draw("Binary trees", "Two children", subtitle="so let us begin")),
        (5, draw("Binary trees", "Two children", "One root", subtitle="with a simple case")),
        (6, draw("Binary trees", "Two children", "One root", is_annotated=True)),
        (13, draw("Hash tables and\nopen addressing", "Linear probing")),
        (7, None),
        (11, draw("Example 1", "Insert a key")),
        (3, draw("Example 2", "Insert a key")),
        (12, draw("Hash tables and\nopen addressing", "Linear probing")),
    ]
    slides = read_video(write_video(tmp_path / "talk.mp4", timeline, has_inset=True))

    assert [(slide.start, slide.end, slide.heading) for slide in slides] == [
        (0, 17, "Binary trees"),
        (17, 30, "Hash tables and open addressing"),
        (37, 48, "Example 1"),
        (48, 51, "Example 2"),
        (51, 63, "Hash tables and open addressing"),
    ]
    assert slides[0].text == "Two children\nOne root"
    assert len(ocr_images) <= 6
    assert "rapidocr" not in sys.modules  # It is the only code that could download a model.


@pytest.mark.parametrize(("suffix", "keyframe_interval"), [("mkv", 9), ("ts", 9), ("mp4", 1000)])
def test_reader_finds_change_at_270p_with_any_keyframe_layout(tmp_path, suffix, keyframe_interval):
    timeline = [(16, draw_slide("Sorting", "Merge sort")), (14, draw_slide("Graphs", "Shortest paths"))]
    path = write_video(tmp_path / f"talk.{suffix}", timeline, False, (480, 270), keyframe_interval)
    assert [(slide.start, slide.heading) for slide in read_video(path)] == [(0, "Sorting"), (16, "Graphs")]


@pytest.mark.parametrize(
    ("timeline", "max_ocr_count"),
    [
        ([(30, None)], 0),
        ([(15, draw_slide(subtitle="Hello there")), (15, draw_slide(subtitle="Good evening"))], 0),
        ([(30, draw_slide("My podcast", "Episode twelve"))], 1),
    ],
    ids=["camera", "subtitles", "cover"],
)
def test_reader_stops_early_on_video_without_slides(tmp_path, ocr_images, timeline, max_ocr_count):
    assert read_video(write_video(tmp_path / "video.mp4", timeline)) == []
    assert len(ocr_images) <= max_ocr_count


def test_reader_ignores_illegibly_small_text(tmp_path):
    timeline = [(16, draw_slide("From dough to loaf")), (14, draw_slide("The death of a star"))]
    assert read_video(write_video(tmp_path / "talk.mp4", timeline, size=(96, 54))) == []


def test_slide_in_unsupported_script_has_no_lines():
    class LatinOnlyEngine:
        texts = iter([("", 0), ("Python", 0.99), ("", 0)])

        def detect_lines(self, image):
            return [Box(0.1, top, 0.9, top + 0.1) for top in (0.05, 0.25, 0.45)]

        def recognize_line(self, image, is_fast):
            return next(self.texts)

    assert read_screen(np.zeros((360, 640), np.uint8), LatinOnlyEngine()).lines == []


def test_heading_is_not_rotated_label():
    image, label = draw_slide("Results by year"), Image.new("RGB", (260, 60), "white")
    ImageDraw.Draw(label).text((0, 0), "Frequency", "black", ImageFont.load_default(50))
    image.paste(label.rotate(90, expand=True), (420, 0))
    assert (
        split_heading(read_screen(np.array(image.convert("L")), load_ocr_engine()).lines)[0]
        == "Results by year"
    )


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([("E = mc^2", 0.05, 60), ("Mass and energy", 0.2, 30), ("Body", 0.5, 20)], "Mass and energy"),
        ([("Jane Roe", 0.78, 40), ("Professor", 0.86, 30)], ""),
        ([("• First point", 0.1, 20), ("• Second point", 0.3, 20)], ""),
        ([("機械学習の", 0.05, 40), ("基礎", 0.13, 40), ("教師あり学習", 0.4, 20)], "機械学習の基礎"),
        ([("one line of a long paragraph", 0.1 + 0.08 * index, 20) for index in range(4)], ""),
    ],
    ids=["formula", "name card", "bullets", "japanese", "paragraph"],
)
def test_split_heading_selects_by_layout(rows, expected):
    lines = [TextLine(text, Box(0.1, top, 0.8, top + 0.08), font_size) for text, top, font_size in rows]
    assert split_heading(lines)[0] == expected


@pytest.mark.acceptance
def test_real_lecture_headings_and_times(shared_data_directory):
    slides = read_video(shared_data_directory / "lectures/bignums.mp4")
    starts = {slide.heading: slide.start for slide in reversed(slides)}
    expected = {"Representing bignums": 4.4, "Exponentiation": 250.8, "Running times": 669.7}
    assert {heading: starts[heading] for heading in expected} == pytest.approx(expected, abs=1)
