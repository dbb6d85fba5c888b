"""Find the start times of a recording's chapters."""

from bisect import bisect_left
from collections.abc import Sequence

from chaptering.core.recording import Recording, Segment, get_uniform_starts
from chaptering.core.settings import RuntimeSettings
from chaptering.engines.registry import CONSTRUCTION_LOCK, cache_per_process
from chaptering.models.light import visual_boundaries
from chaptering.models.light.adapters import BOUNDARIES_FILE, resolve_weights
from chaptering.models.light.boundary_model import BoundaryModel

# How much speech a start may cross to reach a cut.
_MAX_SECONDS_EARLIER, _MAX_SECONDS_LATER = 3.0, 2.0


def find_starts(recording: Recording, runtime: RuntimeSettings, adapter: str | None = None) -> list[float]:
    """Return the chapter starts in seconds. The tagger runs on the CPU whatever the `runtime`."""
    assert recording.duration is not None
    if visual_boundaries.is_silent(recording):
        return visual_boundaries.find_caption_starts(recording, recording.duration)
    model = load_boundary_model(runtime, adapter)
    if transcript := model.encode(recording.transcript or (), recording.duration):
        starts = model.predict_starts(transcript, recording.options)
        windows = [_get_cut_window(start, recording.transcript or ()) for start in starts[1:]]
        return visual_boundaries.snap_to_cuts(recording, starts, windows)
    if starts := visual_boundaries.find_shot_starts(recording, recording.duration):
        recording.fallbacks.append("starts at cuts: nothing was said or described")
        return starts
    recording.fallbacks.append("equal parts: nothing was said or seen")
    return get_uniform_starts(recording.duration, recording.options.chapters)


def _get_cut_window(start: float, sentences: Sequence[Segment]) -> tuple[float, float]:
    """Return the interval in which to search for a cut: near `start`, or in the silence before it."""
    index = bisect_left(sentences, start, key=lambda sentence: sentence.start)
    silence_start = (sentences[index - 1].end or start) if index else start
    return min(start - _MAX_SECONDS_EARLIER, silence_start), start + _MAX_SECONDS_LATER


@cache_per_process
def load_boundary_model(runtime: RuntimeSettings, adapter: str | None) -> BoundaryModel:
    path = resolve_weights(BOUNDARIES_FILE, adapter)
    with CONSTRUCTION_LOCK:
        return BoundaryModel.load(path)
