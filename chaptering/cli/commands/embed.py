from typing import Annotated

from typer import Argument, Option

from chaptering.cli.media_outputs import check_embedding_output, write_embedded
from chaptering.core.errors import UsageError


def embed(
    media: Annotated[str, Argument(help="An MP4, M4A, M4B, MOV, MKV, WebM, MP3 or Opus file.")],
    chapters: Annotated[str, Argument(help="A chapter file in any format, or media that has chapters.")],
    output: Annotated[str | None, Option("--output", "-o", metavar="PATH", help="The new file.")] = None,
    in_place: Annotated[bool, Option("--in-place", help="Replace MEDIA itself.")] = False,
) -> None:
    """Write chapters into a media file without re-encoding."""
    if in_place == bool(output):
        raise UsageError("give either --output PATH or --in-place")

    from chaptering.formats.chapters import read_chapters
    from chaptering.media.probe import probe_media

    output = "/dev/stdout" if output == "-" else output or None
    check_embedding_output(media, output, [media, chapters])
    media_info = probe_media(media)
    write_embedded(media, read_chapters(chapters, media_info.duration, media_info).chapters, output)
