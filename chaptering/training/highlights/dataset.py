"""Reads datasets in the h5 layout of SumMe and TVSum, and builds their folds."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import h5py
import numpy as np

from chaptering import storage
from chaptering.core.errors import InputError

_FIELDS = ("features", "gtscore", "user_summary", "change_points", "n_frames", "picks")


@dataclass(frozen=True, eq=False)
class Video:
    """An annotated video. A step is a frame that has features: every 15th in the standard files."""

    name: str
    features: np.ndarray  # Shape (step_count, feature_size).
    scores: np.ndarray  # The reference importance, with shape (step_count,).
    sampled_frame_indices: np.ndarray  # Shape (step_count,).
    cuts: np.ndarray  # The frame at which each shot starts, then the number of frames.
    summaries: np.ndarray  # Boolean, with shape (annotator_count, frame_count).
    ratings: np.ndarray  # Shape (annotator_count, step_count).

    @property
    def frame_count(self) -> int:
        return int(self.cuts[-1])

    @cached_property
    def shots(self) -> np.ndarray:
        """The start step of each shot that contains a step."""
        starts = np.unique(np.searchsorted(self.sampled_frame_indices, self.cuts[:-1]))
        return starts[starts < len(self.sampled_frame_indices)]

    def expand_to_frames(self, scores: np.ndarray) -> np.ndarray:
        """Expand `scores` from shape (step_count,) to (frame_count,)."""
        return np.repeat(scores, np.diff(self.sampled_frame_indices, append=self.frame_count))


@dataclass(frozen=True)
class Fold:
    train: list[Video]
    test: list[Video]


def read_videos(location: str) -> list[Video]:
    with storage.open_read(location) as file:
        try:
            with h5py.File(file) as groups:
                videos = [
                    _parse_video(location, name, groups[name])
                    for name in sorted(groups, key=_get_natural_sort_key)
                ]
        except OSError:
            raise InputError(location, "not an h5 file, or a corrupt one") from None
    if len(widths := {video.features.shape[1] for video in videos}) != 1:
        raise InputError(
            location, f"the feature sizes differ: {sorted(widths)}" if videos else "has no videos"
        )
    return videos


def read_folds(location: str, videos: Collection[Video]) -> list[Fold]:
    """Read folds of `videos` from a JSON list of objects with `train_keys` and `test_keys`."""
    videos_by_name = {video.name: video for video in videos}
    try:
        keys = [
            (list(fold["train_keys"]), list(fold["test_keys"]))
            for fold in json.loads(storage.read_text(location))
        ]
        unknown_keys = [key for train, test in keys for key in train + test if key not in videos_by_name]
    except ValueError as error:
        raise InputError(location, f"not valid JSON: {error}") from None
    except (TypeError, KeyError):
        raise InputError(location, "expected a JSON list of train_keys and test_keys") from None
    if unknown_keys:
        raise InputError(location, f"the dataset has no video named {unknown_keys[0]!r}")
    if not keys or not all(train and test and set(train).isdisjoint(test) for train, test in keys):
        raise InputError(location, "each fold needs training videos and test videos, with none in both")
    return [
        Fold([videos_by_name[key] for key in train], [videos_by_name[key] for key in test])
        for train, test in keys
    ]


def build_round_robin_folds(videos: list[Video], fold_count: int = 5) -> list[Fold]:
    test_sets = [videos[offset::fold_count] for offset in range(min(fold_count, len(videos)))]
    return [Fold([video for video in videos if video not in test], test) for test in test_sets]


def build_validation_folds(folds: list[Fold], held_out_count: int = 2) -> list[Fold]:
    """Build folds for model selection, without the test videos of the last `held_out_count` folds."""
    return build_round_robin_folds(
        [video for video in folds[-1].train if all(video in fold.train for fold in folds[-held_out_count:])]
    )


def _get_natural_sort_key(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(9), name)


def _parse_video(location: str, name: str, group: h5py.Group) -> Video:
    if missing_fields := [
        field for field in _FIELDS if not isinstance(group, h5py.Group) or field not in group
    ]:
        raise InputError(location, f"{name} has no {', '.join(missing_fields)}")
    features, scores, summaries, shots, frame_count, sampled_frame_indices = (
        np.asarray(group[field]) for field in _FIELDS
    )
    try:
        sampled_frame_indices, cuts = (
            sampled_frame_indices.astype(int),
            np.append(shots[:, 0], frame_count).astype(int),
        )
        video = Video(
            name,
            features.astype(np.float32),
            scores.astype(np.float32).reshape(len(sampled_frame_indices)),
            sampled_frame_indices,
            cuts,
            summaries.reshape(-1, cuts[-1]) > 0,
            np.asarray(group.get("user_scores", summaries))[:, sampled_frame_indices],
        )
        is_ordered = all(
            indices[0] == 0 and (np.diff(indices) > 0).all() for indices in (cuts, sampled_frame_indices)
        )
        if is_ordered and features.ndim == 2 and len(features) == len(sampled_frame_indices):
            if np.isfinite(video.features).all() and np.isfinite(video.scores).all():
                return video
            raise InputError(location, f"{name} has features or scores that are not finite")
    except (ValueError, IndexError):
        pass
    raise InputError(location, f"the steps, frames and shots of {name} are inconsistent")
