"""Parses the language in a subtitle file's name, such as `en`, `eng`, `pt-BR` or `English`."""

import re
from functools import cache, lru_cache

from langcodes import Language
from langcodes.registry_parser import parse_registry

# A language, then a region or script, or a suffix of yt-dlp's; or a variant in parentheses.
_TAG = re.compile(r"([a-z]+)(?:[-_](?:[a-z]{2}|\d{3}|hans|hant|latn|cyrl|arab|orig|auto))*(?: ?\(.+\))?")
_THREE_LETTER_LANGUAGES = {"ceb", "cmn", "fil", "gsw", "haw", "yue"}
_NAME_ALIASES = {"greek": "el", "farsi": "fa", "filipino": "fil", "cantonese": "yue", "mandarin": "zh"}
_NAME_ALIASES |= {"deutsch": "de", "espanol": "es", "francais": "fr", "italiano": "it", "nederlands": "nl"}


@lru_cache(maxsize=1024)
def parse_language_tag(tag: str) -> str | None:
    """Return the normalized code of the language that `tag` names, or None.

    ISO 639-3 assigns a language to most three-letter words, `old` and `sdh` among them. So only the
    languages of ISO 639-1, and a few others that subtitles are published in, are recognized.
    """
    if not (match := _TAG.fullmatch(tag.lower())):
        return None
    codes_by_name = _load_language_codes()
    code = codes_by_name.get(match[1], match[1])
    if len(code) not in (2, 3):
        return None
    normalized_code = Language.get(code).language
    is_known = normalized_code in _THREE_LETTER_LANGUAGES or normalized_code in codes_by_name.values()
    return normalized_code if is_known else None


@cache
def _load_language_codes() -> dict[str, str]:
    """Map the lowercase English name of each ISO 639-1 language to its code."""
    return _NAME_ALIASES | {
        description.partition(" (")[0].lower(): entry["Subtag"]
        for entry in parse_registry()
        if entry["Type"] == "language" and len(entry["Subtag"]) == 2
        for description in entry["Description"]
    }
