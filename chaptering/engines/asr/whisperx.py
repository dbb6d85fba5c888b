"""WhisperX beam search and forced alignment on speech chunks. Only this module uses its internals."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from chaptering.core.errors import SetupError, UsageError, format_error
from chaptering.core.recording import Segment
from chaptering.core.settings import RuntimeSettings, SpeechSettings
from chaptering.engines.asr.base import TranscriptionRequest, TranscriptionResult
from chaptering.engines.asr.vad import FRAME_SECONDS, SpeechChunk
from chaptering.engines.batching import Batcher
from chaptering.engines.loading import resolve_device
from chaptering.engines.model_files import resolve_model_directory, translate_load_errors
from chaptering.engines.registry import CONSTRUCTION_LOCK, INFERENCE_LOCKS, cache_per_process

os.environ.setdefault("PYANNOTE_METRICS_ENABLED", "0")

import torch
import torchaudio
from faster_whisper.tokenizer import Tokenizer
from whisperx import alignment, asr, audio
from whisperx.log_utils import get_logger
from whisperx.vads import Vad

_COMPUTE_TYPES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}
_DEFAULT_ALIGNERS = alignment.DEFAULT_ALIGN_MODELS_HF | alignment.DEFAULT_ALIGN_MODELS_TORCH


class _Decoding(NamedTuple):
    chunk: SpeechChunk
    text: str
    language: str
    language_probability: float


def load_engine(speech: SpeechSettings, runtime: RuntimeSettings) -> "WhisperX":
    # WhisperX logs and prints to standard output, where results go.
    get_logger("whisperx").handlers.clear()
    asr.print = alignment.print = lambda *_: None
    return WhisperX(speech, runtime)


class WhisperX:
    def __init__(self, speech: SpeechSettings, runtime: RuntimeSettings) -> None:
        self._device_type = "cuda" if resolve_device(runtime).type == "cuda" else "cpu"
        self._aligner_name = speech.aligner
        default_compute_type = "float16" if self._device_type == "cuda" else "int8"
        try:
            pipeline = asr.load_model(
                speech.model.removeprefix("openai/whisper-"),
                self._device_type,
                compute_type=_COMPUTE_TYPES.get(runtime.precision, default_compute_type),
                vad_model=Vad(0.5),  # Never run: the chunks are speech already.
                threads=torch.get_num_threads(),
            )
        except Exception as error:
            raise SetupError(f"WhisperX cannot load {speech.model}: {format_error(error)}") from error
        self._model, self._options = pipeline.model, pipeline.options
        self._batcher = Batcher(
            self._decode_batch,
            speech.batch_size,
            lambda request: request.glossary,
            device_type=self._device_type,
        )

    def map(self, requests: Iterable[TranscriptionRequest]) -> Iterator[TranscriptionResult]:
        """Yield results in order. Alignment runs on the caller's thread, because it may download a model."""
        for chunk, text, language, probability in self._batcher.map(requests):
            yield TranscriptionResult(self._align_text(chunk, text, language), language, probability)

    def _decode_batch(self, requests: list[TranscriptionRequest]) -> list[_Decoding]:
        languages = [self._detect_language(request) for request in requests]
        options = replace(self._options, hotwords=", ".join(requests[0].glossary) or None)
        results: list[_Decoding] = []
        for language, group in groupby(zip(requests, languages, strict=True), lambda pair: pair[1][0]):
            chunks, probabilities = zip(
                *((request.chunk, probability) for request, (_, probability) in group), strict=True
            )
            tokenizer = Tokenizer(
                self._model.hf_tokenizer, self._model.model.is_multilingual, "transcribe", language
            )
            features = torch.stack([self._compute_features(chunk) for chunk in chunks]).numpy()
            texts = self._model.generate_segment_batched(features, tokenizer, options)["text"]
            for chunk, text, probability in zip(chunks, texts, probabilities, strict=True):
                results.append(_Decoding(chunk, text, language, probability))
        return results

    def _detect_language(self, request: TranscriptionRequest) -> tuple[str, float]:
        if request.language and request.language not in self._model.supported_languages:
            raise UsageError(f"language={request.language!r} is not supported by the WhisperX model")
        if request.language or not self._model.model.is_multilingual:
            return request.language or "en", 1.0
        [[(token, probability), *_]] = self._model.model.detect_language(
            self._model.encode(self._compute_features(request.chunk).numpy())
        )
        return token.strip("<|>"), probability

    def _compute_features(self, chunk: SpeechChunk) -> torch.Tensor:
        mel_bin_count = self._model.feat_kwargs.get("feature_size", 80)
        return audio.log_mel_spectrogram(
            chunk.samples.ravel(), mel_bin_count, audio.N_SAMPLES - chunk.samples.size
        )

    def _align_text(self, chunk: SpeechChunk, text: str, language: str) -> list[Segment]:
        """Return aligned sentences, or one segment for the chunk if `language` has no alignment model."""
        if not text.strip():
            return []
        segments: list[Any] = [{"start": 0.0, "end": len(chunk) * FRAME_SECONDS, "text": text}]
        if aligner_name := self._aligner_name or _DEFAULT_ALIGNERS.get(language):
            aligner = _load_aligner(aligner_name, language, self._device_type)
            with INFERENCE_LOCKS[self._device_type]:
                aligned = alignment.align(segments, *aligner, chunk.samples.ravel(), self._device_type)
            segments = aligned["segments"] or segments
        return [
            Segment(
                chunk.get_recording_time(segment["start"]),
                chunk.get_recording_time(segment["end"]),
                segment["text"],
            )
            for segment in segments
        ]


@cache_per_process
def _load_aligner(name: str, language: str, device_type: str) -> Any:
    """Load `name`, a torchaudio bundle or a transformers model. It is downloaded outside the shared locks."""
    with translate_load_errors(name):
        if name in torchaudio.pipelines.__all__:
            getattr(torchaudio.pipelines, name).get_model()  # No public function only downloads a bundle.
        else:
            name = str(resolve_model_directory(name))
        with CONSTRUCTION_LOCK:
            return alignment.load_align_model(language, device_type, name)
