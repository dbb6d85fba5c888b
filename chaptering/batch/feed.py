"""A podcast feed as a batch: its episodes are the inputs, and a copy of it links to the exports."""

import json
from contextlib import suppress
from itertools import chain

from chaptering import storage
from chaptering.batch.config import BatchConfig
from chaptering.batch.inputs import Input
from chaptering.batch.output_layout import OutputLayout
from chaptering.batch.parquet_export import map_with_retry
from chaptering.core.errors import InputError
from chaptering.core.options import MAX_CONTEXT_CHARACTERS
from chaptering.core.redaction import redact_credentials
from chaptering.datasets.example import ErrorHandler
from chaptering.datasets.feed import Episode, Feed
from chaptering.datasets.rss import PodcastTag
from chaptering.execution.retry import call_with_retry
from chaptering.formats.captions import format_vtt
from chaptering.formats.chapters import FORMATS

FEED_FILE = "feed.xml"
CHAPTERS_EXPORT, TRANSCRIPT_EXPORT = FEED_EXPORTS = ("podcasting", "transcript-vtt")


def build_episode_inputs(feed: Feed, on_error: ErrorHandler) -> list[Input]:
    """Return an input for each episode without chapters. Pass each unusable link's error to `on_error`."""
    inputs = {}
    for episode in feed.episodes:
        try:
            if not episode.has_chapters:
                inputs[episode.id] = _build_input(feed, episode)
        except InputError as error:
            on_error(error)
    return list(inputs.values())


def write_feed(feed: Feed, job: BatchConfig, base_url: str) -> int:
    """Write `feed`, with links under `base_url` to the exports of `job`. Return the linked episode count."""
    layout, public_layout = OutputLayout(job.output_location), OutputLayout(base_url)
    export_sizes = {file.location: file.size for file in storage.list_files(layout / "exports")}
    episodes = [
        episode
        for episode in feed.episodes
        if not episode.has_chapters
        and all(layout.locate_export(episode.id, kind) in export_sizes for kind in FEED_EXPORTS)
    ]

    def build_tags(episode: Episode) -> list[PodcastTag]:
        result = json.loads(storage.read_bytes(layout.locate_result(episode.id)))
        chapters_url = public_layout.locate_export(episode.id, CHAPTERS_EXPORT)
        tags = [("chapters", {"url": chapters_url, "type": FORMATS[CHAPTERS_EXPORT].media_type})]
        has_cues = export_sizes[layout.locate_export(episode.id, TRANSCRIPT_EXPORT)] > len(format_vtt([]))
        if has_cues and result.get("transcript_source") in ("speech_recognition", "subtitle_track"):
            url = public_layout.locate_export(episode.id, TRANSCRIPT_EXPORT)
            language = {"language": result["language"]} if result["language"] else {}
            tags.append(("transcript", {"url": url, "type": "text/vtt", "rel": "captions"} | language))
        return tags

    tags = chain.from_iterable(map_with_retry(build_tags, episodes, job.retry_timeout_seconds))
    content = feed.document.add_podcast_tags(
        dict(zip((episode.item for episode in episodes), tags, strict=True))
    )
    call_with_retry(lambda: storage.write_output(layout / FEED_FILE, content), job.retry_timeout_seconds)
    return len(episodes)


def _build_input(feed: Feed, episode: Episode) -> Input:
    transcript = None
    with suppress(InputError):  # The audio is transcribed instead.
        transcript = feed.locate(episode.transcript_link) if episode.transcript_link else None
    context = f"{episode.title}\n{episode.notes}".strip()[:MAX_CONTEXT_CHARACTERS]
    return Input(
        episode.id,
        feed.locate(episode.enclosure_link),
        transcript,
        size=0,
        # An ETag would cost a request per episode, and it changes whenever a host inserts other ads.
        version=episode.enclosure_length,
        transcript_is_sidecar=True,
        options={"context": context} if context else None,
        metadata={"show": feed.title, "title": episode.title, "guid": redact_credentials(episode.guid)},
    )
