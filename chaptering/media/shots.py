"""Cuts between shots or slides, found by PySceneDetect on small copies of the frames."""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np
from av.video.reformatter import VideoReformatter
from scenedetect import FrameTimecode
from scenedetect.detectors import AdaptiveDetector

from chaptering.media.container import open_media
from chaptering.media.frames import FrameReader

_IMAGE_SIZE = (128, 72)
_MIN_SHOT_SECONDS = 0.5
# The adaptive detector compares a change with those around it, so motion is no cut. That allows a threshold
# far below its default of 15, low enough for a slide on which only the text changes. That threshold uses
# luma alone, since every keyframe shifts the hue of grey pixels.
_STATIC_THRESHOLD = 2.0
_MOTION_THRESHOLD = 15.0


def find_cuts(
    location: str,
    start: float = 0.0,
    end: float | None = None,
    on_frame: Callable[[float, np.ndarray], None] | None = None,
) -> list[float]:
    """Return the times in seconds at which a shot begins, decoding all frames from `start` to `end`.

    `on_frame` is called once per frame, with its time and a BGR copy of shape (72, 128, 3).
    """
    # A cut is a large change of 3 times its neighbors', or a small change of 12 times its neighbors'.
    detectors = [
        AdaptiveDetector(3, min_scene_len=0, min_content_val=_MOTION_THRESHOLD),
        AdaptiveDetector(12, min_scene_len=0, min_content_val=_STATIC_THRESHOLD, luma_only=True),
    ]
    window_width = detectors[0].window_width
    times: deque[float] = deque(maxlen=window_width + 1)
    cuts: list[float] = []
    with open_media(location, sequential=end is None) as media:
        for frame_index, (time, image) in enumerate(
            _iter_images(FrameReader(media), start, end, window_width)
        ):
            if on_frame and (not times or time != times[-1]):
                on_frame(time, image)
            times.append(time)
            timecode = FrameTimecode(frame_index, fps=1.0)  # Only counts frames, as their rate may vary.
            detections = [detector.process_frame(timecode, image) for detector in detectors]
            if any(detections) and (not cuts or times[0] - cuts[-1] >= _MIN_SHOT_SECONDS):
                cuts.append(round(times[0], 6))
    return [cut for cut in cuts if cut > start and (end is None or cut < end)]


def _iter_images(
    reader: FrameReader, start: float, end: float | None, window_width: int
) -> Iterator[tuple[float, np.ndarray]]:
    """Yield (time, image), repeating the first and last to fill the detector's window of `window_width`."""
    scaler, previous = VideoReformatter(), None
    for time, frame in reader.iter_frames(start):
        if previous and end is not None and time >= end:
            break
        image = scaler.reformat(frame, *_IMAGE_SIZE, "bgr24", interpolation="AREA", threads=1).to_ndarray()
        yield from [(time, image)] * (1 if previous else window_width)
        previous = time, image
    yield from [previous] * window_width if previous else ()
