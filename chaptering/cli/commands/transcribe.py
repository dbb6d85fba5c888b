from typing import Annotated

from typer import Argument, Exit, Option

from chaptering import storage
from chaptering.cli import arguments
from chaptering.cli.output import check_outputs, parse_output, write_content
from chaptering.cli.progress import run_with_progress
from chaptering.core.errors import UsageError
from chaptering.execution.pipeline import Pipeline, create_recording
from chaptering.formats.transcripts import TRANSCRIPT_FORMATS, Transcript, format_transcript
from chaptering.presets import load_settings


def transcribe(
    input: Annotated[str, Argument(help="Video or audio, local or s3://; or a transcript to convert.")],
    format: Annotated[
        str | None, Option("--format", "-f", metavar="NAME", help="json (the default), srt or vtt.")
    ] = None,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="PATH", help="A file, whose extension sets the format.")
    ] = None,
    model: arguments.Model = None,
    config: arguments.Config = None,
    language: arguments.Language = None,
    audio_track: arguments.AudioTrack = None,
    glossary: arguments.Glossary = None,
    context: arguments.Context = None,
) -> None:
    """Transcribe speech into timed sentences."""
    format_name = (format or storage.get_suffix(output or "").lstrip(".") or "json").lower()
    if format_name not in TRANSCRIPT_FORMATS:
        raise UsageError(f"no transcript format is named {format_name!r}; choose from json, srt, vtt")
    output = parse_output(output)
    check_outputs([output], [input, config])
    options = arguments.build_options(
        language=language, audio_track=audio_track, glossary=glossary, context=context
    )
    # Transcription must run even if the preset's writer reads only captions.
    settings = load_settings(model, config).with_overrides(writer={"prompt": {"inputs": "speech"}})

    [recording] = run_with_progress(
        Pipeline(settings, until="transcribe"), [create_recording(input, options)]
    )
    if recording.failure:
        raise Exit(1)
    assert recording.transcript is not None and recording.duration is not None
    content = format_transcript(
        Transcript(recording.transcript, recording.duration, recording.language), format_name
    ).encode()
    write_content(output, content)
