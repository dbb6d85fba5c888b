"""The episodes of a podcast feed. A feed is untrusted, so its links are read only over HTTP."""

import html
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urljoin
from xml.etree.ElementTree import Element

from chaptering import storage
from chaptering.core.errors import ErrorCode, InputError
from chaptering.core.redaction import strip_secrets
from chaptering.datasets.example import ErrorHandler, handle_record_errors
from chaptering.datasets.jsonl import is_json_lines
from chaptering.datasets.rss import PODCAST_NAMESPACES, RssDocument, read_rss
from chaptering.execution.stage_outputs import compute_fingerprint
from chaptering.formats.chapters import parse_results
from chaptering.formats.parsing import parse_language_code, read_document
from chaptering.formats.transcripts import read_transcript
from chaptering.storage.urls import is_public_host, restrict_url

# In order of preference. Plain text and HTML transcripts have no reliable times.
_TRANSCRIPT_TYPES = ("text/vtt", "application/x-subrip", "application/srt", "text/srt", "application/json")
_ITUNES = "{http://www.itunes.com/dtds/podcast-1.0.dtd}"
_NOTES_TAGS = ("description", "{http://purl.org/rss/1.0/modules/content/}encoded", _ITUNES + "summary")
_INLINE_CHAPTERS_PATH = "{*}chapters/{*}chapter"  # Podlove Simple Chapters.
_MARKUP_PATTERN = re.compile(r"<[/!a-zA-Z][^<>]*>")


@dataclass(frozen=True)
class Episode:
    """An item that has an enclosure. Its links are as the feed has them; `Feed.locate` resolves them."""

    id: str  # A hash of the `guid`, so it is a safe file name.
    item: Element
    guid: str
    title: str
    notes: str
    enclosure_link: str
    enclosure_length: str
    transcript_link: str | None
    chapters_link: str | None

    @property
    def inline_chapters(self) -> list[dict[str, str]]:
        return [chapter.attrib for chapter in self.item.findall(_INLINE_CHAPTERS_PATH)]

    @property
    def has_chapters(self) -> bool:
        return bool(self.chapters_link or self.inline_chapters)


@dataclass(frozen=True)
class Feed:
    location: str
    document: RssDocument
    title: str
    episodes: list[Episode]
    is_public: bool  # It came from a public host, so its links may not lead into a private network.

    def locate(self, link: str) -> str:
        """Return the storage location of `link`. Raise `InputError` unless it is an HTTP URL."""
        with suppress(ValueError):
            if storage.is_url(url := urljoin(self.location if storage.is_url(self.location) else "", link)):
                return restrict_url(url, public_only=self.is_public)
        raise InputError(
            link[:200], "a feed's links must be http:// or https:// URLs", ErrorCode.ACCESS_DENIED
        )


def is_feed(location: str) -> bool:
    """Return whether the dataset at `location` is a feed, from its name alone."""
    has_feed_suffix = storage.get_suffix(location) in (".xml", ".rss")
    return has_feed_suffix or (storage.is_url(location) and not is_json_lines(location))


def read_feed(location: str) -> Feed:
    is_public = storage.is_url(location) and is_public_host(location)
    document = read_rss(restrict_url(location, public_only=True) if is_public else location)
    channel = document.channel
    language = parse_language_code(channel.findtext("language"))
    items = [item for item in channel.findall("item") if _get_enclosure(item)]
    guid_counts = Counter(_get_text(item, "guid") for item in items)
    episodes = [_parse_episode(item, language, guid_counts) for item in items]
    return Feed(location, document, _get_text(channel, "title"), episodes, is_public)


def read_feed_records(
    location: str, on_error: ErrorHandler, include_inputs: bool
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the location and dataset fields of each episode whose chapters are linked, inline or embedded."""
    feed = read_feed(location)
    for episode in {episode.id: episode for episode in feed.episodes}.values():
        record_location = f"{strip_secrets(location)}, episode {episode.title or episode.id!r}"
        with handle_record_errors(record_location, on_error):
            if fields := _read_episode_fields(feed, episode, include_inputs):
                yield record_location, fields


def _read_episode_fields(feed: Feed, episode: Episode, include_inputs: bool) -> dict[str, Any] | None:
    from chaptering.media.probe import probe_media
    from chaptering.media.read_chapters import read_embedded_chapters

    media = feed.locate(episode.enclosure_link)
    duration = probe_media(media).duration
    chapters: list[dict[str, Any]] = episode.inline_chapters
    if episode.chapters_link:
        url = feed.locate(episode.chapters_link)
        result = parse_results(read_document(url), strip_secrets(url), duration)[0]
        chapters = [chapter.to_dict() for chapter in result.chapters]
    elif not chapters:
        chapters = [chapter.to_dict() for chapter in read_embedded_chapters(media)]
    if len(chapters) < 2:
        return None
    fields = {
        "id": episode.id,
        "show": feed.title,
        "media": media,
        "duration": duration,
        "chapters": chapters,
    }
    if include_inputs and episode.transcript_link:
        with suppress(InputError):  # The audio is transcribed instead.
            transcript = read_transcript(feed.locate(episode.transcript_link))
            fields["transcript"] = [segment.to_dict() for segment in transcript.segments]
            fields["language"] = transcript.language
    return fields


def _parse_episode(item: Element, language: str | None, guid_counts: Counter[str]) -> Episode:
    guid, enclosure = _get_text(item, "guid"), _get_enclosure(item)
    link = enclosure["url"].strip()
    id = compute_fingerprint(guid) if guid and guid_counts[guid] == 1 else compute_fingerprint(guid, link)
    transcripts = [
        (_TRANSCRIPT_TYPES.index(media_type), tag["url"].strip())
        for tag in _find_podcast_tags(item, "transcript")
        if (media_type := tag.get("type", "").partition(";")[0].strip().lower()) in _TRANSCRIPT_TYPES
        and (not language or parse_language_code(tag.get("language")) in (None, language))
    ]
    return Episode(
        id=id[:16],
        item=item,
        guid=guid,
        title=_get_text(item, "title") or _get_text(item, _ITUNES + "title"),
        notes=max((_strip_html(_get_text(item, tag)) for tag in _NOTES_TAGS), key=len),
        enclosure_link=link,
        enclosure_length=enclosure.get("length", ""),
        transcript_link=min(transcripts)[1] if transcripts else None,
        chapters_link=next((tag["url"].strip() for tag in _find_podcast_tags(item, "chapters")), None),
    )


def _get_enclosure(item: Element) -> dict[str, str]:
    """Return the attributes of the first audio or video enclosure of `item`, or an empty dictionary."""
    for enclosure in item.findall("enclosure"):
        is_document = enclosure.get("type", "").startswith(("image/", "text/", "application/pdf"))
        if enclosure.get("url", "").strip() and not is_document:
            return enclosure.attrib
    return {}


def _find_podcast_tags(item: Element, name: str) -> list[dict[str, str]]:
    tags = {f"{{{namespace}}}{name}" for namespace in PODCAST_NAMESPACES}
    return [child.attrib for child in item if child.tag in tags and child.get("url", "").strip()]


def _get_text(parent: Element, tag: str) -> str:
    child = parent.find(tag)
    return "" if child is None else " ".join(child.itertext()).strip()


def _strip_html(text: str) -> str:
    return " ".join(html.unescape(_MARKUP_PATTERN.sub(" ", text)).split())
