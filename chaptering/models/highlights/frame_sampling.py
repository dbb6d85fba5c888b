"""Samples a video's frames as thumbnails, and clusters them to select the frames to caption."""

import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from chaptering.media.shots import find_cuts

_STEP_SECONDS = 0.5  # As in the training videos.
_MAX_STEPS = 7200  # Past one hour the step length grows instead, which bounds memory.
_DOWNSCALE_FACTOR = 4  # Reduces the shot detector's frames to 32 by 18 pixels.
_MAX_CLUSTER_RMS_ERROR = 3.0  # In gray levels. Compression artifacts stay below it.
_MOTION_THRESHOLD = 0.5  # The mean absolute difference in gray levels.


@dataclass(frozen=True)
class FrameSamples:
    step_seconds: float
    frames: np.ndarray  # Shape (step_count, pixel_count).
    cuts: list[float]

    def detect_motion(self) -> np.ndarray:
        """Return whether each step has motion, with shape (step_count,). A single cut is not motion."""
        changed = np.abs(np.diff(self.frames.astype(np.int16), axis=0)).mean(1) > _MOTION_THRESHOLD
        return np.append(changed, False) & np.append(False, changed)


def sample_frames(location: str, duration: float, on_progress: Callable[[float], None]) -> FrameSamples:
    """Decode the video at `location` once, for its cut times and the frame in the middle of each step."""
    step_count = min(math.ceil(duration / _STEP_SECONDS), _MAX_STEPS)
    step_seconds = duration / step_count
    rows: list[np.ndarray] = []
    current_frame: np.ndarray | None = None

    def sample_until(time: float, frame: np.ndarray) -> None:
        while len(rows) < step_count and (len(rows) + 0.5) * step_seconds < time:
            rows.append(np.asarray(Image.fromarray(frame).reduce(_DOWNSCALE_FACTOR)).ravel())
            on_progress(len(rows) / step_count)

    def handle_frame(time: float, frame: np.ndarray) -> None:
        nonlocal current_frame
        sample_until(time, frame if current_frame is None else current_frame)
        current_frame = frame

    cuts = find_cuts(location, on_frame=handle_frame)
    assert current_frame is not None
    sample_until(math.inf, current_frame)
    return FrameSamples(step_seconds, np.stack(rows), [cut for cut in cuts if cut < duration])


def select_representative_frames(frames: np.ndarray, max_clusters: int) -> np.ndarray:
    """Cluster `frames`, of shape (frame_count, pixel_count), into at most `max_clusters` clusters.

    Returns the index of each frame's cluster representative, with shape (frame_count,). The cluster with
    the largest squared error is bisected until all are homogeneous. A cluster need not be contiguous, so a
    recurring view is captioned once.
    """
    representatives = np.zeros(len(frames), int)
    splittable_clusters: list[tuple[float, int, np.ndarray]] = []

    def add_cluster(cluster: np.ndarray) -> None:
        # The frame nearest to the mean may be a fade or a blur, so use the middle of the longest run.
        longest_run = max(np.split(cluster, np.flatnonzero(np.diff(cluster) > 1) + 1), key=len)
        representatives[cluster] = longest_run[len(longest_run) // 2]
        centered = _center_rows(frames[cluster])
        errors = np.vecdot(centered, centered) / centered.shape[1]
        if errors.max() > _MAX_CLUSTER_RMS_ERROR**2:
            heapq.heappush(splittable_clusters, (-errors.sum(), cluster[0], cluster))

    add_cluster(np.arange(len(frames)))
    for _ in range(max_clusters - 1):
        if splittable_clusters:
            cluster = heapq.heappop(splittable_clusters)[2]
            mask = _bisect_rows(frames[cluster])
            add_cluster(cluster[mask])
            add_cluster(cluster[~mask])
    return representatives


def _bisect_rows(rows: np.ndarray) -> np.ndarray:
    """Return a mask of the `rows` with a positive first principal component, found by power iteration."""
    centered = _center_rows(rows)
    projections = centered @ centered[np.vecdot(centered, centered).argmax()]
    for _ in range(3):
        projections = centered @ (projections / np.linalg.norm(projections) @ centered)
    return projections > 0


def _center_rows(rows: np.ndarray) -> np.ndarray:
    return np.subtract(rows, rows.mean(0), dtype=np.float32)
