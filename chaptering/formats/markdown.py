"""Markdown's inline syntax for a chapter's title, link and image."""

import re
from urllib.parse import quote

_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])")
_LINK = re.compile(
    r"(?<!\\)(?P<is_image>!?)\[(?P<text>(?:\\.|[^\\\[\]])*+)\]"
    r"\((?:<(?P<enclosed>(?:\\.|[^\\<>])*+)>|(?P<bare>(?:[^\s()]|\([^\s()]*+\))*+))\)"
)
_RELATIVE_URL = r"[^:/?#]*+(?:[/?#]|$)"
_SAFE_URL = re.compile(rf"(?i)https?:|mailto:|{_RELATIVE_URL}")
_SAFE_IMAGE = re.compile(rf"(?i)https?:|data:image/(?:gif|jpeg|png|webp);|{_RELATIVE_URL}")


def escape_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>&~|$]|^[-:]", r"\\\g<0>", text)


def unescape_text(text: str) -> str:
    return _ESCAPE.sub(r"\1", text)


def is_safe_url(url: str) -> bool:
    """Return False for a scheme that can run code in a rendered page, such as `javascript:`."""
    return bool(_SAFE_URL.match(url))


def is_safe_image(image: str) -> bool:
    return bool(_SAFE_IMAGE.match(image))


def format_link(text: str, url: str) -> str:
    """Format a link to `url`. `text` is already escaped."""
    # Renderers that allow HTML but not `<...>` destinations would read a backslash-escaped bracket as a tag.
    destination = re.sub(r"[<>`]", lambda match: quote(match[0]), url)
    destination = re.sub(r"[\\()]|&(?=#?\w+;)", r"\\\g<0>", destination)
    return f"[{text}](<{destination}>)" if re.search(r"[\s()]", url) else f"[{text}]({destination})"


def extract_links(line: str, time_pattern: str) -> tuple[str, str | None, str | None]:
    """Return `line` without link and image syntax, its first link's URL, and its first image's URL.

    A link around the line's first time points into the recording, so it is not the chapter's link.
    """
    destinations: dict[bool, str] = {}
    time = re.search(time_pattern, line)

    def replace_link(link: re.Match[str]) -> str:
        is_image = bool(link["is_image"])
        if is_image or not (time and link.start("text") <= time.start() < link.end("text")):
            destinations.setdefault(is_image, unescape_text(link["enclosed"] or link["bare"] or ""))
        return "" if is_image else link["text"]

    text = _LINK.sub(replace_link, line).strip()
    return text, destinations.get(False) or None, destinations.get(True) or None
