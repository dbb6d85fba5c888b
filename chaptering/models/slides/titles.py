"""Titles from slide headings, and the correction of generated titles by the slides' spelling."""

from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher

import regex

from chaptering.core.recording import Slide
from chaptering.models.slides.text import is_same_heading, normalize_key, strip_continuation

# In English, German, French, Spanish, Chinese and Japanese.
_OUTLINE_HEADING = regex.compile(
    "agenda|contents|outline|overview|plan|roadmap|tableofcontents|today|topics|gliederung|inhalt|überblick|"
    "sommaire|contenido|índice|目录|大纲|目次"
)
_GENERIC_HEADING = regex.compile(
    r"(?:algorithm|answer|background|corollary|d[eé]finition|demo|discussion|example|exercise|lemma|"
    r"motivation|note|problem|proof|question|remark|result|solution|theorem|aufgabe|beispiel|beweis|lösung|"
    r"satz|démonstration|exemple|exercice|preuve|théorème|definición|demostración|ejemplo|ejercicio|teorema|"
    r"例|例题|例題|定义|定義|定理|证明|証明|练习)s?\d*"
)
_MAX_SECTION_TEXT_CHARACTERS = 20
_MAX_SECTION_SECONDS = 45.0
_MIN_HEADING_FRACTION = 0.25  # Of a chapter's duration.
_MAX_LEAD_IN_SECONDS = 3.0
_WORD = regex.compile(r"\p{L}+")
_MIN_SPELLING_SIMILARITY = 0.8
_MIN_CONSONANT_COUNT = 4


def is_generic_heading(heading: str) -> bool:
    """Return whether `heading`, such as "Example 2", does not name a subject."""
    return bool(_GENERIC_HEADING.fullmatch(normalize_key(strip_continuation(heading))))


def is_outline_slide(slide: Slide) -> bool:
    return bool(_OUTLINE_HEADING.fullmatch(normalize_key(slide.heading)))


def is_section_slide(slide: Slide) -> bool:
    """Return whether `slide` is a briefly displayed heading with almost no other text."""
    is_brief = slide.end - slide.start <= _MAX_SECTION_SECONDS
    return bool(slide.heading) and is_brief and len(slide.text) <= _MAX_SECTION_TEXT_CHARACTERS


def list_displayed_slides(slides: Sequence[Slide], start: float, end: float) -> list[Slide]:
    """Return the `slides` that are displayed between `start` and `end` seconds."""
    return [slide for slide in slides if slide.end > start + _MAX_LEAD_IN_SECONDS and slide.start < end]


def select_heading(slides: Sequence[Slide], start: float, end: float) -> str:
    """Return the heading that describes the chapter from `start` to `end` seconds, or "" if none does."""
    titled_slides = [slide for slide in list_displayed_slides(slides, start, end) if slide.heading]
    if not titled_slides:
        return ""
    first_slide = titled_slides[0]
    if is_section_slide(first_slide) and first_slide.start - start < _MIN_HEADING_FRACTION * (end - start):
        return strip_continuation(first_slide.heading)
    seconds: dict[str, float] = {}
    for slide, next_slide in zip(titled_slides, [*titled_slides[1:], None], strict=True):
        heading = next((other for other in seconds if is_same_heading(other, slide.heading)), slide.heading)
        # A heading also covers a following cut to the speaker, for up to twice its own duration.
        slide_start = max(slide.start, start)
        slide_end = min(next_slide.start if next_slide else end, 3 * slide.end - 2 * slide_start)
        seconds[heading] = seconds.get(heading, 0) + slide_end - slide_start
    headings = [heading for heading in seconds if seconds[heading] >= _MIN_HEADING_FRACTION * (end - start)]
    # The sort is stable, so the earliest specific heading is first.
    headings.sort(
        key=lambda heading: (
            is_generic_heading(heading) or bool(_OUTLINE_HEADING.fullmatch(normalize_key(heading)))
        )
    )
    return strip_continuation(headings[0]) if headings else ""


def correct_terms(title: str, slides: Sequence[Slide]) -> str:
    """Respell each word or word pair of `title` that sounds like a term of `slides` and is not on them."""
    slide_text = " ".join(f"{slide.heading} {slide.text}" for slide in slides)
    term_counts = Counter(word.lower() for word in _WORD.findall(slide_text))
    terms = {_encode_consonants(term): term for term, _ in reversed(term_counts.most_common())}

    def respell_match(match: regex.Match) -> str:
        words = match[0].lower().split()
        spelling, consonants = "".join(words), _encode_consonants("".join(words))
        term = terms.get(consonants)
        if not term or len(consonants) < _MIN_CONSONANT_COUNT or all(word in term_counts for word in words):
            return match[0]
        # One occurrence may be an OCR error, and a difference in the last letters is an inflection.
        if len(words) == 1 and (term_counts[term] < 2 or term[: len(spelling) - 2] == spelling[:-2]):
            return match[0]
        if term in words or SequenceMatcher(None, spelling, term).ratio() < _MIN_SPELLING_SIMILARITY:
            return match[0]
        return term.capitalize() if match[0][0].isupper() else term

    for match in regex.finditer(r"(?r)\b\p{L}+ \p{L}+\b", title, overlapped=True):  # From right to left.
        if title.startswith(match[0], match.start()):
            title = title[: match.start()] + respell_match(match) + title[match.end() :]
    return _WORD.sub(respell_match, title)


def _encode_consonants(word: str) -> str:
    """Return a phonetic key of lowercase `word`: its consonants, with similar ones merged."""
    consonants = word.replace("ph", "f").translate(str.maketrans("cqz", "kks", "aeiouyh"))
    return regex.sub(r"(.)\1+", r"\1", consonants)
