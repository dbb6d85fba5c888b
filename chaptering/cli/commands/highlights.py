from typing import Annotated

from typer import Argument, Exit, Option

from chaptering import storage
from chaptering.cli import arguments
from chaptering.cli.output import check_outputs, parse_output, write_content
from chaptering.cli.progress import run_with_progress
from chaptering.core.console import console, print_warning
from chaptering.core.errors import UsageError
from chaptering.core.recording import Recording, format_timestamp
from chaptering.execution.pipeline import Pipeline, create_recording
from chaptering.presets import load_settings
from chaptering.stages.highlight import format_highlights_json

_FORMAT_SUFFIXES = {"text": ".txt", "json": ".json"}


def select_highlights(
    video: Annotated[str, Argument(help="A video, local or s3://.")],
    output: Annotated[
        str | None,
        Option(
            "--output", "-o", metavar="PATH", help="The reel (.mp4, .mov, .mkv, .webm), or a .json or .txt."
        ),
    ] = None,
    length: Annotated[
        float | None, Option(metavar="SECONDS", help="At most this long; 15% of the video by default.")
    ] = None,
    spread: Annotated[bool, Option("--spread", help="Spread the reel across the chapters.")] = False,
    format: Annotated[
        str | None, Option("--format", "-f", metavar="NAME", help="text, or json with the scored levels.")
    ] = None,
    plot: Annotated[
        str | None,
        Option("--picture", metavar="PATH", help="Plot the levels and the selected segments, as an .svg."),
    ] = None,
    transcript: Annotated[
        str | None, Option(metavar="FILE", help="A transcript to use instead of ASR.")
    ] = None,
    model: arguments.Model = None,
    config: arguments.Config = None,
    language: arguments.Language = None,
    audio_track: arguments.AudioTrack = None,
) -> None:
    """Cut a reel of a video's highlights, and print their times."""
    from chaptering.media.reel import check_reel
    from chaptering.models.highlights.plot import render_highlights_svg
    from chaptering.stages.reel import write_reel

    output = parse_output(output)
    inferred_format = next(
        (name for name, suffix in _FORMAT_SUFFIXES.items() if suffix == storage.get_suffix(output or "")),
        None,
    )
    is_text_output = inferred_format or (
        output and storage.is_stream(output) and not storage.get_suffix(output)
    )
    text_output, reel = (output, None) if is_text_output else (None, output)
    format = (format or inferred_format or "text").lower()
    if format not in _FORMAT_SUFFIXES:
        raise UsageError(
            f"no format of highlights is named {format!r}; choose from {', '.join(_FORMAT_SUFFIXES)}"
        )
    if plot and storage.get_suffix(plot) != ".svg" and not storage.is_stream(plot):
        raise UsageError(f"{plot}: the --picture path must end in .svg")
    if reel:
        check_reel(video, reel)
    check_outputs([output, plot], [video, transcript, config])
    reel_options = {"length": length, "spread": spread}
    options = arguments.build_options(highlights=reel_options, language=language, audio_track=audio_track)
    pipeline = Pipeline(load_settings(model, config), reels_only=True)
    [recording] = run_with_progress(pipeline, [create_recording(video, options, transcript)])
    if recording.failure:
        raise Exit(1)
    assert recording.highlights and recording.duration
    for fallback in recording.fallbacks:
        print_warning(fallback)
    content = format_highlights_json(recording) + "\n" if format == "json" else _format_segments(recording)
    write_content(text_output, content.encode(errors="replace"))
    if plot:
        write_content(plot, render_highlights_svg(recording.highlights, recording.duration).encode())
    if reel:
        with console.status("cutting the reel"), storage.atomic_write(reel, preserve_attributes=True) as path:
            write_reel(recording, str(path))


def _format_segments(recording: Recording) -> str:
    assert recording.highlights
    return "".join(
        f"{format_timestamp(segment.start)} {format_timestamp(segment.end)} {segment.score:.2f}\n"
        for segment in recording.highlights.segments
    )
