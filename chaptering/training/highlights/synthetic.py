"""Concatenates clips into synthetic videos: the appendix's DB, DU and IU sets, and random sequences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.random import Generator

from chaptering.training.highlights.dataset import Video

StressSetName = Literal["DB", "DU", "IU"]

# The clips per full video, their relative length, and whether they match its mean importance.
STRESS_SETS: dict[StressSetName, tuple[int, float, bool]] = {
    "DB": (2, 1, True),
    "DU": (2, 0.3, True),
    "IU": (3, 0.1, False),
}

_RANDOM_CLIP_COUNT = 5
_RANDOM_CLIP_STEP_RANGE = (20, 120)  # Ten seconds to a minute.


@dataclass(frozen=True)
class ConcatenatedVideo:
    video: Video
    starts: np.ndarray  # The step at which each clip starts.
    full_video_index: int | None = None  # The index of the clip that is a full video.

    def compute_clip_fractions(self, frame_weights: np.ndarray) -> np.ndarray:
        """Return each clip's fraction of the sum of `frame_weights`, which has shape (frame_count,)."""
        return np.add.reduceat(
            frame_weights.astype(int), self.video.sampled_frame_indices[self.starts]
        ) / max(frame_weights.sum(), 1)


def generate_stress_set(
    videos: Sequence[Video], name: StressSetName, rng: Generator
) -> Iterator[ConcatenatedVideo]:
    """Concatenate each of `videos` with clips of others, skipping it if too few are long enough."""
    clip_count, ratio, match_importance = STRESS_SETS[name]
    for full_video in videos:
        step_count = max(round(ratio * len(full_video.sampled_frame_indices)), 1)
        others = [
            video
            for video in videos
            if video is not full_video and len(video.sampled_frame_indices) >= step_count
        ]
        if len(others) < clip_count:
            continue
        clips = []
        for other in (others[index] for index in rng.choice(len(others), clip_count, replace=False)):
            window_means = np.convolve(other.scores, np.full(step_count, 1 / step_count), "valid")
            first_step = (
                np.abs(window_means - full_video.scores.mean()).argmin()
                if match_importance
                else rng.integers(len(window_means))
            )
            clips.append(_extract_clip(other, int(first_step), step_count))
        index = int(rng.integers(clip_count + 1))
        yield _concatenate_clips([*clips[:index], full_video, *clips[index:]], index)


def concatenate_random_clips(videos: Sequence[Video], rng: Generator) -> ConcatenatedVideo:
    """Concatenate clips of random lengths from distinct `videos`."""
    clips = []
    for video in (videos[index] for index in rng.permutation(len(videos))[:_RANDOM_CLIP_COUNT]):
        step_count = min(int(rng.integers(*_RANDOM_CLIP_STEP_RANGE)), len(video.sampled_frame_indices))
        clips.append(
            _extract_clip(
                video, int(rng.integers(len(video.sampled_frame_indices) - step_count + 1)), step_count
            )
        )
    return _concatenate_clips(clips)


def compute_boundary_recall(
    concatenated: ConcatenatedVideo, starts: np.ndarray, tolerance_steps: int = 2
) -> float:
    """Return the percentage of clip boundaries with one of `starts` within `tolerance_steps`."""
    return float(100 * (np.abs(concatenated.starts[1:, None] - starts).min(1) <= tolerance_steps).mean())


def _extract_clip(video: Video, first_step: int, step_count: int) -> Video:
    steps = slice(first_step, first_step + step_count)
    start, end = np.append(video.sampled_frame_indices, video.frame_count)[
        [first_step, first_step + step_count]
    ]
    return Video(
        video.name,
        video.features[steps],
        video.scores[steps],
        video.sampled_frame_indices[steps] - start,
        np.unique(video.cuts.clip(start, end)) - start,
        video.summaries[:, start:end],
        video.ratings[:, steps],
    )


def _concatenate_clips(clips: list[Video], full_video_index: int | None = None) -> ConcatenatedVideo:
    offsets = np.cumsum([0, *(clip.frame_count for clip in clips)])
    clip_offsets = list(zip(clips, offsets, strict=False))
    annotator_count = min(len(clip.summaries) for clip in clips)
    video = Video(
        "+".join(clip.name for clip in clips),
        np.concatenate([clip.features for clip in clips]),
        np.concatenate([clip.scores for clip in clips]),
        np.concatenate([clip.sampled_frame_indices + offset for clip, offset in clip_offsets]),
        np.unique(np.concatenate([clip.cuts + offset for clip, offset in clip_offsets])),
        np.hstack([clip.summaries[:annotator_count] for clip in clips]),
        np.hstack([clip.ratings[:annotator_count] for clip in clips]),
    )
    return ConcatenatedVideo(
        video, np.cumsum([0, *(len(clip.sampled_frame_indices) for clip in clips[:-1])]), full_video_index
    )
