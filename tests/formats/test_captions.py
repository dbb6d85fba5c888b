"""The layout of SubRip and WebVTT captions."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chaptering.core.recording import Segment
from chaptering.formats.captions import build_caption_cues, format_srt, format_vtt
from chaptering.formats.transcripts import parse_transcript

SENTENCE = (
    "When the library moved its catalog to the new building, nobody expected that the readers "
    "would follow it across the river, but they came in their hundreds on the first day."
)


def build_cues(text, duration):
    return list(build_caption_cues([Segment(10, 10 + duration, text)], label_speakers=False))


def test_long_sentence_breaks_at_clauses():
    assert [cue.lines[-1].split()[-1] for cue in build_cues(SENTENCE, 12)] == ["building,", "river,", "day."]


@given(st.lists(st.text("abé,.!?«»<", min_size=1, max_size=60), min_size=1, max_size=40), st.floats(0.5, 90))
def test_cues_keep_the_text_within_the_limits(words, duration):
    cues = build_cues(" ".join(words), duration)
    lines = [line for cue in cues for line in cue.lines]
    assert "".join(lines).replace(" ", "") == "".join(words)
    assert all(0 < len(line) <= 42 for line in lines)
    assert all(len(cue.lines) <= 2 and 0 < cue.end - cue.start <= 7.0001 for cue in cues)
    assert all(earlier.end <= later.start for earlier, later in pairwise(cues))
    assert cues[0].start == 10 and cues[-1].end <= 10.0001 + duration


def test_text_without_spaces_breaks_after_punctuation():
    cues = build_cues("今天我们来讨论一下图书馆搬迁的问题，" * 5, 20)
    assert [line for cue in cues for line in cue.lines] == ["今天我们来讨论一下图书馆搬迁的问题，"] * 5


@pytest.mark.parametrize(
    ("format_captions", "label"), [(format_srt, "\nAda: When"), (format_vtt, "<v Ada>When")]
)
def test_speakers_and_sentences_are_read_back(format_captions, label):
    sentences = [
        Segment(index * 12, index * 12 + 12, SENTENCE if index % 2 == 0 else f"Is that so, {index}?", speaker)
        for index, speaker in enumerate(["Ada", "Ben"] * 2)
    ]
    captions = format_captions(sentences)
    actual = parse_transcript(captions, "captions").segments
    assert label in captions
    assert [(item.start, item.text, item.speaker) for item in actual] == [
        (item.start, item.text, item.speaker) for item in sentences
    ]
