"""Shared parsing functions. Parsers raise ValueError, and `wrap_input_errors` adds the file name."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from chaptering import storage
from chaptering.core.errors import InputError
from chaptering.core.recording import MAX_MEDIA_SECONDS, MAX_TRANSCRIPT_BYTES, Segment
from chaptering.core.text_encoding import normalize_text
from chaptering.formats.timestamps import parse_timestamp

_JSON = re.compile(r"""\s*+(?://.*\s++)*+(?:\{\s*["'}]|\[\s*[{\]])""")
_XML = re.compile(r"\s*<(?:[?!]|[A-Za-z][\w:]*(?:\s|>\s*<))")
_FENCED = re.compile(r"\s*+```\w*+ *\n(.*\n)```\s*", re.DOTALL)
_BLANK = re.compile(r"\s*")

MAX_CUE_COUNT = 1_000_000  # 48 hours at six words per second.
_BASE_MEMORY_BYTES = 200_000_000
_MEMORY_BYTES_PER_CHARACTER = 6


def read_document(location: str) -> str:
    """Read the text file at `location`, rejecting one larger than `MAX_TRANSCRIPT_BYTES`."""
    if entry := storage.stat(location):
        with wrap_input_errors(location):
            validate_text_size(entry.size)
    return storage.read_text(location)


def validate_text_size(size_bytes: int) -> None:
    if size_bytes > MAX_TRANSCRIPT_BYTES:
        raise ValueError(f"larger than the limit of {MAX_TRANSCRIPT_BYTES // 1_000_000} MB for a text file")


def validate_memory_estimate(text: str, bytes_by_delimiter: Mapping[str, int]) -> None:
    """Reject `text` if its parsed form would be many times its size, as a list of empty objects is.

    `bytes_by_delimiter` gives the size of the Python object that each occurrence of a delimiter creates.
    """
    estimated_bytes = sum(text.count(delimiter) * size for delimiter, size in bytes_by_delimiter.items())
    if estimated_bytes > _BASE_MEMORY_BYTES + _MEMORY_BYTES_PER_CHARACTER * len(text):
        raise ValueError(
            "has millions of nearly empty values or lines, so it is not a transcript or chapters"
        )


def collect_cues(cues: Iterable[Segment]) -> list[Segment]:
    """Return `cues` as a list, or raise ValueError as soon as they exceed `MAX_CUE_COUNT`."""
    if len(collected := list(islice(cues, MAX_CUE_COUNT + 1))) > MAX_CUE_COUNT:
        raise ValueError(f"has more than the limit of {MAX_CUE_COUNT:,} cues")
    return collected


@contextmanager
def wrap_input_errors(source: str) -> Iterator[None]:
    """Convert ValueError and RecursionError to an `InputError` for `source`."""
    try:
        yield
    except ValueError as error:
        raise InputError(source, str(error)) from None
    except RecursionError:
        raise InputError(source, "nested too deeply") from None


@contextmanager
def add_error_context(location: str) -> Iterator[None]:
    """Prefix the message of a ValueError with `location`, such as `line 3`."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{location}: {error}") from None


def normalize_document(text: str) -> str:
    """End every line of `text` with a line feed, and remove an enclosing Markdown code fence."""
    text = normalize_text(text).replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if not text or text.isspace():
        raise ValueError("the file is empty")
    return fenced[1] if (fenced := _FENCED.fullmatch(text)) else text + "\n"


def is_json(text: str) -> bool:
    return bool(_JSON.match(text))


def parse_json_values(text: str) -> list[Any]:
    """Parse `text` as one JSON document or as JSON Lines, and return the top-level values."""
    validate_memory_estimate(text, {"{": 200, "[": 64, ",": 48, "\n": 8})
    decoder = json.JSONDecoder(strict=False)
    values, offset = [], 0
    try:
        while (whitespace := _BLANK.match(text, offset)) and whitespace.end() < len(text):
            value, offset = decoder.raw_decode(text, whitespace.end())
            values.append(value)
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON: {error}") from None
    return values


def require_object_list(value: Any, name: str) -> list[dict[str, Any]]:
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise ValueError(f"{name} must be a list of objects")
    return value


def get_first_value(fields: Mapping[str, Any], *names: str) -> Any:
    """Return the value in `fields` of the first of `names` that is neither None nor empty text."""
    for name in names:
        if (value := fields.get(name)) is not None and value != "":
            return value
    return None


def is_xml(text: str) -> bool:
    return bool(_XML.match(text))


def parse_xml(text: str) -> Element:
    """Parse `text` and strip its namespaces. Entity definitions are rejected, and nothing is fetched."""
    validate_memory_estimate(text, {"<": 150, "=": 100})
    try:
        root: Element = fromstring(text.strip())
    except DefusedXmlException:
        raise ValueError("XML that defines entities is not read") from None
    except ParseError as error:
        raise ValueError(f"not valid XML: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        element.attrib = {name.rpartition("}")[2]: value for name, value in element.attrib.items()}
    return root


def parse_seconds(value: Any, units_per_second: float = 1) -> float:
    """Convert `value`, a timestamp or a number, to seconds between 0 and `MAX_MEDIA_SECONDS`."""
    if isinstance(value, str):
        value = parse_timestamp(value)
    if value is None:
        raise ValueError("a time is missing")
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float)
        or not -units_per_second < value < math.inf
    ):
        raise ValueError(f"{str(value)[:40]} is not a time")
    if value > MAX_MEDIA_SECONDS * units_per_second:
        raise ValueError(f"runs past the limit of {MAX_MEDIA_SECONDS // 3600} hours; are its times seconds?")
    return max(0.0, value / units_per_second)  # Aligners may place the first word just before 0.


def parse_optional_seconds(value: Any, units_per_second: float = 1) -> float | None:
    return None if value is None else parse_seconds(value, units_per_second)


def parse_language_code(value: Any) -> str | None:
    """Return `en` for a `value` such as `en`, `en-US` or `en_us`, and None if it is not a language tag."""
    match = isinstance(value, str) and re.fullmatch(r"([a-z]{2,3})(?:[-_].*)?", value.strip().lower())
    return match[1] if match and match[1] != "und" else None
