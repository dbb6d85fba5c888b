"""The stage loop: which stages a recording requires, and how one is attempted. Every runner uses it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from chaptering.core.recording import Recording
from chaptering.execution.retry import iter_attempts
from chaptering.stages.base import ProgressCallback, Stage
from chaptering.stages.highlight import HighlightStage
from chaptering.stages.load import LoadStage


def iter_required_stages(
    stages: Sequence[Stage], recording: Recording, reels_only: bool = False
) -> Iterator[Stage]:
    """Yield each of `stages` that `recording` requires, and stop once it has a `failure`.

    Each decision reads the earlier stages' output, so the caller must update `recording` in place.
    With `reels_only`, a recording that requests highlights gets chapters only if its reel uses them.
    """
    for stage in stages:
        if recording.failure:
            return
        if stage.should_run(recording) and not _is_output_unused(stage, stages[-1], recording, reels_only):
            yield stage


def _is_output_unused(stage: Stage, last_stage: Stage, recording: Recording, reels_only: bool) -> bool:
    highlight_options = recording.options.highlights
    if not (
        highlight_options and isinstance(last_stage, HighlightStage) and last_stage.should_run(recording)
    ):
        return False
    if not recording.has_video:  # The highlight stage will reject the recording.
        return not isinstance(stage, LoadStage | HighlightStage)
    return reels_only and not highlight_options.spread and not stage.is_required_for_highlights


def attempt_stage(stage: Stage, recording: Recording, on_progress: ProgressCallback) -> Recording:
    """Run `stage` on a copy of `recording` and return the copy, so that a failed attempt changes nothing."""
    copy = replace(recording, fallbacks=[*recording.fallbacks], seconds={**recording.seconds})
    return stage(copy, on_progress)


def update_recording(recording: Recording, result: Recording) -> None:
    """Set every field of `recording` to its value in `result`."""
    vars(recording).update(vars(result))


def run_stage(
    stage: Stage, recording: Recording, on_progress: ProgressCallback, retry_timeout_seconds: float = 0
) -> None:
    """Run `stage` and update `recording`, retrying a transient failure for `retry_timeout_seconds`."""
    for _ in iter_attempts(retry_timeout_seconds):
        result = attempt_stage(stage, recording, on_progress)
        if not (result.failure and result.failure.transient):
            break
    update_recording(recording, result)
