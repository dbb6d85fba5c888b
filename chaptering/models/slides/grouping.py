"""Selects chapter starts among slide changes and the starts that the speech suggests."""

from collections.abc import Sequence

import numpy as np

from chaptering.core.options import MAX_CHAPTERS, Options
from chaptering.core.recording import Slide, get_uniform_starts
from chaptering.models.slides.text import compute_containment, is_same_heading, split_terms
from chaptering.models.slides.titles import is_generic_heading, is_outline_slide, is_section_slide

# Scores of a candidate start. A chapter of typical length costs `_LENGTH_PENALTY`, and a shorter one more.
_NEW_HEADING_SCORE = 1.0
_GENERIC_HEADING_SCORE = 0.5
_RETURN_SCORE = 0.25
_SAME_HEADING_SCORE = 0.0
_SECTION_BONUS = 1.0
_SPEECH_BONUS = 0.7
_SPEECH_ONLY_SCORE = 0.7
_FILLER_SCORE = -1.0
_LENGTH_PENALTY = 0.33
_MIN_TYPICAL_SECONDS = 60.0
_MAX_SPEECH_OFFSET_SECONDS = 40.0
_MIN_TOPIC_SECONDS = 8.0  # A heading that is displayed for less was skipped over.
_MAX_CANDIDATES = 2000


def select_starts(
    slides: Sequence[Slide], speech_starts: Sequence[float], duration: float, options: Options
) -> list[float] | None:
    """Return ascending starts from 0, or None if no candidates satisfy `options.chapters`."""
    typical_seconds = max(_MIN_TYPICAL_SECONDS, duration / len(get_uniform_starts(duration)))
    scores = _score_slide_changes(slides)
    for start in speech_starts[1:]:
        nearby_times = [time for time in scores if abs(time - start) <= _MAX_SPEECH_OFFSET_SECONDS]
        if nearby_times:
            time = max(
                nearby_times,
                key=lambda time: scores[time] - 2 * abs(time - start) / _MAX_SPEECH_OFFSET_SECONDS,
            )
            scores[time] += _SPEECH_BONUS
        else:
            scores[start] = _score_speech_start(start, slides, typical_seconds)
    if options.chapters:
        scores = dict.fromkeys(get_uniform_starts(duration, 2 * options.chapters), _FILLER_SCORE) | scores
    times = [time for time in scores if options.min_length <= time <= duration - options.min_length]
    times = sorted(sorted(times, key=scores.__getitem__)[-_MAX_CANDIDATES:])
    return _find_best_path(
        np.array([0, *times, duration]), np.array([0, *map(scores.get, times), 0]), typical_seconds, options
    )


def _score_slide_changes(slides: Sequence[Slide]) -> dict[float, float]:
    """Return the evidence for a chapter start at the start of each of `slides`, by time."""
    outline_items = [item for slide in slides if is_outline_slide(slide) for item in slide.text.splitlines()]
    scores: dict[float, float] = {}
    previous_headings: list[str] = []
    for index, slide in enumerate(slides):
        heading, score = slide.heading, _SAME_HEADING_SCORE
        is_section = is_section_slide(slide)
        if _measure_topic_seconds(slides, index) < _MIN_TOPIC_SECONDS and not is_section:
            continue
        if not heading or (previous_headings and is_same_heading(heading, previous_headings[-1])):
            pass
        elif is_generic_heading(heading) and not is_outline_slide(slide):
            score = _GENERIC_HEADING_SCORE
        elif any(is_same_heading(heading, other) for other in previous_headings):
            score = _RETURN_SCORE + _SECTION_BONUS * is_outline_slide(slide)
        else:
            score = _NEW_HEADING_SCORE * (1 - _compute_overlap(heading, "".join(previous_headings[-1:])) / 2)
            is_in_outline = any(
                compute_containment(item, heading) > 0.8 for item in outline_items if len(item) > 4
            )
            score += _SECTION_BONUS * (is_section or is_in_outline)
        if index > 1 and is_section_slide(slides[index - 1]):
            score = min(score, _RETURN_SCORE)  # The section's chapter has only just started.
        scores[slide.start] = score
        if heading and heading not in previous_headings[-1:]:
            previous_headings.append(heading)
    return scores


def _measure_topic_seconds(slides: Sequence[Slide], index: int) -> float:
    """Return the time from the start of slide `index` to the next slide with another heading."""
    for slide in slides[index + 1 :]:
        if slide.start - slides[index].start > _MIN_TOPIC_SECONDS or slide.heading != slides[index].heading:
            return slide.start - slides[index].start
    return slides[-1].end - slides[index].start


def _compute_overlap(heading: str, other: str) -> float:
    """Return the fraction of the shorter heading's content words that the two have in common."""
    first, second = (
        {term for term in split_terms(text) if len(term) > 3 or not term.isascii()}
        for text in (heading, other)
    )
    return len(first & second) / max(1, min(len(first), len(second)))


def _score_speech_start(start: float, slides: Sequence[Slide], typical_seconds: float) -> float:
    """Return a low score if `start` would divide a titled slide that is not displayed unusually long."""
    is_within_slide = any(
        slide.heading and slide.start < start < slide.end < slide.start + 3 * typical_seconds
        for slide in slides
    )
    return 0 if is_within_slide else _SPEECH_ONLY_SCORE


def _find_best_path(
    times: np.ndarray, scores: np.ndarray, typical_seconds: float, options: Options
) -> list[float] | None:
    """Return the path through `times` with the highest total of `scores`, less the length penalties."""
    lengths = times[:, None] - times  # A chapter's row is where it ends, and its column is where it starts.
    penalties = _LENGTH_PENALTY * typical_seconds / lengths.clip(min=1)
    penalties[:, 0] = penalties[:, 0].clip(max=2 * _LENGTH_PENALTY)  # An introduction may be short.
    gains = np.where(lengths >= options.min_length, scores[:, None] - penalties, -np.inf)
    best_gains = np.where(np.arange(len(times)) == 0, 0, -np.inf)
    backpointers, totals = [], []
    for _ in range(options.chapters or min(MAX_CHAPTERS, len(times) - 1)):
        candidates = gains + best_gains
        backpointers.append(candidates.argmax(1))
        best_gains = candidates.max(1)
        totals.append(best_gains[-1])
    count = options.chapters or int(np.argmax(totals)) + 1
    if not np.isfinite(totals[count - 1]):
        return None
    path = [len(times) - 1]
    for previous_indices in reversed(backpointers[:count]):
        path.append(previous_indices[path[-1]])
    return [float(times[index]) for index in path[:0:-1]]
