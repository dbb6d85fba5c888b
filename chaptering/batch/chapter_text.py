"""The record from which the Parquet table takes each chapter's speech and each result's time."""

from bisect import bisect_left
from datetime import UTC, datetime
from operator import itemgetter
from typing import Literal

from pydantic import BaseModel

from chaptering.batch.output_layout import encode_text
from chaptering.core.recording import Chapter, Recording

_START_TOLERANCE_SECONDS = 0.001  # Chapter starts are rounded.


class TextRecord(BaseModel):
    schema_version: Literal[1] = 1
    processed_at: datetime
    sentences: list[tuple[float, str]] | None  # Each start and text. None if there is no transcript.

    @classmethod
    def from_recording(cls, recording: Recording) -> "TextRecord":
        sentences = [
            (sentence.start, encode_text(sentence.text).decode()) for sentence in recording.transcript or ()
        ]
        return cls(
            processed_at=datetime.now(UTC), sentences=None if recording.transcript is None else sentences
        )

    def get_text(self, chapter: Chapter) -> str | None:
        """Return the sentences that start within `chapter`."""
        if self.sentences is None:
            return None
        first, end = (
            bisect_left(self.sentences, time - _START_TOLERANCE_SECONDS, key=itemgetter(0))
            for time in (chapter.start, chapter.end)
        )
        return " ".join(text for _, text in self.sentences[first:end])
