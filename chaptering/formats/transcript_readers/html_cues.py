"""Readers for SAMI captions and HTML transcripts. Both omit closing tags, so neither parses as XML."""

import html
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, pairwise

from chaptering.core.recording import Segment
from chaptering.formats.parsing import collect_cues, parse_seconds, validate_memory_estimate
from chaptering.formats.speakers import normalize_speaker
from chaptering.formats.timestamps import TIMESTAMP_PATTERN
from chaptering.formats.transcript_readers.base import ParsedCues, iter_sections
from chaptering.formats.transcript_readers.timed_lines import read_timed_lines

_SAMI = re.compile(r"(?i)<sami[\s>]|<sync\s+start\s*=")
_HTML = re.compile(
    r"(?i)\s*+(?:<\?xml[^<>]*>\s*+)?(?:<!--[^<>]*>\s*+)*+"
    r"<(?:!doctype html|html|head|meta|body|cite|time|p|b|strong|span|div|section|article|main|h\d)[\s>]"
)
_HIDDEN = re.compile(r"(?is)<!--.*?(?:-->|\Z)|<(script|style|title|nav|footer|rt)\b.*?(?:</\1\s*>|\Z)")
_TAG = re.compile(r"<[/!?]?[a-zA-Z][^<>]*>")
_LINE_BREAK = re.compile(r"(?i)<(?:br|/?(?:p|div|li|tr|h\d))\b[^<>]*>")
_HEADING = re.compile(r"(?i)<h\d[^<>]*>[^<]*(?<!\d)</h\d>")
_SAMI_TAG = re.compile(r"(?i)<(sync|p|/body)\b([^<>]*)>")
_ATTRIBUTE = re.compile(r"""\b(\w++)\s*+=\s*+["']?([^\s"'>]*)""")
_CITE_OR_TIME = re.compile(
    rf"(?i)<cite\b[^<>]*>(?P<speaker>(?:[^<]|</?(?:b|strong|span|a)\b[^<>]*>)*+)</cite>"
    rf"|<time\b[^<>]*>[\s\[(]*+(?P<time>{TIMESTAMP_PATTERN})[\s\])]*+</time>"
)


def read_sami(text: str) -> ParsedCues | None:
    """Read the language class that has the most cues. A cue ends at that class's next `SYNC`."""
    if not _SAMI.search(text[:5000]):
        return None
    validate_memory_estimate(text, {"<": 200})
    cues_by_class: dict[str, list[Segment]] = {}
    start, speaker, cue_counts = None, None, Counter[str]()
    for tag, content in iter_sections(_SAMI_TAG.finditer(_HIDDEN.sub("", text))):
        attributes = {name.lower(): value for name, value in _ATTRIBUTE.findall(tag[2])}
        cue_text, name = _extract_text(content), tag[1].lower()
        if name == "sync":
            start = parse_seconds(attributes.get("start", "").removesuffix("ms"), 1000)
        if attributes.get("id", "").lower() == "source":
            speaker = normalize_speaker(cue_text)
        elif start is not None and (name == "p" or (name == "sync" and content.strip())):
            language_class = attributes.get("class", "").lower()
            cues_by_class.setdefault(language_class, []).append(Segment(start, None, cue_text, speaker))
            cue_counts[language_class] += bool(cue_text and language_class)
    if not cue_counts:
        return ParsedCues([])
    language_class = cue_counts.most_common(1)[0][0]
    shared_cues = cues_by_class.get("", []) if language_class else []
    cues = sorted(cues_by_class[language_class] + shared_cues, key=lambda cue: cue.start)
    ended_cues = (
        replace(cue, end=following.start) if following and following.start > cue.start else cue
        for cue, following in pairwise(chain(cues, [None]))
        if cue and cue.text
    )
    style = re.search(rf"(?i)\.{re.escape(language_class)}\s*\{{[^{{}}]*?lang:\s*([\w-]+)", text[:5000])
    # Korean files customarily declare `kr-KR`.
    language = style and re.sub(r"(?i)^kr\b", "ko", style[1])
    return ParsedCues(collect_cues(ended_cues), None, language, timeline_hour_seconds=3600)


def read_html(text: str) -> ParsedCues | None:
    """Read Podcasting 2.0's `cite`, `time` and `p` elements, or else the page's text as timed lines."""
    if not (_HTML.match(text) or re.match(r"(?i)[^<]{1,500}<(?:cite|time)>", text)):
        return None
    validate_memory_estimate(text, {"<": 200})
    body = _HEADING.sub("\n", _HIDDEN.sub("", text))
    cues = collect_cues(_iter_podcast_cues(body))
    parsed = ParsedCues(cues) if cues else read_timed_lines(_extract_text(body) + "\n")
    if not parsed:
        raise ValueError("HTML with no timed text is not a transcript")
    language = re.search(r"""(?i)<html[^<>]*\slang=["']?([\w-]+)""", text[:2000])
    return replace(parsed, language=language and language[1])


def _iter_podcast_cues(body: str) -> Iterator[Segment]:
    start, speaker = None, None
    for element, content in iter_sections(_CITE_OR_TIME.finditer(body)):
        if element["time"]:
            start = parse_seconds(element["time"])
        else:
            speaker = normalize_speaker(_extract_text(element["speaker"]))
        if start is not None and (cue_text := _extract_text(content).lstrip(": \n")):
            yield Segment(start, None, cue_text, speaker)


def _extract_text(markup: str) -> str:
    """Return the text of `markup`, with a line feed for each line break and block element."""
    text = html.unescape(_TAG.sub("", _LINE_BREAK.sub("\n", markup.replace("\n", " "))))
    return text.replace("\xa0", " ").strip()
