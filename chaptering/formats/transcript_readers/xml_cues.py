"""Readers for TTML, with its EBU-TT, iTT and Apple Podcasts profiles, and for YouTube's XML."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element

from chaptering.core.recording import Segment
from chaptering.formats.parsing import collect_cues, is_xml, parse_seconds, parse_xml
from chaptering.formats.speakers import normalize_speaker
from chaptering.formats.subtitles import strip_markup
from chaptering.formats.timecode import shift_cues
from chaptering.formats.transcript_readers.base import ParsedCues


def read_xml(text: str) -> ParsedCues | None:
    if not is_xml(text):
        return None
    root = parse_xml(text)
    if root.tag == "tt":
        return replace(_read_ttml(root), language=root.get("lang"))
    if root.tag in ("timedtext", "transcript"):
        return ParsedCues(collect_cues(_parse_timedtext_cues(root)), language=root.get("lang"))
    raise ValueError(f"XML that starts with <{root.tag}> is not a transcript")


def _read_ttml(root: Element) -> ParsedCues:
    parse_time = _create_time_parser(root)
    is_absolute = _has_absolute_times(root, parse_time)
    agent_names = {agent.get("id"): agent.findtext("name") for agent in root.iter("agent")}

    def iter_cues(element: Element, parent: Segment, is_timed: bool) -> Iterator[Segment]:
        """Yield the cues under `element`, which inherits the times and the speaker of `parent`."""
        origin, start, end = 0 if is_absolute else parent.start, parent.start, parent.end
        if "begin" in element.attrib:
            start = parse_seconds(origin + parse_time(element.attrib["begin"]))
        if "end" in element.attrib:
            end = parse_seconds(origin + parse_time(element.attrib["end"]))
        elif "dur" in element.attrib:
            end = parse_seconds(start + parse_time(element.attrib["dur"]))
        agent = element.get("agent")
        cue = Segment(
            start, end, "", normalize_speaker(agent_names.get(agent) or agent) if agent else parent.speaker
        )
        is_timed = is_timed or bool(element.attrib.keys() & {"begin", "end", "dur"})
        # Apple Podcasts marks each sentence and word as a `unit`, and puts no spaces between them.
        if is_timed and element.tag in ("p", "span") and not any("unit" in child.attrib for child in element):
            yield replace(cue, text=_extract_text(element).strip())
        else:
            for child in element:
                yield from iter_cues(child, cue, is_timed)

    cues = collect_cues(
        cue for body in root.findall("body") for cue in iter_cues(body, Segment(0.0, None, ""), False)
    )
    if stated_origin := (root.findtext("head//documentStartOfProgramme") or "").strip():
        origin = parse_time(stated_origin)
        # Earlier cues identify the programme. Some converters shift the cues and keep the metadata.
        if programme_cues := [cue for cue in cues if cue.start >= origin or (cue.end or 0) > origin]:
            cues = shift_cues(programme_cues, origin)
        if origin:
            return ParsedCues(cues)
    return ParsedCues(cues, timeline_hour_seconds=parse_time("01:00:00:00"))


def _create_time_parser(root: Element) -> Callable[[str], float]:
    """Return a function that converts a time expression of the document `root` to seconds."""
    numerator, _, denominator = root.get("frameRateMultiplier", "1 1").partition(" ")
    multiplier = _parse_rate(numerator) / _parse_rate(denominator)
    frame_rate = _parse_rate(root.get("frameRate", "30")) * multiplier
    tick_rate = _parse_rate(root.get("tickRate", str(frame_rate if "frameRate" in root.attrib else 1)))
    units_per_second = {"h": 1 / 3600, "m": 1 / 60, "s": 1, "ms": 1000, "f": frame_rate, "t": tick_rate}
    # Non-drop timecode counts frames, so at 29.97 fps its second lasts 1.001 s.
    is_non_drop = root.get("timeBase") == "smpte" and root.get("dropMode", "nonDrop") == "nonDrop"

    def parse_time(value: str) -> float:
        if offset := re.fullmatch(r"([\d.]+)(h|ms|m|s|f|t)", value.strip()):
            return parse_seconds(float(offset[1]), units_per_second[offset[2]])
        if timecode := re.fullmatch(r"(\d+:\d+:\d+)[:;]([\d.]+)", value.strip()):
            clock_seconds = parse_seconds(timecode[1], multiplier if is_non_drop else 1)
            return clock_seconds + parse_seconds(timecode[2], frame_rate)
        return parse_seconds(value)

    return parse_time


def _has_absolute_times(root: Element, parse_time: Callable[[str], float]) -> bool:
    """Return whether nested times count from the document's start, and not from their parent's."""
    if root.get("markerMode") == "discontinuous" or any("unit" in span.attrib for span in root.iter("span")):
        return True
    exceeds_parent = False
    for parent in root.iter():
        if not (child_begins := [child.attrib["begin"] for child in parent if "begin" in child.attrib]):
            continue
        start, child_starts = parse_time(parent.get("begin", "0")), list(map(parse_time, child_begins))
        if min(child_starts) < start:
            return False
        if "end" in parent.attrib and start + max(child_starts) >= parse_time(parent.attrib["end"]):
            exceeds_parent = True
    return exceeds_parent


def _parse_rate(text: str) -> float:
    if not 1e-9 < (rate := float(text)) < 1e12:
        raise ValueError(f"{text!r} is not a rate")
    return rate


def _extract_text(element: Element) -> str:
    if element.tag in ("br", "metadata"):
        return "\n"
    parts = [(element.text or "").replace("\n", " ")]
    for child in element:
        parts += [_extract_text(child), (child.tail or "").replace("\n", " ")]
    return "".join(parts)


def _parse_timedtext_cues(root: Element) -> list[Segment]:
    """Parse YouTube's older XML: srv1, in seconds, and srv3, in milliseconds."""
    cues = []
    for tag, start_key, duration_key, units_per_second in (
        ("text", "start", "dur", 1),
        ("p", "t", "d", 1000),
    ):
        for element in root.iter(tag):
            start = parse_seconds(element.get(start_key), units_per_second)
            end = (
                start + parse_seconds(element.attrib[duration_key], units_per_second)
                if element.get(duration_key)
                else None
            )
            cues.append(Segment(start, end, strip_markup("".join(element.itertext()))))
    return cues
