"""The chapters that `--keep-existing` keeps."""

from chaptering.batch.inputs import Input
from chaptering.core.recording import Chapter, Recording
from chaptering.formats.chapters import read_chapters

EXISTING_WRITER = "existing"  # The value of `made_by.writer` for chapters that were kept.


def read_existing_chapters(input: Input, recording: Recording) -> list[Chapter] | None:
    """Return the chapters in the sidecar of `input`, or else in the media of the loaded `recording`."""
    if not recording.media:
        return None
    from chaptering.media.probe import probe_media
    from chaptering.media.read_chapters import read_embedded_chapters

    if input.chapters:
        return read_chapters(input.chapters, recording.duration, probe_media(recording.media)).chapters
    chapters = read_embedded_chapters(recording.media, recording.duration)
    return chapters if len(chapters) > 1 else None  # Some encoders add one chapter to every file.
