"""Timed text in CSV and TSV, as tools write it and as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import dropwhile, islice, permutations
from typing import TYPE_CHECKING

from chaptering.core.recording import MAX_TRANSCRIPT_BYTES, Segment
from chaptering.formats.locale_numbers import normalize_numbers
from chaptering.formats.parsing import add_error_context, parse_optional_seconds, parse_seconds
from chaptering.formats.speakers import are_speaker_names, normalize_speaker
from chaptering.formats.timecode import Timebase, infer_timeline_origin, round_frame_rate
from chaptering.formats.timestamps import TIMESTAMP_PATTERN

if TYPE_CHECKING:
    from chaptering.media.probe import MediaInfo

_COLUMNS = {
    "start": re.compile(
        r"(?:chapter)?(?:start|begin|from|in|time|timestamp|timecode)(?:time|at)?(?:s|secs?|seconds|ms)?"
    ),
    "end": re.compile(r"(?:chapter)?(?:end|stop|to|out)(?:time|at)?(?:s|secs?|seconds|ms)?"),
    "title": re.compile(r"(?:chapter|marker)?(?:title|name)|label|topic"),
    "text": re.compile(r"text|transcript|caption|chapter|description|dialogue|utterance|content"),
    "speaker": re.compile(r"speaker(?:name|label|id)?"),
    "summary": re.compile(r"summary"),
    "url": re.compile(r"url|link|href"),
    "image": re.compile(r"(?:image|img)(?:url)?"),
    "toc": re.compile(r"toc"),
}
_OPTIONAL_COLUMNS = ("summary", "url", "image", "toc")
_FORMULA = re.compile(r"'*[=+\-@＝＋－＠]")
_INTEGER = re.compile(r"\d+(?:\.0+)?")
_TIMECODE = re.compile(r"(\d\d?)[:;](\d\d)[:;](\d\d)([:;]\d{2,3})")
_TIME_CELL = re.compile(rf"{_TIMECODE.pattern}|{TIMESTAMP_PATTERN}|\d+(?:[.,]\d+)?")
# Audacity's frequency range below a label, and the rule below a Markdown table's header.
_IGNORED_CELL = re.compile(r"\\|:?-{3,}:?")
_MAX_HEADER_ROWS = 20  # The header must be within this many rows of the top.

Row = tuple[Segment, dict[str, str]]

csv.field_size_limit(MAX_TRANSCRIPT_BYTES)  # A `data:` URI exceeds the default of 128 KiB.


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def parse_table(text: str, is_transcript: bool = False, media: "MediaInfo | None" = None) -> list[Row] | None:
    """Return each row's cue and non-empty optional cells, or None if `text` is not a table.

    With `is_transcript`, the time unit is inferred from the speech rate. `media` gives the frame rate and
    the start for timecodes.
    """
    for delimiter in ",;\t|" if is_transcript else ",;\t":
        for header_line, row in islice(_iter_rows(text[:20_000], delimiter), _MAX_HEADER_ROWS):
            names = [re.sub(r"[\W_]", "", cell).lower() for cell in row]
            columns = {
                column: index
                for index, name in reversed(list(enumerate(names)))
                for column, pattern in _COLUMNS.items()
                if pattern.fullmatch(name)
            }
            if "start" in columns and columns.keys() & {"title", "text"}:
                if is_transcript and columns.keys() >= {"title", "text"}:
                    title_index = columns.pop("title")
                    if names[title_index] == "name":
                        columns.setdefault("speaker", title_index)
                rows = [
                    (line, cells)
                    for line, cells in _iter_rows(text, delimiter)
                    if line > header_line and cells != row
                ]
                unit = "ms" if names[columns["start"]].endswith("ms") else "speech" if is_transcript else "s"
                return _parse_rows(rows, columns, len(row), delimiter, unit, media)
    return (is_transcript and _parse_speaker_table(text)) or _parse_headerless_table(text)


def _iter_rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and cells of each non-empty row. A quoted cell keeps its leading space."""
    # Tab-separated files rarely quote, so a quotation mark there is quoting only around a whole cell.
    is_quoted = delimiter in ",;" or (
        delimiter == "\t" and not re.search(r'(?m)(?:^|\t)"(?:[^"]|"")*+(?!"(?:\t|$))', text)
    )
    reader = csv.reader(
        io.StringIO(text),
        delimiter=delimiter,
        skipinitialspace=True,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
    )
    try:
        for row in reader:
            cells = [cell.rstrip() for cell in row]
            if (first_cell := next(filter(None, cells), None)) and not _IGNORED_CELL.fullmatch(first_cell):
                yield reader.line_num, cells
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num}: {error}") from None


def _parse_speaker_table(text: str) -> list[Row] | None:
    """Parse rows with no header that hold a speaker, one or two times and the text, in any order."""
    for delimiter in "\t;,":
        sample = list(
            islice(_iter_rows(text[: text.rfind("\n", 0, 20_000) + 1], delimiter), _MAX_HEADER_ROWS)
        )
        sample = list(dropwhile(lambda row: not any(map(_TIME_CELL.fullmatch, row[1])), sample))
        layouts = {tuple(bool(_TIME_CELL.fullmatch(cell)) for cell in cells if cell) for _, cells in sample}
        if len(layouts) != 1 or (layout := layouts.pop()).count(False) != 2 or len(layout) not in (3, 4):
            continue
        time_indices = [index for index, is_time in enumerate(layout) if is_time]
        for speaker_index, text_index in permutations(set(range(len(layout))) - set(time_indices)):
            if are_speaker_names([cells[speaker_index].rstrip(":") for _, cells in sample]):
                columns = dict(zip(("start", "end"), time_indices, strict=False))
                columns |= {"speaker": speaker_index, "text": text_index}
                rows = [row for row in _iter_rows(text, delimiter) if row[0] >= sample[0][0]]
                return _parse_rows(rows, columns, len(layout), delimiter, "speech")
    return None


def _parse_headerless_table(text: str) -> list[Row] | None:
    """Parse `start, title` or `start, end, title` rows with no header, such as Audacity's labels."""
    time_regex = r'"?\d[\d:.．]*(?:,\d+(?="|[;\tEe]))?(?:[Ee][-+]\d+)?"?'
    first_row = re.match(
        rf"\s*(?![1-9]\d*, ){time_regex}(?:([,;\t]) ?{time_regex}\1|([,;])(?!\d+(?:\s|$))|(?<!:\d\d)(\t))",
        text,
    )
    if not first_row or "-->" in text[:200] or re.match(r"\s*\d\d;\d\d;\d\d;\d\d\s", text):
        return None
    names = ["start", "end", "title"] if first_row[1] else ["start", "title"]
    columns = {name: index for index, name in enumerate(names)}
    delimiter = first_row[1] or first_row[2] or first_row[3]
    return _parse_rows(list(_iter_rows(text, delimiter)), columns, len(names), delimiter, "s")


def _parse_rows(
    rows: list[tuple[int, list[str]]],
    columns: dict[str, int],
    column_count: int,
    delimiter: str,
    unit: str,
    media: "MediaInfo | None" = None,
) -> list[Row]:
    """Convert `rows` to cues. `unit` is `s`, `ms`, or `speech` to infer it from the speech rate."""

    def get_column(name: str, keep_indent: bool = False) -> list[str]:
        index = columns.get(name)
        cells = [row[index] if index is not None and index < len(row) else "" for _, row in rows]
        return cells if keep_indent else [cell.strip() for cell in cells]

    is_transcript = unit == "speech"
    texts = [
        _unescape_formula(title or text)
        for title, text in zip(get_column("title"), get_column("text", is_transcript), strict=True)
    ]
    starts, ends = normalize_numbers(get_column("start"), get_column("end"), delimiter)
    if starts and _TIMECODE.fullmatch(starts[0]):
        starts, ends = _convert_timecodes(starts, ends, media, is_transcript)
    speakers = get_column("speaker")
    units_per_second = (
        1000 if unit == "ms" or (unit == "speech" and _is_in_milliseconds(starts, ends, texts)) else 1
    )
    parsed_rows = []
    optional_columns = {name: get_column(name) for name in _OPTIONAL_COLUMNS if name in columns}
    for index, ((line, row), start, end, text) in enumerate(zip(rows, starts, ends, texts, strict=True)):
        with add_error_context(f"line {line}"):
            if any(row[column_count:]):
                raise ValueError("more cells than columns; put quotation marks around text that has a comma")
            cue = Segment(
                parse_seconds(start or None, units_per_second),
                parse_optional_seconds(end or None, units_per_second),
                text,
                normalize_speaker(speakers[index]),
            )
            parsed_rows.append(
                (
                    cue,
                    {
                        name: _unescape_formula(cells[index])
                        for name, cells in optional_columns.items()
                        if cells[index]
                    },
                )
            )
    return parsed_rows


def _convert_timecodes(
    starts: list[str], ends: list[str], media: "MediaInfo | None", is_transcript: bool
) -> tuple[list[str], list[str]]:
    """Convert the timecodes in `starts` and `ends` to seconds. With no frame rate, frames are dropped."""

    def parse_timecode(timecode: str) -> float:
        if not (match := _TIMECODE.fullmatch(timecode)):
            return parse_seconds(timecode)
        timestamp = ":".join(match.groups()[:3])
        if not (media and media.frame_rate):
            return parse_seconds(timestamp)
        timebase = Timebase.from_timecode(timestamp + match[4], round_frame_rate(media.frame_rate))
        return float(timebase.start_frame / timebase.rate)

    first_start = min(parse_timecode(start) for start in starts if start)
    origin = parse_timecode(media.start_timecode) if media and media.start_timecode else None
    if origin is None or origin > first_start:  # A sequence need not have its clip's timecode.
        hour_seconds = parse_timecode("01:00:00;00" if ";" in starts[0] else "01:00:00:00")
        origin = 0 if is_transcript else infer_timeline_origin(first_start, hour_seconds)
    converted_starts, converted_ends = (
        [cell and f"{max(0, parse_timecode(cell) - origin):.3f}" for cell in cells]
        for cells in (starts, ends)
    )
    return converted_starts, converted_ends


def _is_in_milliseconds(starts: list[str], ends: list[str], texts: list[str]) -> bool:
    """Return whether most cues, read as seconds, last over 10 s per character.

    Whisper's TSV uses milliseconds without declaring the unit.
    """
    is_slow = [
        float(end) - float(start) > 10 * len(text)
        for start, end, text in zip(starts, ends, texts, strict=True)
        if _INTEGER.fullmatch(start) and _INTEGER.fullmatch(end)
    ]
    return 2 * sum(is_slow) > len(texts)


def _unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
