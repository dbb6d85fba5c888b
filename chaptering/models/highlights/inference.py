"""Finds a video's highlights: captions its frames, scores the caption embeddings and selects segments."""

import math
import re
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from chaptering.core.errors import InputError, SetupError
from chaptering.core.recording import Caption, Highlights, Recording, Span
from chaptering.core.settings import RuntimeSettings, Settings
from chaptering.engines.captioning.base import load_captioner
from chaptering.engines.registry import CONSTRUCTION_LOCK, cache_per_process
from chaptering.engines.text_encoder import load_text_encoder
from chaptering.media.frames import read_frames
from chaptering.models.highlights import ENCODER_WIDTH, SUMMARY_RATIO, TEXT_ENCODER_MODEL
from chaptering.models.highlights.frame_sampling import (
    FrameSamples,
    sample_frames,
    select_representative_frames,
)
from chaptering.models.highlights.segment_selection import TimeSeries, build_candidates, select_segments
from chaptering.models.highlights.speech_scores import combine_with_speech
from chaptering.models.highlights.summarizer import DEFAULT_WEIGHTS_PATH, Summarizer, read_summarizer

_MIN_CAPTIONS = 3  # Fewer cannot distinguish the parts of a short clip.
# BLIP large generates these prefixes. BLIP base, which generated the training captions, does not.
_CAPTION_PREFIX = re.compile(r"^(?:there (?:is|are)|araf\w+) ")


def find_highlights(
    recording: Recording, settings: Settings, on_progress: Callable[[float], None]
) -> Highlights:
    """Return the highlights of `recording`. `on_progress` receives the completed fraction."""
    assert recording.media and recording.duration
    highlighter = settings.highlighter
    summarizer = _load_summarizer(highlighter.weights or DEFAULT_WEIGHTS_PATH)
    samples = sample_frames(recording.media, recording.duration, lambda fraction: on_progress(fraction / 3))
    max_captions = math.ceil(highlighter.captions_per_hour * recording.duration / 3600)
    steps, caption_indices = np.unique(
        select_representative_frames(samples.frames, max(max_captions, _MIN_CAPTIONS)), return_inverse=True
    )
    times = ((steps + 0.5) * samples.step_seconds).round(3).tolist()
    images = (image for _, image in read_frames(recording.media, times, highlighter.captioner.max_side))
    engine = load_captioner(highlighter.captioner, settings.runtime)
    captions = []
    for time, text in zip(times, engine.map(images), strict=True):
        captions.append(Caption(time, text))
        on_progress((1 + 2 * len(captions) / len(times)) / 3)
    features = embed_captions([caption.text for caption in captions], settings.runtime)
    return _build_highlights(recording, summarizer, features[caption_indices], samples, captions)


def embed_captions(captions: list[str], runtime: RuntimeSettings) -> np.ndarray:
    """Return the embeddings of `captions`, with shape (caption_count, ENCODER_WIDTH)."""
    return load_text_encoder(TEXT_ENCODER_MODEL, runtime).embed(
        [_CAPTION_PREFIX.sub("", caption) for caption in captions]
    )


def _build_highlights(
    recording: Recording,
    summarizer: Summarizer,
    features: np.ndarray,
    samples: FrameSamples,
    captions: list[Caption],
) -> Highlights:
    """Score `features`, of shape (step_count, ENCODER_WIDTH), and select the reel's segments."""
    assert recording.duration and recording.options.highlights
    duration, options = recording.duration, recording.options.highlights
    shots = np.unique(
        np.round(np.array([0, *samples.cuts]) / samples.step_seconds).astype(int).clip(0, len(features) - 1)
    )
    hierarchy = summarizer.build_hierarchy(features, shots)
    scores_by_level = summarizer.predict_level_scores(features, hierarchy)
    scores = TimeSeries(summarizer.combine_levels(scores_by_level), duration)

    def build_level_spans(index: int) -> list[Span]:
        level_series = TimeSeries(scores_by_level.get(index, scores.values), duration)
        edges = [*(hierarchy.starts[index] * samples.step_seconds).tolist(), duration]
        return [
            _round_span(Span(start, end, level_series.compute_mean(start, end)))
            for start, end in pairwise(edges)
        ]

    length = min(options.length or max(SUMMARY_RATIO * duration, 1), duration)
    starts = [chapter.start for chapter in recording.chapters or ()] if options.spread else []
    sentences = recording.transcript or ()
    candidates = build_candidates(
        combine_with_speech(scores, sentences),
        TimeSeries(samples.detect_motion(), duration),
        samples.cuts,
        sentences,
    )
    segments = select_segments(candidates, length, starts)
    if not segments:
        top_candidate = min(candidates, key=lambda candidate: candidate.sort_key)
        segments = [Span(top_candidate.start, top_candidate.start + length, top_candidate.score)]
        recording.fallbacks.append(f"nothing whole fits in {length:.1f} s, so the best part is cut short")
    return Highlights(
        [_round_span(span) for span in segments],
        build_level_spans(2),
        build_level_spans(1),
        build_level_spans(0),
        captions,
        starts,
    )


@cache_per_process
def _load_summarizer(location: str) -> Summarizer:
    try:
        with CONSTRUCTION_LOCK:  # A concurrent model load changes torch's default dtype.
            summarizer = read_summarizer(location)
    except InputError as error:
        raise SetupError(str(error)) from None
    if len(summarizer.feature_mean) != ENCODER_WIDTH:
        raise SetupError(
            f"{location}: these weights were not trained on captions embedded by {TEXT_ENCODER_MODEL}"
        )
    return summarizer


def _round_span(span: Span) -> Span:
    return Span(round(span.start, 3), round(span.end, 3), round(span.score, 4))
