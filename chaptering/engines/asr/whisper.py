"""Whisper on speech chunks, with word timestamps from its cross-attention."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor
from transformers.activations import GELUActivation

from chaptering.core.errors import UsageError
from chaptering.core.recording import Segment
from chaptering.core.settings import RuntimeSettings, SpeechSettings
from chaptering.engines.asr.base import TranscriptionRequest, TranscriptionResult
from chaptering.engines.asr.vad import FRAME_SECONDS
from chaptering.engines.asr.whisper_decoder import STEP_LAYERS, WhisperDecoder
from chaptering.engines.batching import Batcher
from chaptering.engines.kernels.attention import enable_blocked_attention
from chaptering.engines.kernels.cpu_parallel import map_parallel, split_batch
from chaptering.engines.kernels.greedy_decoding import decode_greedily
from chaptering.engines.kernels.quantization import quantize_model, supports_packed_linear
from chaptering.engines.loading import load_from_hub, load_pretrained_model, resolve_device
from chaptering.engines.torch_internals import apply_gelu_in_place

_MAX_NEW_TOKENS = 224
_MAX_GLOSSARY_TOKENS = 200
_MAX_TOKENS_PER_SECOND = 16  # Twice the fastest speech; more indicates a repetition loop.
_COMPRESSION_RATIO_THRESHOLD = 2.4
_NO_SPEECH_THRESHOLD, _LOG_PROB_THRESHOLD = 0.6, -1.0  # Whisper's own thresholds for silence.
_MAX_UNTRANSCRIBED_SECONDS = 3.0
_CJK_PUNCTUATION = tuple("。！？，、；")


@dataclass(frozen=True)
class _Word:
    text: str
    frames: slice  # Indices into the chunk.
    token_count: int


@dataclass(frozen=True)
class _Hypothesis:
    """The decoding of one chunk. Its last word is empty, and spans the audio after the text."""

    words: list[_Word]
    language: str
    language_probability: float
    is_repetitive: bool


def load_engine(
    speech: SpeechSettings, runtime: RuntimeSettings
) -> Batcher[TranscriptionRequest, TranscriptionResult]:
    whisper = Whisper(speech.model, runtime)
    return Batcher(
        whisper.transcribe_batch,
        speech.batch_size,
        lambda request: request.glossary,
        whisper.encode_batch,
        device_type=resolve_device(runtime).type,
    )


class Whisper:
    def __init__(self, name: str, runtime: RuntimeSettings) -> None:
        self._name = name
        self._model = load_pretrained_model(WhisperForConditionalGeneration, name, runtime)
        quantize_model(self._model, runtime, int8=["encoder.layers"], half=STEP_LAYERS)
        enable_blocked_attention(self._model, runtime)
        self._packs_encoder_states = supports_packed_linear(runtime)
        _avoid_tensor_copies(self._model.model.encoder.layers)
        processor = load_from_hub(WhisperProcessor.from_pretrained, name)
        self._feature_extractor, self._tokenizer = processor.feature_extractor, processor.tokenizer
        self._config = self._model.generation_config
        language_ids = getattr(self._config, "lang_to_id", None) or {}  # English-only models have none.
        self._language_token_ids = {token.strip("<|>"): index for token, index in language_ids.items()}
        self._eos_token_id = self._tokenizer.convert_tokens_to_ids("<|endoftext|>")
        self._suppression_bias = torch.zeros(
            self._model.config.vocab_size, dtype=torch.float32, device=self._model.device
        )
        self._suppression_bias[self._config.suppress_tokens or []] = -torch.inf
        self._suppression_bias[self._eos_token_id + 1 :] = -torch.inf

    def encode_batch(self, requests: list[TranscriptionRequest]) -> list[TranscriptionRequest]:
        return map_parallel(self._encode, requests, self._model.device)

    def _encode(self, request: TranscriptionRequest) -> TranscriptionRequest:
        """Encode one chunk, which already saturates the device and fits in the CPU cache."""
        features = self._feature_extractor(
            request.chunk.samples.ravel(), sampling_rate=16_000, return_tensors="pt"
        )
        spectrogram = features.input_features.to(self._model.device, self._model.dtype)
        return replace(request, encoding=self._model.model.encoder(spectrogram).last_hidden_state)

    def transcribe_batch(
        self, requests: list[TranscriptionRequest], max_retries: int = 2
    ) -> list[TranscriptionResult]:
        """Transcribe encoded `requests`. Retry repetitive or skipped spans up to `max_retries` times."""
        device = self._model.device
        hypotheses = list(chain(*map_parallel(self._decode_batch, split_batch(requests, device), device)))
        plans = [
            list(_plan_retries(request, hypothesis, max_retries > 0))
            for request, hypothesis in zip(requests, hypotheses, strict=True)
        ]
        retries = [part for plan in plans for part in plan if isinstance(part, TranscriptionRequest)]
        retry_results = iter(
            self.transcribe_batch(self.encode_batch(retries), max_retries - 1) if retries else []
        )
        return [
            TranscriptionResult(
                [
                    word
                    for part in plan
                    for word in (
                        next(retry_results).words if isinstance(part, TranscriptionRequest) else [part]
                    )
                ],
                hypothesis.language,
                hypothesis.language_probability,
            )
            for plan, hypothesis in zip(plans, hypotheses, strict=True)
        ]

    def _decode_batch(self, requests: list[TranscriptionRequest]) -> list[_Hypothesis]:
        durations_seconds = [len(request.chunk) * FRAME_SECONDS for request in requests]
        prompt = self._build_prompt(requests[0].glossary)
        encoder_states = torch.cat([request.encoding for request in requests])
        decoder = WhisperDecoder(
            self._model, encoder_states, len(prompt) + 3 + _MAX_NEW_TOKENS, self._packs_encoder_states
        )
        initial_logits = decoder.decode_step(self._create_tensor([prompt] * len(requests))).float()
        no_speech_token_id = self._config.no_timestamps_token_id - 1
        no_speech_probabilities = initial_logits.softmax(-1)[:, no_speech_token_id].tolist()
        languages = [self._detect_language(*pair) for pair in zip(requests, initial_logits, strict=True)]
        tasks = [self._build_task_tokens(language) for language, _ in languages]

        batch, times, mean_log_probs = decoder.batch, {}, {}
        batch["log_prob"] = torch.zeros(len(requests), device=encoder_states.device)

        def decode_step(token_ids: torch.Tensor) -> torch.Tensor:
            logits = decoder.decode_step(token_ids) + self._suppression_bias
            if max(no_speech_probabilities) > _NO_SPEECH_THRESHOLD:
                batch["log_prob"] += logits.log_softmax(-1).amax(-1)
            return logits

        def on_finish(row: int) -> None:
            request_index = batch.request_indices[row]
            times[request_index] = decoder.compute_token_times(
                row, len(prompt) + len(tasks[0]) - 1, durations_seconds[request_index]
            )
            mean_log_probs[request_index] = float(batch["log_prob"][row]) / len(times[request_index])

        first_logits = decode_step(self._create_tensor(tasks))
        first_logits[:, self._config.begin_suppress_tokens] = -torch.inf
        max_new_tokens = [
            min(_MAX_NEW_TOKENS, 8 + int(_MAX_TOKENS_PER_SECOND * seconds)) for seconds in durations_seconds
        ]
        hypotheses = []
        for index, token_ids in enumerate(
            decode_greedily(batch, first_logits, decode_step, max_new_tokens, {self._eos_token_id}, on_finish)
        ):
            frames = [*(times[index] / FRAME_SECONDS).astype(int).tolist(), len(requests[index].chunk)]
            is_silent = (
                no_speech_probabilities[index] > _NO_SPEECH_THRESHOLD
                and mean_log_probs[index] < _LOG_PROB_THRESHOLD
            )
            words = [] if is_silent else self._split_words(token_ids, frames)
            is_repetitive = not is_silent and (token_ids[-1] != self._eos_token_id or _is_repetitive(words))
            hypotheses.append(_Hypothesis(words, *languages[index], is_repetitive))
        return hypotheses

    def _build_prompt(self, glossary: tuple[str, ...]) -> list[int]:
        glossary_ids = self._tokenizer.encode(f" {', '.join(glossary)}.", add_special_tokens=False)
        context = [self._config.prev_sot_token_id, *glossary_ids[:_MAX_GLOSSARY_TOKENS]] if glossary else []
        return [*context, self._config.decoder_start_token_id]

    def _detect_language(self, request: TranscriptionRequest, logits: torch.Tensor) -> tuple[str, float]:
        if request.language and request.language not in (self._language_token_ids or ["en"]):
            raise UsageError(f"language={request.language!r} is not supported by {self._name}")
        if request.language or not self._language_token_ids:
            return request.language or "en", 1.0
        probability, best_index = logits[list(self._language_token_ids.values())].softmax(-1).max(-1)
        return list(self._language_token_ids)[int(best_index)], float(probability)

    def _build_task_tokens(self, language: str) -> list[int]:
        if not self._language_token_ids:
            return [self._config.no_timestamps_token_id]
        task_ids = [self._language_token_ids[language], self._config.task_to_id["transcribe"]]
        return [*task_ids, self._config.no_timestamps_token_id]

    def _split_words(self, token_ids: list[int], frames: list[int]) -> list[_Word]:
        """Split `token_ids` before spaces and after CJK punctuation. `frames` has the start of each token."""
        pieces = self._tokenizer.convert_ids_to_tokens(token_ids)
        words, start = [], 0
        for stop in range(1, len(token_ids) + 1):
            text = self._tokenizer.backend_tokenizer.decode(token_ids[start:stop])
            at_end = stop == len(token_ids) or token_ids[stop] == self._eos_token_id
            if at_end or pieces[stop].startswith("Ġ") or text.endswith(_CJK_PUNCTUATION):
                words.append(_Word(text.strip(), slice(frames[start], frames[stop]), stop - start))
                start = stop
        return words

    def _create_tensor(self, token_ids: list[list[int]]) -> torch.Tensor:
        return torch.tensor(token_ids, device=self._model.device)


def _avoid_tensor_copies(layers: torch.nn.ModuleList) -> None:
    # The convolutions leave their states transposed, and each layer would propagate that layout.
    layers[0].register_forward_pre_hook(lambda _, inputs: (inputs[0].contiguous(), *inputs[1:]))
    for module in layers.modules():
        if isinstance(module, GELUActivation):
            module.act = apply_gelu_in_place


def _plan_retries(
    request: TranscriptionRequest, hypothesis: _Hypothesis, may_retry: bool
) -> Iterator[Segment | TranscriptionRequest]:
    """Yield, in order, the accepted words and a request for each span to transcribe again."""
    chunk, template = request.chunk, replace(request, language=hypothesis.language)
    if hypothesis.is_repetitive and may_retry and chunk.spoken_seconds > _MAX_UNTRANSCRIBED_SECONDS:
        split_frame = chunk.find_split_frame(0.3, 0.6)
        yield from (replace(template, chunk=half) for half in (chunk[:split_frame], chunk[split_frame:]))
        return
    for word in _truncate_at_repetition(hypothesis.words) if hypothesis.is_repetitive else hypothesis.words:
        word_chunk = chunk[word.frames]
        if may_retry and word_chunk.spoken_seconds > _MAX_UNTRANSCRIBED_SECONDS + word.token_count / 4:
            yield replace(template, chunk=word_chunk)
        elif word.text:
            yield Segment(*chunk.get_word_span(word.frames), word.text)


def _is_repetitive(words: list[_Word]) -> bool:
    text = " ".join(word.text for word in words).encode()
    return len(text) > _COMPRESSION_RATIO_THRESHOLD * len(zlib.compress(text))


def _truncate_at_repetition(words: list[_Word]) -> list[_Word]:
    """Return the words before the first repeated trigram or repetitive word."""
    trigrams = set()
    for index in range(len(words)):
        trigram = tuple(word.text for word in words[index : index + 3])
        if trigram in trigrams or _is_repetitive(words[index : index + 1]):
            return words[:index]
        trigrams.add(trigram)
    return words
