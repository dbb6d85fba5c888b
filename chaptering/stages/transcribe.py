"""Produces timed sentences: from supplied text that matches the audio, or by speech recognition."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import tee
from typing import TYPE_CHECKING, Any

from chaptering.core.options import Options
from chaptering.core.recording import Recording, Segment
from chaptering.formats.sentences import split_sentences
from chaptering.formats.transcripts import build_sentences
from chaptering.stages.base import Progress, ProgressCallback, Stage, dump_output_affecting_fields
from chaptering.stages.context_terms import extract_terms
from chaptering.stages.dependencies import reads_speech
from chaptering.stages.load import reject_transcript

if TYPE_CHECKING:
    from chaptering.engines.asr.base import SpeechEngine, TranscriptionRequest, TranscriptionResult
    from chaptering.engines.asr.vad import SpeechChunk
    from chaptering.stages.speech_sampling import SpeechSampler

_MIN_LANGUAGE_PROBABILITY = 0.8  # Below this, a chunk is transcribed in the majority language.
_MAX_BUFFERED_REQUESTS = 16


def decode_speech(media: str, track: int | None) -> Iterator["SpeechChunk"]:
    """Decode the audio `track` of `media` into chunks of speech."""
    from chaptering.engines.asr.vad import iter_speech_chunks
    from chaptering.media.audio import read_audio

    return iter_speech_chunks(read_audio(media, track))


class TranscribeStage(Stage):
    name = "transcribe"
    deployment = "speech"
    is_required_for_highlights = True
    output_fields = ("transcript", "language", "speech_model", "transcript_origin")

    # A runner may replace this on an instance, to decode on another node.
    decode: Callable[[str, int | None], Iterable["SpeechChunk"]] = staticmethod(decode_speech)

    @property
    def engine(self) -> str:
        return self.settings.speech.engine

    @property
    def model(self) -> str:
        return self.settings.speech.model

    @property
    def gpu_gigabytes(self) -> float:
        return self.settings.speech.gpu_gigabytes

    @property
    def python_executable(self) -> str | None:
        return self.settings.speech.python

    def affects_later_stages(self, recording: Recording) -> bool:
        return recording.transcript_origin not in ("supplied", "sidecar")  # These were only verified.

    def should_run(self, recording: Recording) -> bool:
        needs_sentence_boundaries = recording.options.highlights is not None and recording.has_video
        is_unchecked = (
            bool(recording.media and recording.transcript_source) and not recording.transcript_origin
        )
        is_read = reads_speech(self.settings) or needs_sentence_boundaries
        return is_read and (recording.transcript is None or is_unchecked)

    def get_fingerprint_inputs(self, options: Options) -> dict[str, Any]:
        speech_options = options.model_dump(
            mode="json", include={"language", "audio_track", "glossary", "context"}
        )
        return {
            "speech": dump_output_affecting_fields(self.settings.speech),
            "precision": self.settings.runtime.precision,
        } | speech_options

    def process(self, recording: Recording, on_progress: ProgressCallback) -> None:
        from chaptering.stages.speech_sampling import SpeechSampler

        sampler = SpeechSampler(recording)
        if recording.transcript is not None:
            is_explicit = not recording.transcript_is_sidecar
            if reason := self._find_mismatch(recording.transcript, sampler, is_explicit):
                reject_transcript(recording, reason)
            else:
                recording.transcript_origin = "supplied" if is_explicit else "sidecar"
                return
        if sentences := self._find_matching_subtitles(recording, sampler):
            recording.transcript, recording.transcript_origin = sentences, "subtitle_track"
        elif recording.has_audio:
            recording.transcript = self._transcribe(recording, sampler, on_progress)
            recording.transcript_origin = "speech_recognition"
        else:
            recording.transcript = []

    def _find_mismatch(
        self, sentences: list[Segment], sampler: "SpeechSampler", is_explicit: bool = False
    ) -> str | None:
        from chaptering.engines.asr.base import load_speech_engine
        from chaptering.stages.transcript_check import find_mismatch

        load_engine = partial(load_speech_engine, self.settings.speech, self.settings.runtime)
        return find_mismatch(sentences, sampler.sample_speech(), load_engine, is_explicit)

    def _find_matching_subtitles(
        self, recording: Recording, sampler: "SpeechSampler"
    ) -> list[Segment] | None:
        options = recording.options
        if not (
            recording.has_subtitles and self.settings.speech.use_subtitles and options.audio_track is None
        ):
            return None
        from chaptering.media.subtitles import read_subtitle_tracks

        assert recording.media
        reasons = []
        for cues in read_subtitle_tracks(recording.media, options.language):
            sentences = build_sentences(cues)
            if not (reason := self._find_mismatch(sentences, sampler)):
                return sentences
            reasons.append(reason)
        if reasons:
            recording.fallbacks.append(f"the subtitle track was not used: {reasons[0]}")
        return None

    def _transcribe(
        self, recording: Recording, sampler: "SpeechSampler", on_progress: ProgressCallback
    ) -> list[Segment]:
        """Return the sentences of the first track that has any, since sampling can miss sparse speech."""
        for track in sampler.ranked_tracks:
            if words := self._transcribe_track(recording, track, on_progress):
                if track != (default_track := sampler.tracks[0]):
                    recording.fallbacks.append(
                        f"audio track {default_track}, the default, has no speech; "
                        f"track {track} was transcribed"
                    )
                return split_sentences(words)
        return []

    def _transcribe_track(
        self, recording: Recording, track: int, on_progress: ProgressCallback
    ) -> list[Segment]:
        from chaptering.engines.asr.base import TranscriptionRequest, load_speech_engine

        assert recording.media and recording.duration
        options, duration = recording.options, recording.duration
        context_terms = (term for term in extract_terms(recording.context) if term not in options.glossary)
        glossary = (*options.glossary, *context_terms)

        def iter_requests() -> Iterator[TranscriptionRequest]:
            assert recording.media
            for chunk in self.decode(recording.media, track):
                on_progress(Progress(recording.id, self.name, min(float(chunk.times[0]) / duration, 1)))
                yield TranscriptionRequest(chunk, options.language, glossary)

        engine = load_speech_engine(self.settings.speech, self.settings.runtime)
        words, recording.language = _transcribe_with_language_vote(engine, iter_requests())
        recording.language = options.language or recording.language
        recording.speech_model = self.settings.speech.model
        return words


def _transcribe_with_language_vote(
    engine: "SpeechEngine", requests: Iterable["TranscriptionRequest"]
) -> tuple[list[Segment], str | None]:
    """Return the words and the majority language, in which low-confidence chunks are transcribed again."""
    results: list[TranscriptionResult] = []
    votes: Counter[str] = Counter()
    low_confidence_requests: dict[int, TranscriptionRequest] = {}

    def retry_in_majority_language() -> str | None:
        language = max(votes, key=votes.__getitem__, default=None)
        retries = {
            index: replace(request, language=language)
            for index, request in low_confidence_requests.items()
            if results[index].language != language
        }
        for index, result in zip(retries, engine.map(retries.values()), strict=True):
            results[index] = result
        low_confidence_requests.clear()
        return language

    submitted_requests, buffered_requests = tee(requests)
    for result, request in zip(engine.map(submitted_requests), buffered_requests, strict=True):
        if result.words:
            votes[result.language] += round(100 * result.language_probability * request.chunk.spoken_seconds)
            if result.language_probability < _MIN_LANGUAGE_PROBABILITY:
                low_confidence_requests[len(results)] = request
            results.append(result)
        if len(low_confidence_requests) == _MAX_BUFFERED_REQUESTS:
            retry_in_majority_language()
    language = retry_in_majority_language()
    return [word for result in results for word in result.words], language
