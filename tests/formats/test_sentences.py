from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chaptering.core.recording import Segment
from chaptering.formats.sentences import MAX_SENTENCE_CHARACTERS, split_sentences

WORDS = [
    "so",
    "and",
    "the",
    "river",
    "Paris",
    "Dr.",
    "3.5",
    "ends.",
    "Why?",
    "well,",
    "größer",
    "extraordinarily",
]
word_lists = st.lists(st.sampled_from(WORDS), max_size=200) | st.lists(
    st.sampled_from(WORDS[:5]), min_size=90, max_size=200
)


def get_sentence_texts(cues):
    return [sentence.text for sentence in split_sentences(cues)]


def build_cues(words, words_per_cue, has_ends=True):
    starts = range(0, len(words), words_per_cue)
    return [
        Segment(
            index / 4,
            (index + words_per_cue) / 4 if has_ends else None,
            " ".join(words[index : index + words_per_cue]),
        )
        for index in starts
    ]


@given(word_lists, st.integers(2, 60), st.booleans())
def test_split_sentences_is_independent_of_cue_boundaries(words, words_per_cue, has_ends):
    assert get_sentence_texts(build_cues(words, words_per_cue, has_ends)) == get_sentence_texts(
        build_cues(words, 1)
    )


@given(
    word_lists,
    st.lists(st.tuples(st.integers(0, 12), st.none() | st.integers(-1, 9)), min_size=40, max_size=40),
)
def test_split_sentences_keeps_word_and_time_order_for_any_cue_times(words, steps):
    cues, start = [], 1.0
    for cue, (step, length) in zip(build_cues(words, 5), steps, strict=False):
        start += step / 2
        cues.append(Segment(start, None if length is None else start + length, cue.text))
    sentences = split_sentences(cues)
    assert " ".join(sentence.text for sentence in sentences).split() == words
    assert all(len(sentence.text) <= MAX_SENTENCE_CHARACTERS for sentence in sentences)
    assert all(earlier.start <= earlier.end <= later.start for earlier, later in pairwise(sentences))


@given(word_lists, st.integers(1, 60))
def test_split_sentences_is_idempotent(words, words_per_cue):
    sentences = split_sentences(build_cues(words, words_per_cue))
    assert split_sentences(sentences) == sentences


def test_split_sentences_interpolates_times_inside_cue():
    assert split_sentences([Segment(10, 20, "Good day. Good bye.")]) == [
        Segment(10, 15, "Good day."),
        Segment(15, 20, "Good bye."),
    ]


def test_split_sentences_does_not_extend_open_cue_over_silence():
    first, second, third = split_sentences(
        [Segment(0, None, "Good day. Good bye."), Segment(600, None, "Back.")]
    )
    assert (first.start, third.start) == (0, 600)
    assert second.end < 10


def test_split_sentences_divides_time_among_cues_with_same_start():
    cues = [Segment(0, None, "Good day."), Segment(0, None, "Good bye."), Segment(2, None, "Next.")]
    assert [sentence.start for sentence in split_sentences(cues)] == [0, 1, 2]


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Who met J. Smith in the U.S. Senate.", "It cost 3.5 million... or more."],
        ['He said "stop."', "So did I.", "Really?", "yes"],
        ["यह पहला है।", "यह दूसरा है।"],
    ],
)
def test_split_sentences_detects_sentence_ends(sentences):
    assert get_sentence_texts([Segment(0, 9, " ".join(sentences))]) == sentences


def test_split_sentences_handles_chinese_spacing_and_punctuation():
    assert get_sentence_texts([Segment(0, 1, "今天天气"), Segment(1, 3, "很好。我们走吧！")]) == [
        "今天天气很好。",
        "我们走吧！",
    ]
    parts = get_sentence_texts([Segment(0, 100, "今天天气很好" * 100)])
    assert "".join(parts) == "今天天气很好" * 100
    assert max(map(len, parts)) <= 100


def test_split_sentences_splits_unpunctuated_speech_at_pause():
    cues = [
        Segment(index / 4 + 1.5 * (index >= 17), index / 4 + 1.5 * (index >= 17) + 0.25, "word")
        for index in range(70)
    ]
    assert [len(text.split()) for text in get_sentence_texts(cues)] == [17, 53]


def test_split_sentences_keeps_long_word_whole():
    assert get_sentence_texts([Segment(0, 9, "a" * 900 + " b")]) == ["a" * 900, "b"]
