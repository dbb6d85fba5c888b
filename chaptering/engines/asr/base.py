"""The interface of ASR engines."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from chaptering.core.recording import Segment
from chaptering.core.settings import RuntimeSettings, SpeechSettings
from chaptering.engines.asr.vad import SpeechChunk
from chaptering.engines.registry import cache_per_process, import_with_lock


@dataclass(frozen=True)
class TranscriptionRequest:
    chunk: SpeechChunk
    language: str | None = None  # Detected if None.
    glossary: tuple[str, ...] = ()
    encoding: Any = None  # Encoder states, if the engine computes them before batching.


@dataclass(frozen=True)
class TranscriptionResult:
    words: list[Segment]  # Times are seconds from the start of the recording.
    language: str
    language_probability: float


class SpeechEngine(Protocol):
    def map(self, requests: Iterable[TranscriptionRequest]) -> Iterator[TranscriptionResult]: ...


@cache_per_process
def load_speech_engine(speech: SpeechSettings, runtime: RuntimeSettings) -> SpeechEngine:
    """Load the engine that `speech.engine` names, from the module of that name."""
    module_name = "whisperx" if speech.engine == "whisperx" else "whisper"
    return import_with_lock(f"chaptering.engines.asr.{module_name}").load_engine(speech, runtime)
