import numpy as np

from chaptering.core.recording import Segment
from chaptering.models.light.features import FEATURE_COUNT, compute_features, hash_ngrams
from chaptering.models.light.passages import split_passages
from tests.light.speech import ENGLISH, GERMAN, JAPANESE, spoken, word_by_word


def get_passage_texts(transcript):
    return [passage.text for passage in split_passages(transcript)]


def test_split_passages_ignores_cue_boundaries():
    recording, _ = spoken(ENGLISH)
    paragraph = Segment(0, None, " ".join(sentence.text for sentence in recording.transcript))
    assert len(get_passage_texts(recording.transcript)) == 24
    assert (
        get_passage_texts(list(word_by_word(recording.transcript)))
        == get_passage_texts(recording.transcript)
        == get_passage_texts([paragraph])
    )


def test_split_passages_merges_short_sentences_and_drops_sound_tags():
    cue = Segment(0, 6, "[Music] Okay. So what did Dr. Lee do next? She left.")
    assert [(p.text, p.terminator) for p in split_passages([cue])] == [
        ("okay so what did dr lee do next", "?"),
        ("she left", "."),
    ]


def test_split_passages_splits_unpunctuated_speech_at_pauses():
    cues = [Segment(5 * index, 5 * index + 4, "one two three four five six seven " * 2) for index in range(9)]
    assert [passage.start for passage in split_passages(cues)] == [5 * index for index in range(9)]


def test_split_passages_splits_japanese_at_full_stops():
    assert get_passage_texts(spoken(JAPANESE)[0].transcript)[1] == "マグマは火山の下にたまっていきます"


def test_hash_ngrams_skips_other_languages():
    hashes = hash_ngrams(split_passages(spoken([ENGLISH[0], *GERMAN])[0].transcript))
    assert all(map(len, hashes[:8]))
    assert not any(map(len, hashes[-8:]))


def test_compute_features_is_finite_for_invalid_times():
    passages = split_passages([Segment(9, 9, "The same words are said again and again.")] * 3)
    features = compute_features(passages, np.ones((3, 4), np.float32), duration=5)
    assert features.shape == (3, FEATURE_COUNT)
    assert np.isfinite(features).all()
