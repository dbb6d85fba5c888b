"""An RSS document, parsed so that elements can be added to its items while all other text stays."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import Element, ParseError, TreeBuilder
from xml.sax.saxutils import quoteattr

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from chaptering import storage
from chaptering.core.text_encoding import decode_text
from chaptering.formats.parsing import validate_text_size, wrap_input_errors

# The specification's former address is still in use, and readers must accept it.
PODCAST_NAMESPACES = (
    "https://podcastindex.org/namespace/1.0",
    "https://github.com/Podcastindex-org/podcast-namespace/blob/main/docs/1.0.md",
)
_ENCODING_PATTERN = re.compile(r"""\s*(<\?xml[^>]*?encoding\s*=\s*["'])([\w.:-]+)""")

PodcastTag = tuple[str, dict[str, str]]  # The name of an element without its prefix, and its attributes.


@dataclass(frozen=True)
class RssDocument:
    content: bytes  # UTF-8.
    channel: Element
    root_offset: int  # Of `<rss`, in `content`.
    item_end_offsets: dict[Element, int]  # Of each `</item>`.
    podcast_namespaces: list[tuple[bool, str]]  # Each binding of that prefix: is it on the root, and its URI.

    def add_podcast_tags(self, tags_by_item: Mapping[Element, list[PodcastTag]]) -> bytes:
        """Return `content` with the tags at the end of their items, and with their namespace declared."""
        declaration = f" xmlns:podcast={quoteattr(PODCAST_NAMESPACES[0])}"
        has_conflict = any(uri not in PODCAST_NAMESPACES for _, uri in self.podcast_namespaces)
        insertions = {
            self.item_end_offsets[item]: "".join(_format_tag(tag, declaration * has_conflict) for tag in tags)
            for item, tags in tags_by_item.items()
            if tags
        }
        if insertions and not has_conflict and not any(on_root for on_root, _ in self.podcast_namespaces):
            insertions[self.root_offset + len("<rss")] = declaration
        parts, position = [], 0
        for offset, text in sorted(insertions.items()):
            parts += [self.content[position:offset], text.encode()]
            position = offset
        return b"".join([*parts, self.content[position:]])


def read_rss(location: str) -> RssDocument:
    """Read the feed at `location`. Entity definitions are rejected, and no DTD is fetched."""
    with wrap_input_errors(location):
        original = storage.read_bytes(location)
        validate_text_size(len(original))
        content = _convert_to_utf8(original, location)
        builder = _OffsetTreeBuilder()
        try:
            builder.parser.feed(content)
            root = builder.parser.close()
        except DefusedXmlException:
            raise ValueError("XML that defines entities is not read") from None
        except ParseError as error:
            raise ValueError(f"not an RSS feed, or not valid XML: {error}") from None
        if root.tag != "rss" or (channel := root.find("channel")) is None:
            raise ValueError(f"not an RSS feed: expected <rss> with a <channel>, got <{root.tag[:60]}>")
    assert builder.root_offset is not None
    return RssDocument(
        content, channel, builder.root_offset, builder.item_end_offsets, builder.podcast_namespaces
    )


class _OffsetTreeBuilder(TreeBuilder):
    def __init__(self) -> None:
        super().__init__()
        self.root_offset: int | None = None
        self.item_end_offsets: dict[Element, int] = {}
        self.podcast_namespaces: list[tuple[bool, str]] = []
        self.parser = DefusedXMLParser(target=self, encoding="utf-8")

    def start_ns(self, prefix: str, uri: str) -> None:
        if prefix == "podcast":
            self.podcast_namespaces.append((self.root_offset is None, uri))

    def start(self, tag: Any, attributes: Any, /) -> Element:
        if self.root_offset is None:
            self.root_offset = self.parser.parser.CurrentByteIndex
        return super().start(tag, attributes)

    def end(self, tag: str, /) -> Element:
        element = super().end(tag)
        if tag == "item":
            self.item_end_offsets[element] = self.parser.parser.CurrentByteIndex
        return element


def _convert_to_utf8(content: bytes, location: str) -> bytes:
    """Decode `content` as its XML declaration says, or else as any text file, and declare UTF-8."""
    text = None
    if declaration := _ENCODING_PATTERN.match(content[:200].decode("latin-1")):
        with suppress(LookupError, UnicodeError):
            text = content.decode(declaration[2])
    if not (text and text.lstrip().startswith("<")):
        text = decode_text(content, location)
    text = text.lstrip("\ufeff \t\r\n")
    if (declaration := _ENCODING_PATTERN.match(text)) and declaration[2].upper() != "UTF-8":
        text = f"{declaration[1]}UTF-8{text[declaration.end() :]}"
    return text.encode()


def _format_tag(tag: PodcastTag, declaration: str) -> str:
    attributes = "".join(f" {name}={quoteattr(value)}" for name, value in tag[1].items())
    return f"<podcast:{tag[0]}{declaration}{attributes}/>"
