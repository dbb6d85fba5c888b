"""Reads the slides of a video."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from chaptering.core.recording import Slide
from chaptering.engines.ocr.base import OcrEngine
from chaptering.media.container import open_media
from chaptering.media.keyframes import KeyframeReader
from chaptering.models.slides.headings import remove_boilerplate, split_heading
from chaptering.models.slides.text import compute_containment, is_same_heading
from chaptering.models.slides.tracking import MIN_SLIDE_FRACTION, ScreenSpan, ScreenTracker

_MAX_FRAME_SIDE = 960
_MAX_TRANSITION_SECONDS = 2.0
_MIN_BUILD_CONTAINMENT = 0.9


def read_slides(location: str, duration: float, on_progress: Callable[[float], None]) -> list[Slide]:
    """Return the slides of the video at `location` in time order, or [] if it is not a presentation."""
    with open_media(location) as media:
        tracker = ScreenTracker(KeyframeReader(media, _MAX_FRAME_SIDE), duration, _load_engine)
        slides = build_slides(tracker.track_screens(on_progress)) if tracker.probe_for_slides() else []
    slide_seconds = sum(slide.end - slide.start for slide in slides)
    is_varied = any(not _is_build(slides[0], slide) for slide in slides[1:])
    return slides if is_varied and slide_seconds >= MIN_SLIDE_FRACTION * duration else []


def build_slides(spans: Sequence[ScreenSpan]) -> list[Slide]:
    """Select the heading of each of `spans`, and merge those that are builds of one slide."""
    slides: list[Slide] = []
    for span, lines in zip(spans, remove_boilerplate([span.lines for span in spans]), strict=True):
        if not lines:
            continue
        slide = Slide(round(span.start, 3), round(span.end, 3), *split_heading(lines))
        if slides and slide.start - slides[-1].end <= _MAX_TRANSITION_SECONDS:
            previous = slides.pop()
            if _is_build(previous, slide):
                complete = max(previous, slide, key=lambda each: len(each.heading + each.text))
                slide = replace(complete, start=previous.start, end=slide.end)
            else:
                slides.append(replace(previous, end=slide.start))
        slides.append(slide)
    return slides


def _is_build(previous: Slide, slide: Slide) -> bool:
    """Return whether `slide` has the heading and the text of `previous`, and possibly more text."""
    return (
        is_same_heading(previous.heading, slide.heading)
        and compute_containment(previous.text, slide.text) >= _MIN_BUILD_CONTAINMENT
    )


def _load_engine() -> OcrEngine:
    from chaptering.engines.ocr.paddle_ocr import load_ocr_engine

    return load_ocr_engine()
