"""The checks that every light title passes."""

import pytest

from chaptering.core.recording import Segment
from chaptering.engines.title_generator import TitleCandidate
from chaptering.models.light.chapter_context import build_chapter_contexts
from chaptering.models.light.ranking import TitleRanker
from chaptering.models.light.title_normalization import TitleNormalizer
from chaptering.models.light.title_validation import CompoundIndex
from chaptering.models.light.titles import load_salience

SENTENCES = [
    "Traders on the New York Stock Exchange use a Diffie-Hellman key.",
    "New York has a new rule for fine-tuning, and that is fine.",
    "We asked Jürgen Müller and Ada Byron, and Byron agreed.",
]


@pytest.mark.parametrize(
    "title",
    [
        "The New York Stock Exchange's traders",
        "Diffie-Hellman keys",
        "A rule for fine-tuning",
        "Byron's rule",
    ],
)
def test_compound_index_accepts_whole_names_and_words(title):
    assert CompoundIndex(SENTENCES).is_intact(title)


@pytest.mark.parametrize(
    "title",
    [
        "The York Stock Exchange's traders",
        "New York Stock",
        "Diffie keys",
        "Fine tuning",
        "Müller",
        "Ada Müller",
    ],
)
def test_compound_index_rejects_cut_names_and_split_words(title):
    assert not CompoundIndex(SENTENCES).is_intact(title)


def test_ranker_rejects_name_with_words_said_elsewhere():
    texts = ["Our guest Byron wrote a novel.", *["It was a long winter."] * 3, "The fraud cost millions."]
    sentences = [Segment(5 * index, 5 * index + 5, text) for index, text in enumerate(texts)]
    contexts = build_chapter_contexts(sentences, [0], load_salience())
    candidates = [TitleCandidate(text, -5, 3) for text in ("Byron's fraud", "Byron's novel", "novel fraud")]
    titles = TitleRanker(contexts, TitleNormalizer(sentences)).rank_candidates(candidates, contexts[0])
    assert sorted(titles) == ["Byron's novel", "novel fraud"]


def test_normalizer_takes_mixed_casing_from_context():
    normalizer = TitleNormalizer([Segment(0, 5, "We train a Lora model.")], "How To Train LoRA")
    assert normalizer.restore_casing("Train lora") == "train LoRA"
