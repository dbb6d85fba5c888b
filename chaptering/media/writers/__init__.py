"""One writer per container. Each says which bytes to replace, and all others are copied as they are.

Remuxing through FFmpeg would be shorter, but it drops what it does not model: iTunes freeform tags,
most ID3 frames, repeated tags and Opus covers.
"""

from typing import NamedTuple


class Splice(NamedTuple):
    """Replaces the original bytes from offset `start` to offset `end` with `content`."""

    start: int
    end: int
    content: bytes

    @property
    def size_delta(self) -> int:
        return len(self.content) - (self.end - self.start)


def to_milliseconds(seconds: float) -> int:
    return round(seconds * 1000)
