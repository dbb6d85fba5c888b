"""The stage that selects the frames to caption."""

from itertools import pairwise
from typing import Any

from chaptering.core.options import Options
from chaptering.core.recording import Recording
from chaptering.stages.base import ProgressCallback, Stage, dump_output_affecting_fields
from chaptering.stages.dependencies import lacks_captions, uses_selector
from chaptering.stages.writers import create_writer
from chaptering.stages.writers.llm import list_llm_models

_MIN_INTERVAL_SECONDS = 1.0  # It is also the earliest time, since the frame at 0 is often black.


class SelectStage(Stage):
    name = "select"
    deployment = "chaptering"
    output_fields = ("frame_times",)

    @property
    def engine(self) -> str:
        return self.settings.selector.engine if uses_selector(self.settings) else super().engine

    @property
    def model(self) -> str | None:
        return self.settings.selector.model

    @property
    def gpu_gigabytes(self) -> float:
        return create_writer(self.settings.selector, self.settings).gpu_gigabytes * uses_selector(
            self.settings
        )

    def list_unpinned_models(self) -> list[str]:
        return list_llm_models(self.settings.selector) if uses_selector(self.settings) else []

    def should_run(self, recording: Recording) -> bool:
        return recording.frame_times is None and lacks_captions(self.settings, recording)

    def get_fingerprint_inputs(self, options: Options) -> dict[str, Any]:
        selector = create_writer(self.settings.selector, self.settings)
        return {"frames": dump_output_affecting_fields(self.settings.frames)} | (
            {"selector": selector.get_fingerprint_inputs()} if uses_selector(self.settings) else {}
        )

    def process(self, recording: Recording, on_progress: ProgressCallback) -> None:
        assert recording.duration
        times = self._list_candidate_times(recording, recording.duration, on_progress)
        recording.frame_times = limit_frame_times(times, recording.duration, self.settings.frames.limit)

    def _list_candidate_times(
        self, recording: Recording, duration: float, on_progress: ProgressCallback
    ) -> list[float]:
        frame_settings = self.settings.frames
        if frame_settings.strategy == "evenly":
            return [duration * (index + 0.5) / frame_settings.count for index in range(frame_settings.count)]
        if frame_settings.strategy == "every" or (uses_selector(self.settings) and not recording.has_speech):
            interval_seconds = max(frame_settings.seconds, _MIN_INTERVAL_SECONDS)
            return [
                index * interval_seconds
                for index in range(int(duration / interval_seconds) + 1)
                if index * interval_seconds < duration
            ]
        if uses_selector(self.settings):
            starts = create_writer(self.settings.selector, self.settings).predict_starts(
                recording, on_progress
            )
        else:
            from chaptering.media.shots import find_cuts

            assert recording.media
            starts = [0.0, *find_cuts(recording.media)]
        if frame_settings.strategy == "around-starts":
            return [start + offset for start in starts for offset in (-1, 1)]
        if frame_settings.strategy.endswith("midpoints"):
            return [(start + end) / 2 for start, end in pairwise([*starts, duration])]
        return starts


def limit_frame_times(candidates: list[float], duration: float, limit: int) -> list[float]:
    """Return at most `limit` of `candidates`, uniformly subsampled, within `duration` and 1 s apart."""
    first_time = min(_MIN_INTERVAL_SECONDS, duration / 2)
    times: list[float] = []
    for time in sorted(max(time, first_time) for time in candidates if time < duration):
        if not times or time - times[-1] >= _MIN_INTERVAL_SECONDS:
            times.append(time)
    if len(times) <= limit:
        return times
    return [times[round(index * (len(times) - 1) / max(limit - 1, 1))] for index in range(limit)]
