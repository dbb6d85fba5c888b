"""Readers and writers of timeline markers for DaVinci Resolve, Premiere Pro and Final Cut Pro."""

import re
from collections.abc import Iterator
from fractions import Fraction
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element, SubElement

from chaptering.core.recording import ChapterMarker
from chaptering.core.result import Result
from chaptering.formats.parsing import parse_seconds
from chaptering.formats.timecode import Timebase, parse_frame_rate, round_frame_rate
from chaptering.formats.writers import add_element, serialize_xml

if TYPE_CHECKING:
    from chaptering.media.probe import MediaInfo

DEFAULT_FRAME_RATE = Fraction(30)
_RESOLVE_START_TIMECODE = "01:00:00:00"  # Where Resolve starts a new timeline.
_EDL_TITLE = re.compile(r"^TITLE: Chapters at (\S+) fps from (\S+)", re.MULTILINE)
_EDL_MARKER = re.compile(r"^\d+ .* (\d\d:\S+) +\d\d:\S+ *\n\s*.*?\|M:(.*?) *\|D:", re.MULTILINE)


def _build_timebase(media: "MediaInfo | None", start: str = "00:00:00:00") -> Timebase:
    rate = round_frame_rate(media.frame_rate) if media and media.frame_rate else DEFAULT_FRAME_RATE
    return Timebase.from_timecode((media and media.start_timecode) or start, rate)


def _get_dimensions(media: "MediaInfo | None") -> dict[str, str]:
    return {"width": str((media and media.width) or 1920), "height": str((media and media.height) or 1080)}


def format_edl(result: Result, media: "MediaInfo | None") -> str:
    """Format `result` as an EDL of DaVinci Resolve markers."""
    timebase = _build_timebase(media, _RESOLVE_START_TIMECODE)
    # An EDL has no field for its rate or its start, so the title records them.
    lines = [f"TITLE: Chapters at {timebase.rate} fps from {timebase.format_timecode(timebase.start_frame)}"]
    lines += [f"FCM: {'DROP FRAME' if timebase.drop_frame else 'NON-DROP FRAME'}", ""]
    for number, chapter in enumerate(result.chapters, 1):
        frame = timebase.start_frame + timebase.to_frames(chapter.start)
        span = f"{timebase.format_timecode(frame)} {timebase.format_timecode(frame + 1)}"
        title = chapter.title.replace("|", "¦")  # `|` delimits fields and has no escape.
        lines += [
            f"{number:03}  001      V     C        {span} {span}",
            f" |C:ResolveColorBlue |M:{title} |D:1",
            "",
        ]
    return "\n".join(lines) + "\n"


def parse_edl(text: str, media: "MediaInfo | None") -> list[ChapterMarker]:
    markers = _EDL_MARKER.findall(text)
    if not markers:
        return []
    if title := _EDL_TITLE.search(text):
        timebase = Timebase.from_timecode(title[2], parse_frame_rate(title[1]))
    elif media and media.frame_rate:
        first_hour = markers[0][0][:2] + (
            ":00:00;00" if re.search(r"FCM: DROP|\d;\d\d ", text) else ":00:00:00"
        )
        timebase = Timebase.from_timecode(
            media.start_timecode or first_hour, round_frame_rate(media.frame_rate)
        )
    else:
        raise ValueError("an EDL does not state its frame rate; convert it with `export --frame-rate`")
    return [
        ChapterMarker(
            _round_seconds((timebase.parse_timecode(timecode) - timebase.start_frame) / timebase.rate),
            title.replace("¦", "|"),
        )
        for timecode, title in markers
    ]


def format_premiere(result: Result, media: "MediaInfo | None") -> str:
    """Format `result` as a sequence in Final Cut Pro 7 XML, which Premiere imports."""
    timebase = _build_timebase(media)
    rate = {
        "timebase": timebase.nominal_rate,
        "ntsc": "TRUE" if timebase.rate.denominator == 1001 else "FALSE",
    }
    root = Element("xmeml", version="4")
    sequence = add_element(root, "sequence", name="Chapters", duration=timebase.to_frames(result.duration))
    add_element(sequence, "rate", **rate)
    start = {"string": timebase.format_timecode(timebase.start_frame), "frame": timebase.start_frame}
    timecode = add_element(
        sequence, "timecode", **start, displayformat="DF" if timebase.drop_frame else "NDF"
    )
    add_element(timecode, "rate", **rate)
    video = SubElement(SubElement(sequence, "media"), "video")
    add_element(
        add_element(SubElement(video, "format"), "samplecharacteristics", **_get_dimensions(media)),
        "rate",
        **rate,
    )
    SubElement(video, "track")
    for chapter in result.chapters:
        span = {"in": timebase.to_frames(chapter.start), "out": -1}
        add_element(sequence, "marker", name=chapter.title, comment=chapter.summary or "", **span)
    return serialize_xml(root, doctype=True)


def parse_premiere(root: Element) -> Iterator[ChapterMarker]:
    if (sequence := root.find(".//sequence")) is None:
        return
    rate = parse_frame_rate(sequence.findtext("rate/timebase", "").strip())
    if sequence.findtext("rate/ntsc", "").strip().upper() == "TRUE":
        rate *= Fraction(1000, 1001)
    for marker in sequence.findall("marker"):
        name, comment = marker.findtext("name", ""), marker.findtext("comment", "")
        yield ChapterMarker(
            _round_seconds(_parse_rational(marker.findtext("in", "")) / rate), name, comment or None
        )


def format_finalcut(result: Result, media: "MediaInfo | None") -> str:
    """Format `result` as an FCPXML project with chapter markers."""
    timebase = _build_timebase(media)

    def format_time(frame_count: int) -> str:
        return (
            f"{frame_count * timebase.rate.denominator}/{timebase.rate.numerator}s" if frame_count else "0s"
        )

    start = format_time(timebase.start_frame)
    duration = format_time(
        max(
            [
                timebase.to_frames(result.duration),
                *(timebase.to_frames(chapter.start) + 1 for chapter in result.chapters),
            ]
        )
    )
    root = Element("fcpxml", version="1.9")
    SubElement(
        SubElement(root, "resources"),
        "format",
        {"id": "r1", "frameDuration": format_time(1)} | _get_dimensions(media),
    )
    project = SubElement(
        SubElement(SubElement(root, "library"), "event", name="Chapters"), "project", name="Chapters"
    )
    timecode = {"tcStart": start, "tcFormat": "DF" if timebase.drop_frame else "NDF"}
    sequence = SubElement(project, "sequence", {"format": "r1", "duration": duration} | timecode)
    gap = SubElement(
        SubElement(sequence, "spine"), "gap", name="Gap", offset=start, start=start, duration=duration
    )
    for chapter in result.chapters:
        marker = {
            "start": format_time(timebase.start_frame + timebase.to_frames(chapter.start)),
            "duration": format_time(1),
            "value": chapter.title,
        }
        SubElement(gap, "chapter-marker", marker | ({"note": chapter.summary} if chapter.summary else {}))
    return serialize_xml(root, doctype=True)


def parse_finalcut(root: Element) -> Iterator[ChapterMarker]:
    """Yield the chapter markers of the first project, or its standard markers if it has none."""
    if (sequence := root.find(".//project/sequence")) is None:
        return
    tag = "marker" if sequence.find(".//chapter-marker") is None else "chapter-marker"

    def iter_markers(clip: Element, offset_seconds: Fraction) -> Iterator[ChapterMarker]:
        """Yield the markers under `clip`. `offset_seconds` converts clip time to project time."""
        for child in clip:
            start = _parse_rational(child.get("start", "0"))
            if child.tag != tag:
                yield from iter_markers(
                    child, offset_seconds + _parse_rational(child.get("offset", "0")) - start
                )
            elif (
                0
                <= start - _parse_rational(clip.get("start", "0"))
                <= _parse_rational(clip.get("duration", "0"))
            ):
                yield ChapterMarker(
                    _round_seconds(offset_seconds + start), child.get("value", ""), child.get("note")
                )

    yield from iter_markers(sequence, -_parse_rational(sequence.get("tcStart", "0")))


def _parse_rational(text: str) -> Fraction:
    if not (match := re.fullmatch(r"(-?\d{1,20}(?:/[1-9]\d{0,20}|\.\d{1,20})?)s?", text.strip())):
        raise ValueError(f"{text[:40]!r} is not a time")
    return Fraction(match[1])


def _round_seconds(time: Fraction) -> float:
    return parse_seconds(round(float(time), 3))
