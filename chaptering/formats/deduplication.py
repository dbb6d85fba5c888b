"""Removal of repeated caption text that was spoken only once."""

from collections.abc import Callable
from itertools import groupby, pairwise

from chaptering.core.recording import Segment

_MAX_FLASH_SECONDS = 0.05  # YouTube shows each finished line alone for 10 ms.
_MAX_OVERLAP_PARTS = 40
_SAMPLED_CUE_COUNT = 1000

_MIN_LOOP_CUES = 4
_MIN_LOOP_SECONDS = 20
_MAX_LOOP_BYTES_PER_SECOND = 6  # In UTF-8; speech is about 15.


def merge_rolling_captions(cues: list[Segment]) -> list[Segment]:
    """Remove the text that rolling captions repeat. Rolling is detected for `cues` as a whole."""
    if _is_rolling(cues, _split_lines, min_overlap=1):
        return _remove_overlap(cues, _split_lines)
    if _is_rolling(cues, str.split, min_overlap=2):
        return _remove_overlap(cues, str.split)
    return cues


def drop_repeated_cues(cues: list[Segment]) -> list[Segment]:
    """Keep only the first cue of each slow repetition loop, which Whisper emits over music or silence."""
    deduplicated = []
    for text, group in groupby(cues, key=lambda cue: " ".join(cue.text.split())):
        run = list(group)
        span_seconds = run[-1].start - run[0].start
        is_slow = (
            len(text.encode(errors="replace")) * (len(run) - 1) < _MAX_LOOP_BYTES_PER_SECOND * span_seconds
        )
        deduplicated += (
            run[:1] if len(run) >= _MIN_LOOP_CUES and span_seconds >= _MIN_LOOP_SECONDS and is_slow else run
        )
    return deduplicated


def _split_lines(text: str) -> list[str]:
    return [line for raw_line in text.split("\n") if (line := " ".join(raw_line.split()))]


def _measure_overlap(before: list[str], after: list[str]) -> int:
    """Return the length of the longest suffix of `before` that is a proper prefix of `after`."""
    sizes = range(min(len(before), len(after) - 1, _MAX_OVERLAP_PARTS), 0, -1)
    return next((size for size in sizes if before[-size] == after[0] and before[-size:] == after[:size]), 0)


def _is_rolling(cues: list[Segment], split: Callable[[str], list[str]], min_overlap: int) -> bool:
    """Return whether most consecutive `cues` overlap by `min_overlap` or more parts of `split`."""
    indices = range(0, len(cues) - 1, 1 + 2 * (len(cues) // _SAMPLED_CUE_COUNT))  # Odd, as flashes alternate.
    pairs = [
        (split(cues[index].text), split(cues[index + 1].text))
        for index in indices
        if not _is_flash(cues[index + 1])
    ]
    overlaps = [
        _measure_overlap(before, after) >= min_overlap
        for before, after in pairs
        if len(after) > min_overlap and before != after
    ]
    return sum(overlaps) >= max(2 * min_overlap - 1, 0.6 * len(overlaps), 0.2 * len(pairs))


def _is_flash(cue: Segment) -> bool:
    return cue.end is not None and cue.end - cue.start < _MAX_FLASH_SECONDS


def _remove_overlap(cues: list[Segment], split: Callable[[str], list[str]]) -> list[Segment]:
    deduplicated = cues[:1]
    for previous, cue in pairwise(cues):
        before, parts = split(previous.text), split(cue.text)
        is_repeat = before[-len(parts) :] == parts and (_is_flash(cue) or len(before) > len(parts))
        if not is_repeat:
            deduplicated.append(
                Segment(cue.start, cue.end, " ".join(parts[_measure_overlap(before, parts) :]), cue.speaker)
            )
    return deduplicated
