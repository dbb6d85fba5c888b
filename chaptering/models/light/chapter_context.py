"""Summarizes each chapter as keywords and an excerpt that fit in the title model's prompt."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from chaptering.core.recording import Segment
from chaptering.models.light.english_word_lists import FAREWELL, GREETING
from chaptering.models.light.lexicon import load_lexicon
from chaptering.models.light.salience import Salience
from chaptering.models.light.tokenization import (
    ChapterText,
    ContentPhrase,
    collect_spellings,
    split_chapter_texts,
    stem_word,
)
from chaptering.models.light.word_features import compute_word_features

_COMMON_WORD_SURPRISAL, _COMMON_WORD_WEIGHT = 13.2, 0.3
_MAX_KEYWORDS, _PROMPT_KEYWORDS = 24, 14
_OPENING_WORDS = 42
_EXCERPT_WORDS = 80  # Includes the opening.
_MIN_LENGTH_RATIO = 0.35  # To the mean length. A shorter first or last chapter gets a default title.
_MAX_CHARACTERS_PER_WORD = 12  # On average. A word count does not bound text in a script without spaces.


@dataclass(frozen=True)
class ChapterContext:
    position_label: str
    default_title: str  # For a chapter that is only a greeting or a farewell; otherwise empty.
    text: ChapterText
    probabilities: dict[str, float]  # By stem, of occurring in the title.
    keywords: list[str]  # In descending order of salience.
    excerpt: str

    @property
    def prompt(self) -> str:
        keywords = ", ".join(self.keywords[:_PROMPT_KEYWORDS])
        return f"Topics: {keywords}\nText: {self.excerpt}\nTitle of this {self.position_label}:"


def build_chapter_contexts(
    sentences: Sequence[Segment], starts: Sequence[float], salience: Salience
) -> list[ChapterContext]:
    """Return the context of the chapter at each of `starts`, in seconds."""
    texts, spellings = split_chapter_texts(sentences, starts), collect_spellings(sentences)
    lengths = [sum(map(len, text.sentences)) for text in texts]
    contexts = []
    for index, (text, words) in enumerate(zip(texts, compute_word_features(texts, spellings), strict=True)):
        probabilities = salience.predict_probabilities(words)
        if not text.is_english:
            probabilities = _discount_common_words(text, probabilities, spellings)
        phrases = _select_keywords(text, probabilities)
        contexts.append(
            ChapterContext(
                _get_position_label(index, lengths),
                _get_default_title(index, texts, lengths),
                text,
                probabilities,
                [" ".join(spellings.get(word, word) for word in phrase) for phrase in phrases],
                _select_excerpt(text, probabilities),
            )
        )
    return contexts


def _get_position_label(index: int, lengths: Sequence[int]) -> str:
    if len(lengths) == 1 or 0 < index < len(lengths) - 1:
        return "chapter"
    is_short = lengths[index] < 0.6 * sum(lengths) / len(lengths)
    if index == 0:
        return "intro" if is_short else "first chapter"
    return "outro" if is_short else "last chapter"


def _get_default_title(index: int, texts: Sequence[ChapterText], lengths: Sequence[int]) -> str:
    language_index = index if lengths[index] else lengths.index(max(lengths))
    if len(lengths) == 1 or not any(lengths) or not texts[language_index].is_english:
        return ""
    length_ratio, text = lengths[index] * len(lengths) / sum(lengths), " ".join(texts[index].sentences)
    if index == 0 and length_ratio < (0.8 if GREETING.search(text) else _MIN_LENGTH_RATIO):
        return "Intro"
    if index == len(lengths) - 1 and length_ratio < (0.5 if FAREWELL.search(text) else _MIN_LENGTH_RATIO):
        return "Conclusion"
    return ""


def _discount_common_words(
    text: ChapterText, probabilities: dict[str, float], spellings: dict[str, str]
) -> dict[str, float]:
    """Correct the salience model, which is trained on English and overrates other languages' common words."""
    words = {stem_word(word): spellings.get(word, word) for phrase in text.iter_phrases() for word in phrase}
    surprisals = load_lexicon().compute_surprisals(list(words.values()))
    capitalizes_nouns = sum(not word.islower() for word in words.values()) > len(words) / 4  # As in German.
    return {
        stem: probabilities[stem]
        * _COMMON_WORD_WEIGHT
        ** ((surprisal < _COMMON_WORD_SURPRISAL) + (capitalizes_nouns and word.islower()))
        for (stem, word), surprisal in zip(words.items(), surprisals, strict=True)
    }


def _select_keywords(text: ChapterText, probabilities: dict[str, float]) -> list[ContentPhrase]:
    """Return n-grams of one to three words, scored by their words' `probabilities` and co-occurrence."""
    top_stems = set(sorted(probabilities, key=probabilities.__getitem__, reverse=True)[: 2 * _MAX_KEYWORDS])
    phrase_counts = Counter(
        phrase for phrase in text.iter_phrases() if not top_stems.isdisjoint(map(stem_word, phrase))
    )
    counts: Counter[ContentPhrase] = Counter()
    for phrase, count in phrase_counts.items():
        for length in (1, 2, 3):
            for first in range(len(phrase) - length + 1):
                counts[phrase[first : first + length]] += count

    def score_ngram(ngram: ContentPhrase) -> float:
        word_scores = [probabilities[stem_word(word)] for word in ngram]
        if len(ngram) == 1:
            return word_scores[0] * 1.15
        # An n-gram that occurs once, inside a longer phrase, may cross a syntactic boundary.
        confidence = 1 if counts[ngram] > 1 else 0.85 if ngram in phrase_counts else 0.6
        cooccurrence = counts[ngram] / (counts[(ngram[word_scores.index(max(word_scores))],)] + 0.5)
        return confidence * (max(word_scores) + min(word_scores)) * (cooccurrence / 0.4) ** 0.3

    keywords: list[ContentPhrase] = []
    used_stems: set[str] = set()
    for ngram in sorted(counts, key=lambda ngram: (score_ngram(ngram), counts[ngram]), reverse=True):
        stems = set(map(stem_word, ngram))
        if len(stems) == len(ngram) and len(stems & used_stems) <= len(stems) / 3:
            keywords.append(ngram)
            used_stems |= stems
        if len(keywords) == _MAX_KEYWORDS:
            break
    return keywords


def _select_excerpt(text: ChapterText, probabilities: dict[str, float]) -> str:
    """Return the opening and the sentences of highest salience per word, in transcript order."""
    lengths = [len(sentence.split()) for sentence in text.sentences]
    stems = [sorted({stem_word(word) for phrase in phrases for word in phrase}) for phrases in text.phrases]
    weights, capacity = dict(probabilities), _EXCERPT_WORDS
    selected: list[int] = []
    while capacity >= 6 and len(selected) < len(lengths):
        best = len(selected)
        is_past_opening = _EXCERPT_WORDS - capacity + lengths[best] / 2 > _OPENING_WORDS
        if best and (is_past_opening or selected[-1] != best - 1):
            candidates = [
                index
                for index, length in enumerate(lengths)
                if length <= capacity + 5 and index not in selected
            ]
            if not candidates:
                break
            best = max(
                candidates,
                key=lambda index: sum(map(weights.__getitem__, stems[index])) / (lengths[index] + 15),
            )
        selected.append(best)
        capacity -= max(lengths[best], 3)
        weights |= {stem: weights[stem] / 2 for stem in stems[best]}
    excerpt = " ".join(text.sentences[index] for index in sorted(selected))
    return excerpt[: _EXCERPT_WORDS * _MAX_CHARACTERS_PER_WORD]
