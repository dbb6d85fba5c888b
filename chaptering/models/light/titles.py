"""Generates a title for each chapter."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, combinations, islice
from pathlib import Path

from chaptering.core.recording import Recording
from chaptering.core.settings import RuntimeSettings
from chaptering.engines.registry import CONSTRUCTION_LOCK, cache_per_process
from chaptering.engines.title_generator import load_title_generator
from chaptering.models.light import TITLE_BASE_MODEL, WEIGHTS_DIRECTORY, visual_boundaries
from chaptering.models.light.adapters import TITLES_DIRECTORY
from chaptering.models.light.chapter_context import ChapterContext, build_chapter_contexts
from chaptering.models.light.english_word_lists import has_profanity
from chaptering.models.light.ranking import TitleRanker
from chaptering.models.light.salience import Salience
from chaptering.models.light.title_normalization import TitleNormalizer, clean_title, extract_stems
from chaptering.models.light.title_validation import CompoundIndex

SHIPPED_ADAPTER = WEIGHTS_DIRECTORY / TITLES_DIRECTORY

_PREFIX_CHARACTERS = 6
_MAX_SUGGESTIONS = 6


def write_titles(
    recording: Recording,
    starts: Sequence[float],
    runtime: RuntimeSettings,
    adapter_directory: Path = SHIPPED_ADAPTER,
) -> list[str]:
    """Return a distinct title for each of `starts`, or "" for a chapter with no speech and no captions."""
    titles, used_keys = [], {""}
    for options in _list_title_options(recording, starts, range(len(starts)), runtime, adapter_directory):
        titles.append(next((title for title in options if _get_title_key(title) not in used_keys), ""))
        used_keys.add(_get_title_key(titles[-1]))
    if not all(titles):
        recording.fallbacks.append("numbered titles: nothing was said or seen in those chapters")
    return titles


def suggest_titles(
    recording: Recording,
    starts: Sequence[float],
    index: int,
    runtime: RuntimeSettings,
    adapter_directory: Path = SHIPPED_ADAPTER,
) -> list[str]:
    """Return up to `_MAX_SUGGESTIONS` distinct titles for the chapter at `starts[index]`, best first."""
    [options] = _list_title_options(recording, starts, [index], runtime, adapter_directory)
    titles_by_key: dict[str, str] = {}
    for title in options:
        titles_by_key.setdefault(_get_title_key(title), title)
        if len(titles_by_key) == _MAX_SUGGESTIONS:
            break
    return list(titles_by_key.values())


def _list_title_options(
    recording: Recording,
    starts: Sequence[float],
    indices: Sequence[int],
    runtime: RuntimeSettings,
    adapter_directory: Path,
) -> list[Iterator[str]]:
    """Return the valid titles, best first, of each chapter in `indices`."""
    is_silent = visual_boundaries.is_silent(recording)
    sentences = visual_boundaries.get_caption_segments(recording) if is_silent else recording.transcript or []
    contexts = build_chapter_contexts(sentences, starts, load_salience())
    ranker = TitleRanker(contexts, TitleNormalizer(sentences, recording.context))
    compounds = CompoundIndex([sentence for context in contexts for sentence in context.text.sentences])
    candidates = {}
    prompts = dict.fromkeys(contexts[index].prompt for index in indices if _needs_generator(contexts[index]))
    if prompts:
        generator = load_title_generator(TITLE_BASE_MODEL, adapter_directory, runtime)
        candidates = dict(zip(prompts, generator.generate_candidates(list(prompts)), strict=True))

    def iter_options(index: int) -> Iterator[str]:
        context = contexts[index]
        screen_texts = Counter(visual_boundaries.find_screen_text(context.excerpt) if is_silent else ())
        generated_titles = ranker.rank_candidates(candidates.get(context.prompt, []), context)
        options = chain(
            (text for text, _ in screen_texts.most_common(1)),
            [context.default_title],
            filter(compounds.is_intact, chain(generated_titles, _iter_keyword_titles(context))),
        )
        return (title for title in map(clean_title, options) if title and not has_profanity(title))

    return list(map(iter_options, indices))


def _needs_generator(context: ChapterContext) -> bool:
    return context.text.is_english and bool(context.excerpt) and not context.default_title


def _iter_keyword_titles(context: ChapterContext) -> Iterator[str]:
    """Yield combinations of two or three keywords, and then the chapter's first words."""
    keywords = list(islice(_deduplicate_keywords(context.keywords), 6))
    keyword_count = 2 if len(" ".join(keywords[:2]).split()) > 2 else 3
    if keywords:
        yield from map(", ".join, combinations(keywords, min(keyword_count, len(keywords))))
    yield " ".join(context.excerpt.split()[:6])


def _deduplicate_keywords(keywords: Sequence[str]) -> Iterator[str]:
    """Skip keywords that share a word prefix with an earlier one, as most such words are inflections."""
    used_prefixes: set[str] = set()
    for keyword in keywords:
        prefixes = {word[:_PREFIX_CHARACTERS] for word in keyword.casefold().split()}
        if used_prefixes.isdisjoint(prefixes):
            used_prefixes |= prefixes
            yield keyword


def _get_title_key(title: str) -> str:
    """Return a key that is equal for titles that differ only in word order or in stop words."""
    return " ".join(sorted(extract_stems(title))) or title.casefold()


@cache_per_process
def load_salience() -> Salience:
    with CONSTRUCTION_LOCK:
        return Salience.load(WEIGHTS_DIRECTORY / "salience.safetensors")
