"""The exports that are not chapter formats: transcripts, and copies of the media with chapters."""

from pathlib import Path

from chaptering import storage
from chaptering.core.errors import InputError, SetupError, UsageError
from chaptering.core.recording import Recording
from chaptering.core.redaction import strip_secrets
from chaptering.formats.chapters import FORMATS, resolve_format
from chaptering.formats.transcripts import TRANSCRIPT_FORMATS
from chaptering.media import MEDIA_SUFFIXES

EMBEDDED = "embedded"  # The directory of the copies. The kind of a copy also has its suffix: `embedded.mp4`.
TRANSCRIPT_EXPORTS = {f"transcript-{name}": name for name in TRANSCRIPT_FORMATS}

# The suffix of each kind of export. The part of a kind before any dot is its directory in `exports/`.
EXPORT_SUFFIXES = (
    {name: format.suffix for name, format in FORMATS.items()}
    | {kind: f".{name}" for kind, name in TRANSCRIPT_EXPORTS.items()}
    | {EMBEDDED + suffix: suffix for suffix in MEDIA_SUFFIXES}
)


def resolve_export_format(name: str) -> str:
    """Return the kind of export that the `--format` value `name` selects."""
    if name.lower() in TRANSCRIPT_EXPORTS:
        return name.lower()
    try:
        return resolve_format(name)
    except UsageError as error:
        raise UsageError(f"{error}, {', '.join(TRANSCRIPT_EXPORTS)}") from None


def write_embedded_copy(recording: Recording, directory: Path) -> Path:
    """Write the media of `recording`, with its chapters, into `directory`, and return the file's path."""
    from chaptering.media.write_chapters import embed_chapters

    assert recording.media and recording.chapters is not None
    if (suffix := storage.get_suffix(recording.media)) not in MEDIA_SUFFIXES:
        raise InputError(recording.media, "its name has no extension of a media format")
    path = directory / f"copy{suffix}"
    try:
        embed_chapters(recording.media, recording.chapters, str(path))
    except InputError as error:
        if strip_secrets(error.source) != strip_secrets(recording.media):  # The temporary disk is full.
            raise SetupError(str(error)) from error
        raise
    return path
