"""The output of every transcript reader."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from re import Match

from chaptering.core.recording import Segment


@dataclass(frozen=True)
class ParsedCues:
    """A file's cues, with the duration in seconds and the language tag if it states them."""

    cues: list[Segment]
    duration: float | None = None
    language: object = None
    # The length of a timecode hour, if the times may count from the start of an editor's timeline.
    timeline_hour_seconds: float | None = None


def iter_sections(matches: Iterable[Match[str]]) -> Iterator[tuple[Match[str], str]]:
    """Yield each of `matches` with the text between it and the next match."""
    for match, next_match in pairwise(chain(matches, [None])):
        assert match
        yield match, match.string[match.end() : next_match.start() if next_match else None]
