"""The public `Result`, which adds the transcript and the export formats to the stored fields."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from chaptering import storage
from chaptering.core import result
from chaptering.core.errors import InputError, UsageError
from chaptering.core.recording import Segment
from chaptering.formats.chapters import FORMATS, format_chapters, resolve_format
from chaptering.formats.transcripts import Transcript, format_transcript
from chaptering.media import MEDIA_SUFFIXES

if TYPE_CHECKING:
    from chaptering.media.probe import MediaInfo


@dataclass(frozen=True)
class Result(result.Result):
    """A recording's chapters. `transcript` holds its timed sentences, and is not part of the JSON."""

    transcript: list[Segment] | None = field(default=None, repr=False, compare=False, kw_only=True)

    def export(self, format: str) -> str:
        """Return the chapters in `format`, which is any name that `--format` accepts."""
        has_frames = FORMATS[resolve_format(format)].has_frames
        return format_chapters(self, format, probe_source_media(self.source) if has_frames else None)

    def export_transcript(self, format: str) -> str:
        """Return the transcript in `format`: `json`, `srt` or `vtt`."""
        if self.transcript is None:
            raise UsageError(f"the result {self.id!r} has no transcript")
        return format_transcript(Transcript(self.transcript, self.duration, self.language), format)


def probe_source_media(source: str) -> "MediaInfo | None":
    """Probe `source` for its frame rate and timecode. Return None if it is not readable media."""
    # A URL in a result file must not cause a request.
    if storage.is_url(source) or storage.get_suffix(source) not in MEDIA_SUFFIXES:
        return None
    from chaptering.media.probe import probe_media

    try:
        return probe_media(source)
    except InputError:
        return None
