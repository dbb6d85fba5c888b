"""Samples a recording's speech at evenly spaced positions, and finds the audio track that has it."""

import math
from dataclasses import replace
from functools import cached_property

from chaptering.core.recording import Recording
from chaptering.engines.asr.vad import SpeechChunk, iter_speech_chunks
from chaptering.media.audio import list_audio_tracks, read_audio_windows

_WINDOW_SECONDS = 9.5  # Three windows fit the speech model's 30 s input.
_MAX_WINDOWS = 24
# Voice-activity detection fires briefly on music, so "no speech" is relative to the track with the most.
_MIN_RELATIVE_SPEECH = 0.05
_MIN_SPEECH_SECONDS = 2.0


class SpeechSampler:
    """Decodes the windows of each audio track of `recording` on first use, and at most once."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._windows_by_track: dict[int, list[SpeechChunk]] = {}

    @cached_property
    def tracks(self) -> list[int]:
        """The requested track, or else all tracks with the default first."""
        assert self._recording.media
        requested_track = self._recording.options.audio_track
        return list_audio_tracks(self._recording.media) if requested_track is None else [requested_track]

    @cached_property
    def ranked_tracks(self) -> list[int]:
        """These are `tracks`, with the one that has the most speech first if the default has none."""
        default_track = self.tracks[0]
        if (
            len(self.tracks) == 1
            or self._measure_speech_seconds(default_track) > self._max_negligible_seconds
        ):
            return self.tracks
        best_track = max(self.tracks, key=self._measure_speech_seconds)
        best_seconds = self._measure_speech_seconds(best_track)
        if best_seconds < max(
            _MIN_SPEECH_SECONDS, self._measure_speech_seconds(default_track) / _MIN_RELATIVE_SPEECH
        ):
            return self.tracks
        return [best_track, *(track for track in self.tracks if track != best_track)]

    @property
    def _max_negligible_seconds(self) -> float:
        return _MIN_RELATIVE_SPEECH * _WINDOW_SECONDS * len(self._window_starts)

    @cached_property
    def _window_starts(self) -> list[float]:
        duration = self._recording.duration
        assert duration
        window_count = min(_MAX_WINDOWS, math.ceil(duration / _WINDOW_SECONDS))
        stride = max(duration / window_count, _WINDOW_SECONDS)
        return [index * stride + (stride - _WINDOW_SECONDS) / 2 for index in range(window_count)]

    def sample_speech(self) -> list[SpeechChunk]:
        """Return the speech in each window of the best track, omitting windows without speech."""
        return self._sample_track(self.ranked_tracks[0]) if self._recording.has_audio else []

    def _measure_speech_seconds(self, track: int) -> float:
        return sum(window.spoken_seconds for window in self._sample_track(track))

    def _sample_track(self, track: int) -> list[SpeechChunk]:
        assert self._recording.media
        if track not in self._windows_by_track:
            windows = read_audio_windows(self._recording.media, track, self._window_starts, _WINDOW_SECONDS)
            self._windows_by_track[track] = [
                replace(chunk, times=chunk.times + start)
                for start, samples in windows
                for chunk in iter_speech_chunks([samples])
            ]
        return self._windows_by_track[track]
