"""Replica operations. Each takes a `ProgressCallback` last, so that `partial` turns it into a `Task`."""

import time
from collections.abc import Sequence

from chaptering.core.errors import InputError
from chaptering.core.recording import Chapter, Recording
from chaptering.media.probe import MediaInfo, probe_media
from chaptering.stages.base import Progress, ProgressCallback

_THUMBNAIL_MAX_PIXELS = 320


def ping(on_progress: ProgressCallback) -> None:
    """Do nothing; a completed call shows that a replica responds."""


def probe(media: str, on_progress: ProgressCallback) -> MediaInfo:
    return probe_media(media)


def create_thumbnail(media: str, start: float, end: float, on_progress: ProgressCallback) -> bytes:
    from chaptering.media.thumbnails import encode_jpeg, select_thumbnails

    [(_, image)] = select_thumbnails(media, [Chapter(start, end, "")], _THUMBNAIL_MAX_PIXELS)
    return encode_jpeg(image)


def write_embedded_copy(
    media: str, chapters: Sequence[Chapter], output: str, on_progress: ProgressCallback
) -> None:
    from chaptering.media.write_chapters import embed_chapters

    embed_chapters(media, chapters, output)


def get_capabilities(media: str, on_progress: ProgressCallback) -> dict[str, bool]:
    from chaptering.media.preview import is_browser_playable
    from chaptering.media.write_chapters import check_embedding

    try:
        check_embedding(media, None)
        can_embed = True
    except InputError:
        can_embed = False
    return {"is_browser_playable": is_browser_playable(media), "can_embed": can_embed}


def write_preview(media: str, output: str, track: int | None, on_progress: ProgressCallback) -> None:
    from chaptering.media import preview

    report_time = time.monotonic()

    def report_progress(fraction: float) -> None:
        nonlocal report_time
        if time.monotonic() > report_time + 1:
            report_time = time.monotonic()
            on_progress(Progress("", "preview", fraction))

    preview.write_preview(media, output, track, report_progress)


def write_reel(recording: Recording, output: str, on_progress: ProgressCallback) -> None:
    from chaptering.stages import reel

    reel.write_reel(recording, output, lambda fraction: on_progress(Progress(recording.id, "reel", fraction)))
