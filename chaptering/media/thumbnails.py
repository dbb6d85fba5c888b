"""Thumbnail selection: the earliest frame of each chapter that is neither blank nor blurred."""

import io
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice

import numpy as np
from PIL.Image import Image

from chaptering import storage
from chaptering.core.recording import Chapter
from chaptering.media.frames import read_frames

_CANDIDATE_FRACTIONS = (0.05, 0.15, 0.3, 0.5, 0.8)  # A chapter often begins with a transition.
_MIN_CONTRAST = 24  # In gray levels. An image with less is blank.
_MIN_SHARPNESS_RATIO = 0.6  # Relative to the sharpest candidate.


def select_thumbnails(
    location: str, chapters: Sequence[Chapter], max_side: int = 640
) -> Iterator[tuple[float, Image]]:
    """Yield the time in seconds and the image of each chapter's thumbnail, at most `max_side` pixels."""
    times = [
        chapter.start + fraction * (chapter.end - chapter.start)
        for chapter in chapters
        for fraction in _CANDIDATE_FRACTIONS
    ]
    with closing(read_frames(location, times, max_side)) as frames:
        for _ in chapters:
            candidates = list(islice(frames, len(_CANDIDATE_FRACTIONS)))
            scores = np.array([_measure_sharpness(image) for _, image in candidates])
            yield candidates[np.argmax(scores >= _MIN_SHARPNESS_RATIO * scores.max())]


def write_thumbnails(location: str, chapters: Sequence[Chapter], output_directory: str) -> list[str]:
    """Write `001.jpg`, `002.jpg` and so on into `output_directory`, and return their locations."""
    locations = []
    for number, (_, image) in enumerate(select_thumbnails(location, chapters), 1):
        locations.append(storage.join(output_directory, f"{number:03}.jpg"))
        storage.write_output(locations[-1], encode_jpeg(image))
    return locations


def encode_jpeg(image: Image) -> bytes:
    content = io.BytesIO()
    image.save(content, "JPEG", quality=85)
    return content.getvalue()


def _measure_sharpness(image: Image) -> float:
    """Return the 99.8th percentile of the gradient magnitude of `image`, or 0 if it is blank."""
    luma = np.asarray(image.convert("L"), np.float32)
    dark, bright = np.percentile(luma, (0.2, 99.8))
    if bright - dark < _MIN_CONTRAST or min(luma.shape) < 2:
        return 0.0
    return float(np.percentile(np.hypot(*np.gradient(luma)), 99.8))
