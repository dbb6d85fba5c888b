"""Ranks the title model's candidates for a chapter."""

import math
from collections.abc import Sequence
from itertools import pairwise

from chaptering.engines.title_generator import TitleCandidate
from chaptering.models.light.chapter_context import ChapterContext
from chaptering.models.light.title_normalization import TitleNormalizer, extract_stems
from chaptering.models.light.title_validation import CooccurrenceIndex
from chaptering.models.light.tokenization import split_words

# In units of a candidate's log probability, from a linear fit to its CIDEr.
_SQRT_LENGTH_WEIGHT, _LENGTH_WEIGHT = 23, -3.8
_SALIENCE_WEIGHT, _OTHER_CHAPTER_WEIGHT, _BIGRAM_WEIGHT = 30, -11, 26


class TitleRanker:
    """Ranks candidates for the chapters of one recording."""

    def __init__(self, contexts: Sequence[ChapterContext], normalizer: TitleNormalizer) -> None:
        self._contexts, self._normalizer = contexts, normalizer

    def rank_candidates(self, candidates: Sequence[TitleCandidate], context: ChapterContext) -> list[str]:
        """Return the valid `candidates`, best first: probable, with words salient in this chapter alone.

        The words of a title with a name must occur together, or it could make a claim that nobody made.
        """
        cooccurrences = CooccurrenceIndex(context.text.sentences)
        valid_candidates = [
            candidate
            for candidate in candidates
            if self._normalizer.is_grounded(candidate.text)
            and _has_distinct_stems(candidate.text)
            and (not self._normalizer.has_name(candidate.text) or cooccurrences.contains(candidate.text))
        ]
        texts = (context.excerpt, *context.keywords)
        bigrams = {bigram for text in texts for bigram in pairwise(split_words(text.lower()))}
        valid_candidates.sort(key=lambda candidate: -self._score_candidate(candidate, context, bigrams))
        return [self._normalizer.restore_casing(candidate.text) for candidate in valid_candidates]

    def _score_candidate(
        self, candidate: TitleCandidate, context: ChapterContext, bigrams: set[tuple[str, str]]
    ) -> float:
        def sum_salience(text: str) -> float:
            return sum(context.probabilities.get(stem, 0) for stem in sorted(extract_stems(text)))

        words = split_words(candidate.text.lower())
        other_contexts = [other for other in self._contexts if other is not context]
        other_salience = sum(
            max((other.probabilities.get(stem, 0) for other in other_contexts), default=0)
            for stem in sorted(extract_stems(candidate.text))
        )
        bigram_salience = sum(
            min(map(sum_salience, bigram)) for bigram in pairwise(words) if bigram in bigrams
        )
        sqrt_length = math.sqrt(len(words))
        return (
            candidate.log_prob
            + _SQRT_LENGTH_WEIGHT * sqrt_length
            + _LENGTH_WEIGHT * len(words)
            + (_SALIENCE_WEIGHT * sum_salience(candidate.text) + _OTHER_CHAPTER_WEIGHT * other_salience)
            / sqrt_length
            + _BIGRAM_WEIGHT * bigram_salience / math.sqrt(max(len(words) - 1, 1))
        )


def _has_distinct_stems(title: str) -> bool:
    """Return whether `title` has at least one content stem, and none twice."""
    stems = [stem for word in split_words(title) for stem in extract_stems(word)]
    return 0 < len(stems) == len(set(stems))
