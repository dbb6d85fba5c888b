"""Score the slide reader on rendered lectures: `python -m benchmarks.slide_accuracy CAMERA DECK.pdf...`."""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from benchmarks import CACHE_DIRECTORY
from benchmarks.slide_videos import read_page_spans, render_lecture
from chaptering.core.recording import Slide
from chaptering.media.probe import probe_media
from chaptering.models.slides.deck import read_deck
from chaptering.models.slides.reading import read_slides
from chaptering.models.slides.text import normalize_key, split_terms

_TOLERANCE_SECONDS = 2


def score_slides(slides: Sequence[Slide], deck_path: Path) -> dict[str, list[bool]]:
    """Return the outcome of each case, by measure. Headings must have the PDF's letters and digits."""
    pages, outcomes = read_deck(str(deck_path)), {"page changes": [], "text changes": [], "headings": []}
    page_spans = read_page_spans(deck_path.with_suffix(".json"))
    previous_page, longest_spans = None, {}
    for start, end, page in page_spans:
        if page is None or end == start:
            continue
        if previous_page not in (None, page):
            is_found = any(abs(slide.start - start) <= _TOLERANCE_SECONDS for slide in slides)
            outcomes["page changes"].append(is_found)
            # A page that only adds text or changes a figure is a build of the previous one.
            if _count_words(pages[previous_page - 1]) - _count_words(pages[page - 1]):
                outcomes["text changes"].append(is_found)
        previous_page = page
        longest_spans[page] = max(longest_spans.get(page, (0, 0)), (end - start, (start + end) / 2))
    for page, (_, time) in longest_spans.items():
        if expected := pages[page - 1][0]:
            actual = next((slide.heading for slide in slides if slide.start <= time < slide.end), "")
            outcomes["headings"].append(normalize_key(actual) == normalize_key(expected))
    starts = [start for start, _, page in page_spans if page]
    outcomes["reported starts that are real"] = [
        any(abs(slide.start - start) <= _TOLERANCE_SECONDS for start in starts) for slide in slides
    ]
    return outcomes


def _count_words(page: tuple[str, str]) -> Counter[str]:
    """Count the words of a page's heading and text, without numbers such as the page's own."""
    return Counter(term for term in split_terms(" ".join(page)) if not term.isdigit())


def main(camera_path: Path, *deck_paths: Path) -> None:
    CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    for deck_path in deck_paths:
        video_path = CACHE_DIRECTORY / f"{deck_path.stem}.mp4"
        if not video_path.exists():
            render_lecture(deck_path, camera_path, video_path)
        slides = read_slides(str(video_path), probe_media(str(video_path)).duration, lambda fraction: None)
        for measure, outcomes in score_slides(slides, deck_path).items():
            print(f"{deck_path.stem}: {sum(outcomes)} of {len(outcomes)} {measure}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
