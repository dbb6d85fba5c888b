"""The stage that probes an input and reads its supplied transcript."""

from typing import Any

from chaptering import storage
from chaptering.core.errors import ErrorCode, InputError
from chaptering.core.options import Options
from chaptering.core.postprocessing import validate_chapter_count
from chaptering.core.recording import Recording
from chaptering.formats.transcripts import EXPLICIT_TRANSCRIPT_SUFFIXES, read_transcript
from chaptering.stages.base import ProgressCallback, Stage


class LoadStage(Stage):
    name = "load"
    deployment = "media"
    is_required_for_highlights = True
    output_fields = (
        "duration",
        "media",
        "has_audio",
        "has_video",
        "has_subtitles",
        "transcript",
        "language",
        "title_tag",
    )

    def should_run(self, recording: Recording) -> bool:
        is_unprobed = recording.media and not (recording.has_audio or recording.has_video)
        return recording.duration is None or bool(is_unprobed)

    def get_fingerprint_inputs(self, options: Options) -> dict[str, Any]:
        return {"language": options.language}

    def process(self, recording: Recording, on_progress: ProgressCallback) -> None:
        if not _is_transcript(recording):
            _probe_media(recording)
        elif recording.transcript_source:
            raise InputError(recording.source, "this is a transcript already, and needs no other")
        recording.language = recording.options.language or recording.language
        if transcript_source := get_transcript_location(recording):
            _load_transcript(recording, transcript_source)
        validate_chapter_count(recording)


def get_transcript_location(recording: Recording) -> str | None:
    """Return the location of the supplied transcript, which may be the input itself."""
    return recording.source if _is_transcript(recording) else recording.transcript_source


def _is_transcript(recording: Recording) -> bool:
    suffix = storage.get_suffix(recording.source)
    return not recording.media and suffix in EXPLICIT_TRANSCRIPT_SUFFIXES


def _probe_media(recording: Recording) -> None:
    from chaptering.media.probe import probe_media

    recording.media = recording.media or recording.source
    media_info = probe_media(recording.media)
    recording.duration = recording.duration or media_info.duration
    recording.has_audio, recording.has_video = media_info.has_audio, media_info.has_video
    recording.has_subtitles, recording.title_tag = media_info.has_subtitles, media_info.title


def _load_transcript(recording: Recording, location: str) -> None:
    transcript = read_transcript(location, recording.duration)
    recording.duration = duration = recording.duration or transcript.duration
    last_start = transcript.segments[-1].start if transcript.segments else 0
    if last_start > 1.1 * duration + 10:  # It is another recording's, or uses other time units.
        reason = f"its last cue starts at {last_start:.0f} s, past the end at {duration:.0f} s"
        reject_transcript(recording, reason)
    else:
        recording.transcript = transcript.segments
        recording.language = recording.language or transcript.language


def reject_transcript(recording: Recording, reason: str) -> None:
    """Discard a sidecar that does not match for `reason`. A transcript that the user named is an error."""
    if not recording.transcript_is_sidecar:
        cause = f"the transcript does not match the recording: {reason}"
        raise InputError(recording.source, cause, ErrorCode.TRANSCRIPT_MISMATCH)
    name = storage.get_name(recording.transcript_source or "")
    recording.fallbacks.append(f"the sidecar {name} was not used: {reason}")
    recording.transcript, recording.language = None, recording.options.language
