"""Parsing and formatting of timestamps."""

import re

from chaptering.core.recording import format_timestamp

# For use inside other patterns. It also matches typos such as `1:75`, so that they are reported.
TIMESTAMP_PATTERN = r"\d{1,4}[:：]\d\d?(?:[:：]\d\d?)?(?:[.,]\d{1,9})?"

_NUMBER = r"\d{1,12}(?:[.,]\d+)?"
_COLONS = re.compile(rf"(?:(?:(\d{{1,4}}):)?(\d{{1,4}}):)?({_NUMBER})")
_UNITS = re.compile(rf"(?:({_NUMBER}) ?h ?)?(?:({_NUMBER}) ?m(?:in)? ?)?(?:({_NUMBER}) ?s)?")


def parse_timestamp(text: str) -> float:
    """Parse `62`, `1:02`, `01:02.5`, `1:02:03,400` or `1m2s` as seconds. Other `text` raises ValueError."""
    text = text.strip().replace("：", ":").replace("．", ".")
    colon_match = _COLONS.fullmatch(text)
    if match := colon_match or (text and _UNITS.fullmatch(text)):
        hours, minutes, seconds = (float(part.replace(",", ".")) for part in match.groups("0"))
        overflows = colon_match and ((colon_match[2] and seconds > 60) or (colon_match[1] and minutes >= 60))
        if not overflows:
            return round(hours * 3600 + minutes * 60 + seconds, 6)
    raise ValueError(f"{text[:40]!r} is not a time")


def truncate_seconds(seconds: float) -> int:
    """Truncate `seconds` after rounding to the millisecond, which absorbs floating-point error."""
    return round(seconds * 1000) // 1000


def format_short_timestamp(seconds: float) -> str:
    """Format `seconds` as `1:02` or `1:02:03`, truncated to the second."""
    minutes, second = divmod(truncate_seconds(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}" if minutes >= 60 else f"{minutes}:{second:02}"


def format_timestamp_ms(seconds: float, decimal_separator: str = ".") -> str:
    """Format `seconds` as `01:02:03.400`."""
    whole_seconds, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{format_timestamp(whole_seconds)}{decimal_separator}{milliseconds:03}"
