"""Voice-activity detection with Silero: splits an audio stream into bounded speech chunks."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from typing import Any

import numpy as np

SAMPLES_PER_FRAME = 512  # Samples at 16 kHz that Silero scores at once.
FRAME_SECONDS = SAMPLES_PER_FRAME / 16_000
CHUNK_FRAMES = int(30 / FRAME_SECONDS)  # Whisper's input is 30 s long.

_CONTEXT_SAMPLES = 64
_FRAMES_PER_CALL = 512
_ONSET_THRESHOLD, _OFFSET_THRESHOLD = 0.5, 0.3
_MIN_SPEECH_FRAMES = 4  # Shorter activity is noise.
_PADDING_FRAMES = 12  # On each side of speech.


@dataclass(frozen=True)
class SpeechChunk:
    """Up to 30 s of speech, with long silences removed. Each array has a row per frame."""

    samples: np.ndarray
    times: np.ndarray  # Seconds from the start of the recording.
    speech_probabilities: np.ndarray

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, frames: slice) -> "SpeechChunk":
        return SpeechChunk(self.samples[frames], self.times[frames], self.speech_probabilities[frames])

    @classmethod
    def concatenate(cls, chunks: Iterable["SpeechChunk"]) -> "SpeechChunk":
        arrays = zip(
            *((chunk.samples, chunk.times, chunk.speech_probabilities) for chunk in chunks), strict=True
        )
        return cls(*map(np.concatenate, arrays))

    @property
    def voiced_times(self) -> np.ndarray:
        return self.times[self.speech_probabilities > _ONSET_THRESHOLD]

    @property
    def spoken_seconds(self) -> float:
        return float((self.speech_probabilities > _ONSET_THRESHOLD).sum() * FRAME_SECONDS)

    def get_recording_time(self, seconds: float) -> float:
        """Convert `seconds` from the start of the chunk to seconds from the start of the recording."""
        return round(float(self.times[min(int(seconds / FRAME_SECONDS), len(self) - 1)]), 2)

    def get_word_span(self, frames: slice) -> tuple[float, float]:
        """Return the start and end, in the recording's seconds, of the word aligned to `frames`.

        The frames include adjacent pauses, so the longest voiced span among them is used.
        """
        start_frame = min(frames.start, len(self) - 1)
        word = self[start_frame : max(frames.stop, start_frame + 1)]
        voiced = word.voiced_times if word.spoken_seconds else word.times[:1]
        spans = np.split(voiced, np.flatnonzero(np.diff(voiced) > _PADDING_FRAMES * FRAME_SECONDS) + 1)
        longest = max(spans, key=len)
        return round(float(longest[0]), 2), round(float(longest[-1]) + FRAME_SECONDS, 2)

    def find_split_frame(self, min_fraction: float, max_fraction: float) -> int:
        """Return the index of the best pause between `min_fraction` and `max_fraction` of the chunk."""
        silence_score = 1 - np.convolve(self.speech_probabilities, np.hanning(17) / 8, "same")
        silence_removed = np.diff(self.times, prepend=self.times[0]) - FRAME_SECONDS
        position_score = np.linspace(0, 1, len(self))  # Later splits give fewer chunks.
        score = silence_score + np.minimum(silence_removed, 3) / 10 + position_score
        start_frame = int(min_fraction * len(self))
        return start_frame + int(score[start_frame : int(max_fraction * len(self))].argmax())


def iter_speech_chunks(blocks: Iterable[np.ndarray]) -> Iterator[SpeechChunk]:
    """Pack the speech in 16 kHz mono `blocks` into chunks that end at pauses."""
    frames: list[tuple[np.ndarray, float, float]] = []
    for frame in _iter_speech_frames(blocks):
        frames.append(frame)
        if len(frames) == CHUNK_FRAMES:
            chunk = SpeechChunk(*map(np.array, zip(*frames, strict=True)))
            split_frame = chunk.find_split_frame(0.5, 1)
            yield chunk[:split_frame]
            del frames[:split_frame]
    if frames and (chunk := SpeechChunk(*map(np.array, zip(*frames, strict=True)))).spoken_seconds:
        yield chunk


def _iter_speech_frames(blocks: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, float, float]]:
    recent_frames: deque[tuple[np.ndarray, float, float]] = deque(maxlen=_PADDING_FRAMES + _MIN_SPEECH_FRAMES)
    run_length = remaining_padding = 0
    for index, (samples, speech_probability) in enumerate(_iter_scored_frames(blocks)):
        recent_frames.append((samples, index * FRAME_SECONDS, speech_probability))
        threshold = _OFFSET_THRESHOLD if run_length or remaining_padding else _ONSET_THRESHOLD
        run_length = run_length + 1 if speech_probability > threshold else 0
        if run_length >= _MIN_SPEECH_FRAMES or (run_length and remaining_padding):
            remaining_padding = _PADDING_FRAMES + 1
        if remaining_padding:
            remaining_padding -= 1
            yield from recent_frames
            recent_frames.clear()


def _iter_scored_frames(blocks: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, float]]:
    hidden = cell = np.zeros((1, 1, 128), np.float32)
    context = np.zeros((1, _CONTEXT_SAMPLES), np.float32)
    for frames in _iter_frame_batches(blocks):
        contexts = np.concatenate([context, frames[:-1, -_CONTEXT_SAMPLES:]])
        inputs = {"input": np.hstack([contexts, frames]), "h": hidden, "c": cell}
        probabilities, hidden, cell = _load_model().run(None, inputs)
        context = frames[-1:, -_CONTEXT_SAMPLES:]
        yield from zip(frames, probabilities.ravel().tolist(), strict=True)


def _iter_frame_batches(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    batch_samples = SAMPLES_PER_FRAME * _FRAMES_PER_CALL
    buffer = np.zeros(0, np.float32)
    for block in blocks:
        buffer = np.concatenate([buffer, block])
        while len(buffer) >= batch_samples:
            yield buffer[:batch_samples].reshape(-1, SAMPLES_PER_FRAME)
            buffer = buffer[batch_samples:]
    if len(buffer):
        yield np.pad(buffer, (0, -len(buffer) % SAMPLES_PER_FRAME)).reshape(-1, SAMPLES_PER_FRAME)


@cache
def _load_model() -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # Importing `silero_vad` would set torch to one thread for the whole process.
    path = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k_sequence.onnx")
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
