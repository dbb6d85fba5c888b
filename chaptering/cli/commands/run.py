from collections import Counter
from dataclasses import replace
from typing import Annotated

from typer import Argument, Exit, Option

from chaptering import storage
from chaptering.cli import arguments
from chaptering.cli.media_outputs import MediaOutputWriter
from chaptering.cli.output import FormatsOption, OutputOption, OverwriteOption, ResultWriter
from chaptering.cli.progress import run_with_progress
from chaptering.core.console import print_error, print_warning
from chaptering.core.errors import InputError, TransientError, UsageError
from chaptering.core.options import Options
from chaptering.core.recording import Recording
from chaptering.core.redaction import strip_secrets
from chaptering.core.text_encoding import normalize_text
from chaptering.execution.pipeline import Pipeline, create_recording
from chaptering.formats.timestamps import parse_timestamp


def run(
    inputs: Annotated[list[str], Argument(help="Video, audio or transcripts, local, s3:// or https://.")],
    model: arguments.Model = None,
    config: arguments.Config = None,
    transcript: Annotated[
        str | None, Option("--transcript", metavar="FILE", help="A transcript to use instead of ASR.")
    ] = None,
    slides: Annotated[
        str | None, Option("--slides", metavar="FILE", help="The video's deck as a PDF, for its exact text.")
    ] = None,
    format: FormatsOption = None,
    output: OutputOption = None,
    chapters: arguments.Count = None,
    min_length: arguments.MinLength = None,
    language: arguments.Language = None,
    audio_track: arguments.AudioTrack = None,
    starts: Annotated[
        str | None, Option("--starts", metavar="TIMES", help="Write titles for these, as in 0:00,4:30,12:05.")
    ] = None,
    titles: Annotated[
        str | None, Option("--titles", metavar="FILE", help="Find the starts of these titles, one per line.")
    ] = None,
    llm: arguments.Llm = None,
    llm_url: arguments.LlmUrl = None,
    summaries: arguments.Summaries = False,
    title_language: arguments.TitleLanguage = None,
    style: arguments.Style = None,
    glossary: arguments.Glossary = None,
    context: arguments.Context = None,
    examples: arguments.Examples = None,
    depth: arguments.Depth = None,
    embed: Annotated[
        bool, Option("--embed", help="Save a copy with the chapters in it: --output, or NAME.chapters.EXT.")
    ] = False,
    in_place: Annotated[bool, Option("--in-place", help="With --embed, replace the media itself.")] = False,
    overwrite: OverwriteOption = False,
    thumbnails: Annotated[
        str | None, Option("--thumbnails", metavar="DIRECTORY", help="Save an image of each chapter.")
    ] = None,
) -> None:
    """Chapter videos, podcasts or transcripts."""
    has_multiple_inputs = len(inputs) > 1
    if has_multiple_inputs and (transcript or slides or starts or titles):
        raise UsageError("--transcript, --slides, --starts and --titles belong to one input")
    options = arguments.build_options(
        chapters=chapters,
        min_length=min_length,
        language=language,
        audio_track=audio_track,
        starts=None if starts is None else _parse_starts(starts),
        titles=None if titles is None else _read_titles(titles),
        summaries=summaries,
        title_language=title_language,
        style=style,
        glossary=glossary,
        context=context,
        examples=arguments.load_examples(examples),
        depth=depth,
    )
    media_writer = MediaOutputWriter(inputs, embed, in_place, output, thumbnails)
    result_writer = ResultWriter(format, media_writer.chapters_output, has_multiple_inputs)
    pipeline = Pipeline(arguments.build_settings(model, config, llm, llm_url))
    recordings = _create_recordings(inputs, options, transcript, slides)
    all_inputs = [*inputs, transcript, slides, titles, config]
    result_writer.prepare(recordings, all_inputs, overwrite)
    rejected_sources = media_writer.prepare(all_inputs, overwrite)
    pending = {
        index: recording
        for index, recording in enumerate(recordings)
        if recording.source not in rejected_sources
    }

    success_count = 0
    with result_writer:
        try:
            finished_recordings = run_with_progress(pipeline, list(pending.values()))
            for index, recording in zip(list(pending), finished_recordings, strict=True):
                del pending[index]
                if recording.failure:
                    continue
                for fallback in recording.fallbacks:
                    print_warning(f"{recording.source}: {fallback}")
                try:
                    result_writer.write(index, pipeline.result(recording))
                    media_writer.write(recording)
                    success_count += 1
                except (InputError, TransientError) as error:
                    print_error(str(error))
        except KeyboardInterrupt:  # Results are yielded in order, so finished ones may be behind a slow one.
            for index, recording in pending.items():
                if recording.chapters is not None and not recording.failure:
                    result_writer.write(index, pipeline.result(recording))
            raise
    raise Exit(int(success_count < len(inputs)))


def _create_recordings(
    inputs: list[str], options: Options, transcript: str | None, slides: str | None
) -> list[Recording]:
    """Create a recording per input. Its id is the file name, or the full path if the name is not unique."""
    recordings = [create_recording(source, options, transcript, slides) for source in inputs]
    id_counts = Counter(recording.id for recording in recordings)
    return [
        replace(recording, id=strip_secrets(recording.source)) if id_counts[recording.id] > 1 else recording
        for recording in recordings
    ]


def _parse_starts(text: str) -> list[float]:
    try:
        return [parse_timestamp(time) for time in text.replace(",", " ").split()]
    except ValueError as error:
        raise UsageError(f"--starts: {error}") from None


def _read_titles(location: str) -> list[str]:
    lines = normalize_text(storage.read_text(location)).splitlines()
    return [line.strip() for line in lines if line.strip()]
