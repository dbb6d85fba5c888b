from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from chaptering.cli.output import FormatsOption, OutputOption, OverwriteOption, ResultWriter
from chaptering.core.errors import UsageError
from chaptering.formats.chapters import read_results
from chaptering.formats.markers import DEFAULT_FRAME_RATE
from chaptering.formats.parsing import parse_seconds
from chaptering.formats.result import probe_source_media
from chaptering.formats.timecode import Timebase, parse_frame_rate

if TYPE_CHECKING:
    from chaptering.media.probe import MediaInfo


def export(
    chapters: Annotated[
        str, Argument(help="A chapter file, description text, or media with chapters in it.")
    ],
    format: FormatsOption = None,
    output: OutputOption = None,
    media: Annotated[
        str | None,
        Option("--media", metavar="FILE", help="The recording: its length, frame rate and timecode."),
    ] = None,
    duration: Annotated[
        str | None, Option("--duration", metavar="TIME", help="The recording's length, such as 1:02:03.")
    ] = None,
    frame_rate: Annotated[
        str | None, Option("--frame-rate", metavar="FPS", help="For markers: 25, 29.97 or 30000/1001.")
    ] = None,
    start_timecode: Annotated[
        str | None,
        Option("--start-timecode", metavar="TIMECODE", help="For markers: where the timeline starts."),
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Convert chapters from one format to another, without changing them."""
    ResultWriter(format, output)  # Validates the options before any file is read.
    try:
        duration_seconds = parse_seconds(duration) if duration else None
        parsed_frame_rate = parse_frame_rate(frame_rate) if frame_rate else None
        if start_timecode:
            Timebase.from_timecode(start_timecode, parsed_frame_rate or DEFAULT_FRAME_RATE)
    except ValueError as error:
        raise UsageError(str(error)) from None

    def apply_timebase_options(info: "MediaInfo | None") -> "MediaInfo | None":
        if not (parsed_frame_rate or start_timecode):
            return info
        from chaptering.media.probe import MediaInfo

        info = info or MediaInfo(0.0)
        return replace(
            info,
            frame_rate=parsed_frame_rate or info.frame_rate,
            start_timecode=start_timecode or info.start_timecode,
        )

    media_info = None
    if media:
        from chaptering.media.probe import probe_media

        media_info = probe_media(media)
    results = read_results(
        chapters,
        duration_seconds or (media_info.duration if media_info else None),
        apply_timebase_options(media_info),
    )
    with ResultWriter(format, output, has_multiple_results=len(results) > 1) as writer:
        writer.prepare(results, [chapters, media, *(result.source for result in results)], overwrite)
        for index, result in enumerate(results):
            writer.write(
                index,
                result,
                apply_timebase_options(media_info or probe_source_media(result.source))
                if writer.has_frames
                else None,
            )
