"""The shipped boundary model."""

from dataclasses import replace

import numpy as np
import pytest

from chaptering.core.recording import Recording, Segment
from chaptering.core.settings import RuntimeSettings
from chaptering.models.light import WEIGHTS_DIRECTORY
from chaptering.models.light.boundaries import find_starts
from chaptering.models.light.lexicon import load_lexicon
from tests.light.speech import ENGLISH, GERMAN, JAPANESE, spoken, word_by_word

RUNTIME = RuntimeSettings()


def test_shipped_weights_fit_size_limit():
    assert 0 < sum(path.stat().st_size for path in WEIGHTS_DIRECTORY.parents[1].rglob("*.safetensors")) < 60e6


def test_lexicon_embeds_translations_close_together():
    embeddings = load_lexicon().embed(["bank interest money", "water mountain", "wasser berg", "the", ""])
    norms = np.linalg.norm(embeddings, axis=1)
    bank, water, wasser = embeddings[:3] / norms[:3, None]
    assert water @ wasser > 2 * abs(water @ bank)
    assert norms[0] > 10 * norms[3] > norms[4] == 0
    assert load_lexicon().embed([]).shape == (0, len(bank))


@pytest.mark.parametrize("topics", [ENGLISH, [ENGLISH[2], GERMAN[1], JAPANESE[0]]])
def test_find_starts_finds_topic_changes(topics):
    recording, starts = spoken(topics)
    assert find_starts(recording, RUNTIME) == pytest.approx(starts)


@pytest.mark.parametrize("topics", [GERMAN, JAPANESE])
def test_find_starts_is_within_one_sentence_in_other_languages(topics):
    recording, starts = spoken(topics)
    assert find_starts(recording, RUNTIME) == pytest.approx(starts, abs=5)


def test_find_starts_tolerates_unpunctuated_word_cues():
    recording, starts = spoken(ENGLISH)
    words = [replace(word, text=word.text.lower().strip(".,")) for word in word_by_word(recording.transcript)]
    assert find_starts(replace(recording, transcript=words), RUNTIME) == pytest.approx(starts, abs=6)


def test_find_starts_satisfies_count_and_min_length():
    assert len(find_starts(spoken(ENGLISH, chapters=5)[0], RUNTIME)) == 5
    assert len(find_starts(spoken(ENGLISH, min_length=45)[0], RUNTIME)) <= 2


def test_find_starts_returns_one_chapter_for_very_short_clip():
    clip = Recording("clip", "clip", duration=4, transcript=[Segment(0, 3, "Welcome to Lisbon.")])
    assert find_starts(clip, RUNTIME) == [0]
