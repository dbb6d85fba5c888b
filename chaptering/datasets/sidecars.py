"""Assigns files to the media that they are named after, as `talk.en.vtt` is after `talk.mp4`.

A sidecar's name is the media's name, with or without its suffix, then any tags, then its own suffix.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from posixpath import splitext

from chaptering.datasets.language_tags import parse_language_tag

AMBIGUOUS_SUFFIXES = (".json", ".tsv", ".txt")  # These hold metadata or notes as often as speech.
CHAPTER_SUFFIXES = {".txt", ".json", ".vtt", ".md", ".csv", ".xml", ".psc", ".edl", ".fcpxml"}
CHAPTER_SUFFIXES |= {".ffmetadata", ".ffmeta", ".description"}

_CHAPTERS_TAG = re.compile(r"chapters?(?:-\d+)?")
_CHAPTERS_SEPARATOR = re.compile(r"[-_ ](?=chapters?(?:\.[\w-]+)?$)", re.IGNORECASE)
_OUTPUT_STEM = re.compile(r"(.+)\.(?:chapters(?:-\d+)?|highlights)", re.IGNORECASE)
_METADATA_TAGS = {"info", "meta", "metadata"}
_UNUSED_TAGS = {"forced", "foreign", "signs", "commentary", "live_chat", "highlights"}
_UNUSED_TAGS |= {"old", "new", "bak", "backup", "copy", "draft", "orig", "tmp"}
_TRANSCRIPT_TAGS = {"sdh", "cc", "default", "auto"}


class SidecarKind(Enum):
    TRANSCRIPT = auto()
    CHAPTERS = auto()
    METADATA = auto()
    UNUSED = auto()  # Partial subtitles, backups and other text that is not the complete speech.


@dataclass(frozen=True, slots=True)
class Sidecar:
    location: str
    kind: SidecarKind
    language: str | None = None
    tag_count: int = 0

    @property
    def suffix(self) -> str:
        return splitext(self.location)[1].lower()


class SidecarIndex:
    """The sidecars among `text_locations`, by the file in `media_locations` that each belongs to."""

    def __init__(self, media_locations: Iterable[str], text_locations: Iterable[str]) -> None:
        self._media_locations = set(media_locations)
        self._prefixes = _get_prefixes(self._media_locations)
        # Copies with embedded chapters and reels, if their original is among the media too.
        self.derived_media = {
            location
            for location in self._media_locations
            if (match := _OUTPUT_STEM.fullmatch(splitext(location)[0])) and match[1] in self._prefixes
        }
        self._prefixes -= _get_prefixes(self.derived_media)
        self._sidecars: dict[str, list[Sidecar]] = defaultdict(list)
        self.standalone_texts: set[str] = set()  # Neither sidecars nor outputs of this package.
        for location in text_locations:
            prefix, tags = self._split_tags(location)
            if prefix and (sidecar := _classify_sidecar(location, tags)):
                self._sidecars[prefix].append(sidecar)
            elif not _OUTPUT_STEM.fullmatch(splitext(location)[0]):
                self.standalone_texts.add(location)

    def get_sidecars(self, media_location: str) -> list[Sidecar]:
        if media_location not in self._media_locations:
            return []
        prefixes = dict.fromkeys((media_location, splitext(media_location)[0]))
        return [sidecar for prefix in prefixes for sidecar in self._sidecars.get(prefix, ())]

    def _split_tags(self, location: str) -> tuple[str | None, list[str]]:
        """Return the longest media prefix of `location`, and the lowercase tags that follow it."""
        stem = splitext(location)[0]
        for prefix in (stem, _CHAPTERS_SEPARATOR.sub(".", stem)):
            tags: list[str] = []
            while prefix not in self._prefixes and (tag := splitext(prefix)[1]):
                prefix = prefix.removesuffix(tag)
                tags.insert(0, tag[1:].lower())
            if prefix in self._prefixes:
                return prefix, tags
        return None, []


def select_transcript(sidecars: Iterable[Sidecar], language: str | None = None) -> Sidecar | None:
    """Select the transcript in `language`, else the untagged one.

    Without `language`, an untagged transcript comes first, and tagged ones count only if they all have
    the same language, because the spoken language is not known yet.
    """
    by_language: dict[str | None, list[Sidecar]] = defaultdict(list)
    for sidecar in sorted(sidecars, key=lambda sidecar: sidecar.tag_count):
        if sidecar.kind is SidecarKind.TRANSCRIPT:
            by_language[sidecar.language].append(sidecar)
    candidates = by_language.pop(None, [])
    if language:
        candidates = by_language[parse_language_tag(language) or language] + candidates
    elif len(by_language) == 1:
        candidates += by_language.popitem()[1]
    return min(candidates, key=lambda sidecar: sidecar.suffix in AMBIGUOUS_SUFFIXES, default=None)


def _get_prefixes(media_locations: set[str]) -> set[str]:
    return media_locations | {splitext(location)[0] for location in media_locations}


def _classify_sidecar(location: str, tags: list[str]) -> Sidecar | None:
    """Return None if the tags name another recording, as in `episode.2.srt`."""
    if not tags and _OUTPUT_STEM.fullmatch(stem := splitext(location)[0]):
        tags = [splitext(stem)[1][1:].lower()]  # `talk.chapters.vtt` is no transcript of `talk.chapters.mp4`.
    if _UNUSED_TAGS.intersection(tags):
        return Sidecar(location, SidecarKind.UNUSED)
    if any(map(_CHAPTERS_TAG.fullmatch, tags)):
        return Sidecar(location, SidecarKind.CHAPTERS)
    if _METADATA_TAGS.intersection(tags):
        return Sidecar(location, SidecarKind.METADATA)
    other_tags = [tag for tag in tags if tag not in _TRANSCRIPT_TAGS]
    language = parse_language_tag(other_tags[0]) if other_tags else None
    if other_tags and not language:
        return None
    # After a language, `hi` means hearing impaired and not Hindi.
    kind = SidecarKind.TRANSCRIPT if other_tags[1:] in ([], ["hi"]) else SidecarKind.UNUSED
    return Sidecar(location, kind, language, len(tags))
