"""Builds the title model's training pairs: a prompt, and the title that the creator wrote."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from chaptering.datasets.example import Example
from chaptering.models.light.chapter_context import build_chapter_contexts
from chaptering.models.light.salience import Salience
from chaptering.models.light.title_normalization import TitleNormalizer, extract_stems
from chaptering.models.light.tokenization import split_words
from chaptering.training.data_order import PromptCompletion

_TITLE_DECORATION = re.compile(
    r"^\W*(?:(?:topic|chapter|part|story|step|idea)? ?#?\d{1,2}(?:[:.)]| [-–—]) )?"
    r"|\s*\(.*?(?:\)|$)|[`*\"“”]|[.!\s]+$",
    re.I,
)
_MAX_TITLE_WORDS = 10
_MAX_DUPLICATES = 3


def build_title_examples(
    examples: Iterable[Example], salience: Salience, pairs_per_show: int
) -> list[PromptCompletion]:
    """Return at most about `pairs_per_show` pairs from each show, so that no show's style dominates."""
    pairs_by_show: dict[str, list[PromptCompletion]] = defaultdict(list)
    for example in examples:
        pairs = pairs_by_show[example.show or example.id]
        if len(pairs) < pairs_per_show:
            pairs += _build_pairs(example, salience)
    return list(_limit_duplicate_titles(pair for pairs in pairs_by_show.values() for pair in pairs))


def _build_pairs(example: Example, salience: Salience) -> Iterator[PromptCompletion]:
    """Yield only titles that the prompt supports. The others would train the model to hallucinate names."""
    sentences = example.recording.transcript or []
    normalizer = TitleNormalizer(sentences)
    contexts = build_chapter_contexts(sentences, [chapter.start for chapter in example.chapters], salience)
    for context, chapter in zip(contexts, example.chapters, strict=True):
        title = normalizer.restore_casing(_TITLE_DECORATION.sub("", chapter.title))
        stems = extract_stems(title)
        is_supported = len(stems & extract_stems(context.prompt)) >= len(stems) / 2 > 0
        is_short = len(split_words(title)) <= _MAX_TITLE_WORDS
        if is_supported and is_short and context.text.is_english and normalizer.is_grounded(title):
            yield PromptCompletion(context.prompt, title)


def _limit_duplicate_titles(pairs: Iterable[PromptCompletion]) -> Iterator[PromptCompletion]:
    title_counts: Counter[str] = Counter()
    for pair in pairs:
        _, title = pair
        title_counts[title] += 1
        if title_counts[title] <= _MAX_DUPLICATES:
            yield pair
