"""Finds when each screen is displayed, with few decoded frames and one OCR pass per screen.

The video is read backward, so a slide is first seen complete, and its builds need no OCR. Keyframes are
sampled, and the frames between two samples are decoded only if the samples show different screens.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from chaptering.engines.ocr.base import OcrEngine
from chaptering.media.keyframes import KeyframeReader, TimedImage
from chaptering.models.slides.headings import TextLine
from chaptering.models.slides.screens import Screen, find_text_rows, is_stable, read_screen

_SAMPLE_INTERVAL_SECONDS = 5.0  # The minimum; the keyframe interval is added to it at worst.
_MAX_UNSCANNED_SECONDS = 20.0
_SCAN_STEP_SECONDS = 0.5
_MAX_SCAN_FRAMES = 120
_MAX_PROBE_COUNT = 16
_SECONDS_PER_PROBE = 8
_MAX_PROBE_OCR_COUNT = 3
_MAX_CACHED_SCREENS = 24
_INITIAL_OCR_BUDGET = 30
_SECONDS_PER_OCR = 15  # The sustained rate, which a scrolling screencast would exceed.
_EMPTY_OCR_COST = 0.2  # Detection alone, relative to a pass that also recognizes text.
MIN_SLIDE_FRACTION = 0.2  # Of a video's duration.


@dataclass
class ScreenSpan:
    start: float
    end: float
    lines: list[TextLine]


class ScreenTracker:
    """Tracks the screens of one video. `load_engine` is called only once a frame resembles a slide."""

    def __init__(self, reader: KeyframeReader, duration: float, load_engine: Callable[[], OcrEngine]) -> None:
        self._reader = reader
        self._duration = duration
        self._load_engine = load_engine
        self._cached_screens: deque[Screen] = deque(maxlen=_MAX_CACHED_SCREENS)
        self._ocr_count = 0.0
        self._current_screen: Screen | None = None
        self._spans: list[ScreenSpan] = []  # In reverse order.

    def probe_for_slides(self) -> bool:
        """Return whether uniformly spaced keyframes show enough text, and not always the same text."""
        count = int(np.clip(self._duration / _SECONDS_PER_PROBE, 3, _MAX_PROBE_COUNT))
        times = (self._duration * (index + 0.5) / count for index in range(count))
        keyframes = dict(filter(None, map(self._reader.read_keyframe, times)))
        images = [image for image in reversed(keyframes.values()) if find_text_rows(image)]
        if len(images) < MIN_SLIDE_FRACTION * len(keyframes):
            return False
        for image in images[:: max(1, len(images) // _MAX_PROBE_OCR_COUNT)][:_MAX_PROBE_OCR_COUNT]:
            if (screen := self._read_screen(image)).lines:
                is_undersampled = len(keyframes) <= count / 2
                return is_undersampled or not all(map(screen.contains_frame, images))
        return False

    def track_screens(self, on_progress: Callable[[float], None]) -> list[ScreenSpan]:
        """Return the spans in which text is displayed, in time order."""
        end, target_time, is_last = self._duration, self._duration - _SCAN_STEP_SECONDS, True
        while end > 0:
            on_progress(1 - end / self._duration)
            keyframe = self._reader.read_keyframe(max(target_time, 0))
            if not keyframe or keyframe[0] >= end:
                break
            start, image = keyframe
            if self._is_current(image) and end - start <= _MAX_UNSCANNED_SECONDS and not is_last:
                self._extend_span(start)
            else:
                self._scan_span(keyframe, end)
            end, target_time, is_last = start, start - _SAMPLE_INTERVAL_SECONDS, False
        return self._spans[::-1]

    def _is_current(self, image: np.ndarray) -> bool:
        if self._current_screen:
            return self._current_screen.contains_frame(image)
        return not self._has_ocr_budget() or not find_text_rows(image) or not self._read_screen(image).lines

    def _scan_span(self, keyframe: TimedImage, end: float) -> None:
        """Assign a screen to each frame from `keyframe` up to `end` seconds."""
        start, frames = keyframe[0], [keyframe]
        step_seconds = max(_SCAN_STEP_SECONDS, (end - start) / _MAX_SCAN_FRAMES)
        for time, image in self._reader.iter_span(start, end, step_seconds):
            if self._current_screen and end - time <= _MAX_UNSCANNED_SECONDS and self._is_current(image):
                self._extend_span(time)
                end = time
                break
            frames.append((time, image))
        for index, (time, image) in reversed(list(enumerate(frames))):
            if not (self._current_screen and self._is_current(image)):
                # A keyframe with no predecessor here is compared at the end of the next scan.
                is_readable = index > 0 and is_stable(image, frames[index - 1][1]) and self._has_ocr_budget()
                screen = self._read_screen(image) if is_readable else None
                self._current_screen = screen if screen and screen.lines else None
                if self._current_screen:
                    self._spans.append(ScreenSpan(time, end, self._current_screen.lines))
            self._extend_span(time)
            end = time

    def _extend_span(self, start: float) -> None:
        if self._current_screen:
            self._spans[-1].start = start

    def _has_ocr_budget(self) -> bool:
        return self._ocr_count < _INITIAL_OCR_BUDGET + self._duration / _SECONDS_PER_OCR

    def _read_screen(self, image: np.ndarray) -> Screen:
        """Return a cached screen that shows the same text as `image`, or else run OCR."""
        for screen in self._cached_screens:
            if screen.contains_frame(image) and Screen(image, screen.lines).contains_frame(screen.image):
                return screen
        screen = read_screen(image, self._load_engine())
        self._ocr_count += 1 if screen.lines else _EMPTY_OCR_COST
        if screen.lines:
            self._cached_screens.appendleft(screen)
        return screen
