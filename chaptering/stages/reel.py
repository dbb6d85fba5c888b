"""Cuts the reel of a recording whose highlights have been selected."""

from collections.abc import Callable

from chaptering.core.recording import Recording
from chaptering.media.reel import cut_reel
from chaptering.stages.speech_sampling import SpeechSampler


def write_reel(recording: Recording, output: str, on_progress: Callable[[float], None] | None = None) -> None:
    """Write the highlights of `recording` to `output`, calling `on_progress` with the completed fraction.

    The audio is the requested track, or else the one with speech, which need not be the default.
    """
    assert recording.media and recording.highlights
    track = SpeechSampler(recording).ranked_tracks[0] if recording.has_audio else None
    cut_reel(recording.media, recording.highlights.segments, output, track, on_progress)
