"""Place chapter starts with the video: on shot cuts, and by captions where there is no speech."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from chaptering.core.errors import InputError
from chaptering.core.recording import Recording, Segment
from chaptering.models.light.decoding import choose_starts, estimate_chapter_count
from chaptering.models.light.lexicon import load_lexicon

_MAX_SEARCH_SECONDS = 12.0  # Of video decoded for one start.
_CAPTION_PREFIX = re.compile(
    r"\b(?:in )?(?:the|this) (?:image|picture|photo|frame),? (?:(?:is|shows|depicts|features|contains"
    r"|displays|appears to be|we can see|there (?:is|are)|I can see) )?",
    re.I,
)
_QUOTED_TEXT = re.compile(r'["“]([^"“”]{3,60})["”]')


def is_silent(recording: Recording) -> bool:
    """Return whether `recording` has captions and too little speech to chapter."""
    return bool(recording.captions) and not recording.has_speech


def get_caption_segments(recording: Recording) -> list[Segment]:
    """Return the captions in time order, without prefixes such as "The image shows"."""
    captions = sorted(recording.captions or (), key=lambda caption: caption.time)
    return [
        Segment(caption.time, caption.time, _CAPTION_PREFIX.sub("", caption.text)) for caption in captions
    ]


def find_screen_text(caption: str) -> Iterator[str]:
    """Yield the on-screen text in `caption`, which captioners put in quotation marks."""
    return (text.strip() for text in _QUOTED_TEXT.findall(caption) if any(map(str.isalpha, text)))


def find_caption_starts(recording: Recording, duration: float) -> list[float]:
    """Start chapters where the captions change, on the cut between the two that differ."""
    segments = get_caption_segments(recording)
    times = np.array([segment.start for segment in segments])
    texts = [" ".join(re.findall(r"\w+", segment.text.lower())) for segment in segments]
    probabilities = _compute_change_probabilities(load_lexicon().embed(texts))
    starts = choose_starts(times, probabilities, duration, recording.options)
    windows = [(times[times < start].max(initial=0), start) for start in starts[1:]]
    return snap_to_cuts(recording, starts, windows)


def find_shot_starts(recording: Recording, duration: float) -> list[float]:
    """Start chapters on cuts between long shots. Returns an empty list if the video has no cuts."""
    if not (cuts := np.array(_find_cuts(recording, 0, None))).size:
        return []
    relative_lengths = (
        np.diff([0, *cuts, duration]) * estimate_chapter_count(duration, recording.options) / duration
    )
    probabilities = np.sqrt(relative_lengths[1:] * relative_lengths[:-1]).clip(max=0.95)
    return choose_starts(cuts, probabilities, duration, recording.options)


def snap_to_cuts(
    recording: Recording, starts: Sequence[float], windows: Sequence[tuple[float, float]]
) -> list[float]:
    """Move each of `starts` after the first to the nearest cut in its window, subject to `min_length`."""
    assert recording.duration is not None
    snapped_starts, min_length = [starts[0]], recording.options.min_length
    spans = pairwise([*starts[1:], recording.duration])
    for (start, end), (window_start, window_end) in zip(spans, windows, strict=True):
        window_start = max(window_start, start - _MAX_SEARCH_SECONDS, snapped_starts[-1] + min_length)
        window_end = min(window_end, end - min_length)
        cuts = _find_cuts(recording, window_start, window_end) if window_start < window_end else []
        snapped_starts.append(min(cuts, key=lambda cut: abs(cut - start), default=start))
    return snapped_starts


def _find_cuts(recording: Recording, start: float, end: float | None) -> list[float]:
    fallback = "cuts not used where the video is damaged"
    if not (recording.has_video and recording.media):
        return []
    from chaptering.media.shots import find_cuts

    try:
        return find_cuts(recording.media, start, end)
    except InputError:
        if fallback not in recording.fallbacks:
            recording.fallbacks.append(fallback)
        return []


def _compute_change_probabilities(embeddings: np.ndarray) -> np.ndarray:
    """Return each caption's start probability, from the distance of it and the next to the two before."""
    unit_embeddings = embeddings / (np.linalg.norm(embeddings, axis=1, keepdims=True) + 1e-6)
    distances = 1 - np.vecdot(unit_embeddings[1:], unit_embeddings[:-1])
    pair_embeddings = unit_embeddings[1:] + unit_embeddings[:-1]
    pair_embeddings /= np.linalg.norm(pair_embeddings, axis=1, keepdims=True) + 1e-6
    distances[1:-1] = (distances[1:-1] + 1 - np.vecdot(pair_embeddings[2:], pair_embeddings[:-2])) / 2
    return np.append(0, 1 / (1 + np.exp(6 - 12 * distances)))
