"""Joining of cues that a speech recognizer cut inside a word."""

import re
from itertools import pairwise

from chaptering.core.recording import Segment
from chaptering.formats.sentences import UNSPACED_SCRIPT

# Punctuation, a clitic, or the second part of `cross-chain` or `3.5`.
_SUFFIX = re.compile(r"[.,?!:;%…)]+$|-[^\W\d]|[.,]\d|['’](?:s|t|d|m|re|ve|ll)\b|n['’]t\b")
_MAX_GAP_SECONDS = 0.5


def join_tokens(cues: list[Segment]) -> list[Segment]:
    """Append each cue that continues a word to the cue before it.

    Whisper starts each word with a space, so in a file that keeps those spaces, a cue without one continues.
    """
    is_tokenized = sum(len(cue.text.split(None, 1)) == 1 for cue in cues) >= 0.8 * len(cues)
    spaced_count = sum(cue.text.startswith(" ") for cue in cues)
    has_spaces = spaced_count >= (0.15 if is_tokenized else 0.6) * len(cues)
    if not cues or not (is_tokenized or has_spaces):
        return cues

    def is_continuation(previous: Segment, cue: Segment) -> bool:
        first, last = cue.text[0], previous.text[-1]
        if (
            first.isspace()
            or last.isspace()
            or UNSPACED_SCRIPT.match(first)
            or previous.speaker != cue.speaker
        ):
            return False
        is_adjacent = previous.end is not None and cue.start - previous.end < _MAX_GAP_SECONDS
        if not has_spaces:
            return bool(_SUFFIX.match(cue.text)) and (first != "-" or last.isalnum())
        if is_tokenized:
            return is_adjacent or not (last in ".?!" and first.isupper())
        return is_adjacent and (bool(_SUFFIX.match(cue.text)) or (last.isalpha() and first.islower()))

    groups = [[cues[0]]]
    for previous, cue in pairwise(cues):
        if is_continuation(previous, cue):
            groups[-1].append(cue)
        else:
            groups.append([cue])
    return [
        Segment(group[0].start, group[-1].end, "".join(cue.text for cue in group), group[0].speaker)
        for group in groups
    ]
