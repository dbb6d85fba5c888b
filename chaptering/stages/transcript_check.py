"""Checks whether timed text is the speech of a recording, from samples of its audio."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import py3langid
import regex

from chaptering.core.recording import Segment
from chaptering.engines.asr.base import SpeechEngine, TranscriptionRequest, TranscriptionResult
from chaptering.engines.asr.vad import SpeechChunk

_MIN_SPEECH_SECONDS = 3.0  # Less sampled speech than this cannot contradict a text.
_MIN_COVERAGE = 0.75
_COVERAGE_PADDING_SECONDS = 0.5
_OFFSETS_SECONDS = np.arange(-3, 3.1, 0.5)  # Subtitles are often slightly out of sync.

_WINDOWS_PER_CHUNK = 3
_MAX_CHUNKS = 3
_CONTEXT_SECONDS = 10.0  # Recognized text is searched for this far on either side of its time.
# About two syllables in each script.
_NGRAM = regex.compile(r"[\p{Han}\p{Hangul}]{2}|[\p{Han}\p{Hiragana}\p{Katakana}]{3}|.{6}")
_MIN_NGRAM_COUNT = 30
_MIN_RECALL, _CONCLUSIVE_RECALL = 0.25, 0.5
_MIN_LANGUAGE_PROBABILITY = 0.8
# Small Whisper models transcribe other languages too poorly for their output to refute a text.
_RELIABLE_LANGUAGES = {"en", "es", "it", "pt", "de", "fr", "nl", "pl", "ru", "tr", "sv", "ja", "ko", "zh"}

_MIN_PAUSE_SECONDS = 0.3
_PAUSE_TOLERANCE_SECONDS = 0.2
_ALIGNED_FRACTION = 0.5  # Of a translation's sentences, at least this fraction start at a pause.
_MIN_LOG_LIKELIHOOD_RATIO = -2.0

_MAX_DIGIT_FRACTION = 0.2
_MIN_DIGIT_COUNT = 100
_MAX_SAMPLED_SENTENCES = 50


def find_mismatch(
    sentences: Sequence[Segment],
    windows: Sequence[SpeechChunk],
    load_engine: Callable[[], SpeechEngine],
    is_explicit: bool,
) -> str | None:
    """Return why `sentences` are not the speech in the sampled `windows`, or None if they may be.

    If the user named the text (`is_explicit`), a translation that follows the speech's timing matches,
    and so does any text where there is no speech. `load_engine` is called only if words must be compared.
    """
    stride = 1 + len(sentences) // _MAX_SAMPLED_SENTENCES
    text = " ".join(sentence.text for sentence in sentences[::stride])
    numeric_reason = "it is numeric data, not speech" if _is_numeric(text) else None
    if sum(window.spoken_seconds for window in windows) < _MIN_SPEECH_SECONDS:
        return None if is_explicit else numeric_reason
    if (coverage := _measure_coverage(sentences, windows)) < _MIN_COVERAGE:
        return f"it covers only {coverage:.0%} of the sampled speech"

    recall, language = _compare_words(sentences, windows, load_engine())
    if recall is not None and recall >= _MIN_RECALL:
        return None
    if numeric_reason:
        return numeric_reason
    if recall is not None and language:
        text_language = py3langid.classify(text)[0]
        if text_language == language and language in _RELIABLE_LANGUAGES:
            return "its words are not those spoken at the same times"
        if not is_explicit and {text_language, language} & _RELIABLE_LANGUAGES:
            return f"its language is {text_language}, and the speech's is {language}"
    if not _follows_pauses(sentences, windows):
        return "neither its words nor its timing follow the speech"
    return None


def _is_numeric(text: str) -> bool:
    """Return whether `text` is numeric data, such as a camera's telemetry."""
    digit_count, character_count = sum(map(str.isdigit, text)), sum(map(str.isalnum, text))
    return digit_count > max(_MIN_DIGIT_COUNT, _MAX_DIGIT_FRACTION * character_count)


def _measure_coverage(sentences: Sequence[Segment], windows: Sequence[SpeechChunk]) -> float:
    """Return the fraction of the voiced frames that lie in a sentence, at the best constant offset."""
    if not sentences:
        return 0.0
    starts = np.array([sentence.start for sentence in sentences]) - _COVERAGE_PADDING_SECONDS
    ends = np.array([sentence.end or sentence.start for sentence in sentences]) + _COVERAGE_PADDING_SECONDS
    times = np.concatenate([window.voiced_times for window in windows]) + _OFFSETS_SECONDS[:, None]
    return float(_is_within(times, starts, ends).mean(axis=1).max())


def _is_within(times: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return whether each of `times` is in an interval. `starts` and `ends` are sorted and nonempty."""
    indices = np.searchsorted(starts, times, "right") - 1
    return (indices >= 0) & (times <= ends[indices])


def _compare_words(
    sentences: Sequence[Segment], windows: Sequence[SpeechChunk], engine: SpeechEngine
) -> tuple[float | None, str | None]:
    """Transcribe a few chunks, and return the recall of their n-grams in `sentences` and their language.

    Each is None where the speech model's output does not determine it.
    """
    match_count = ngram_count = 0
    results: list[TranscriptionResult] = []
    for group in _select_window_groups(windows):
        [result] = engine.map([TranscriptionRequest(SpeechChunk.concatenate(group))])
        results.append(result)
        recognized_ngrams = _extract_ngrams(" ".join(word.text for word in result.words))
        context = " ".join(
            sentence.text for sentence in sentences if any(_is_near(sentence, window) for window in group)
        )
        match_count += len(recognized_ngrams & _extract_ngrams(context))
        ngram_count += len(recognized_ngrams)
        if match_count >= _CONCLUSIVE_RECALL * max(ngram_count, _MIN_NGRAM_COUNT):
            break
    languages = [
        result.language for result in results if result.language_probability >= _MIN_LANGUAGE_PROBABILITY
    ]
    return (
        match_count / ngram_count if ngram_count >= _MIN_NGRAM_COUNT else None,
        max(languages, key=languages.count, default=None),
    )


def _select_window_groups(windows: Sequence[SpeechChunk]) -> Iterator[list[SpeechChunk]]:
    """Yield groups of `windows` that fit one chunk and span the recording, by descending speech time."""
    sections = [
        sorted((windows[index] for index in indices), key=lambda window: -window.spoken_seconds)
        for indices in np.array_split(np.arange(len(windows)), _WINDOWS_PER_CHUNK)
    ]
    for rank in range(min(_MAX_CHUNKS, len(sections[0]))):
        yield [section[rank] for section in sections if rank < len(section)]


def _is_near(sentence: Segment, window: SpeechChunk) -> bool:
    start, end = float(window.times[0]) - _CONTEXT_SECONDS, float(window.times[-1]) + _CONTEXT_SECONDS
    return sentence.start <= end and (sentence.end or sentence.start) >= start


def _extract_ngrams(text: str) -> set[str]:
    """Return the n-grams of the letters in `text`, ignoring spacing, case and punctuation."""
    letters = regex.sub(r"\P{L}", "", text.casefold())
    return set(_NGRAM.findall(letters, overlapped=True))


def _follows_pauses(sentences: Sequence[Segment], windows: Sequence[SpeechChunk]) -> bool:
    """Return False if a likelihood-ratio test finds `sentences` unaligned with the speech's pauses."""
    voiced_spans = [times for window in windows if len(times := window.voiced_times)]
    span_starts, span_ends = np.array([(times[0], times[-1]) for times in voiced_spans]).T
    pauses = [
        (times[index], times[index + 1] + _PAUSE_TOLERANCE_SECONDS)
        for times in voiced_spans
        for index in np.flatnonzero(np.diff(times) > _MIN_PAUSE_SECONDS)
    ]
    # A run without punctuation is split by length, so those starts are no evidence.
    starts = np.array(
        [sentence.start for previous, sentence in pairwise(sentences) if not previous.text[-1:].isalnum()]
    )
    if not pauses:
        return True
    pause_starts, pause_ends = np.array(pauses).T
    grid = np.concatenate([np.arange(times[0], times[-1], 0.05) for times in voiced_spans])
    baseline_probability = np.clip(_is_within(grid, pause_starts, pause_ends).mean(), 0.05, 0.95)
    aligned_probability = baseline_probability + _ALIGNED_FRACTION * (1 - baseline_probability)
    for offset in _OFFSETS_SECONDS[abs(_OFFSETS_SECONDS) <= 0.5]:
        sampled_starts = (starts + offset)[_is_within(starts + offset, span_starts, span_ends)]
        hits = _is_within(sampled_starts, pause_starts, pause_ends)
        ratios = np.where(
            hits,
            aligned_probability / baseline_probability,
            (1 - aligned_probability) / (1 - baseline_probability),
        )
        if np.log(ratios).sum() > _MIN_LOG_LIKELIHOOD_RATIO:
            return True
    return False
