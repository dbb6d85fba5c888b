"""The classifiers of sponsor reads and of spoken highlights."""

from dataclasses import asdict, replace

import numpy as np
import pytest

from chaptering import load_settings
from chaptering.core.recording import Segment
from chaptering.datasets.example import Example
from chaptering.models.highlights.segment_selection import TimeSeries
from chaptering.models.highlights.speech_scores import TEASERS_FILE, combine_with_speech
from chaptering.models.light.sponsors import SPONSORS_FILE, find_sponsor_chapters
from chaptering.models.light.text_classifier import TextClassifier
from chaptering.stages.writers.light import LightWriter
from chaptering.training.light.text_classifiers import find_teaser_sentences, train_text_classifiers
from tests.light.speech import ENGLISH, spoken

SPONSOR_READ = """This episode is brought to you by Nimbus Mattress. Nimbus makes it easy to get the sleep
    that you deserve, with free shipping and a trial of one hundred nights. Right now our listeners get
    twenty percent off their first order. Just go to nimbus.com slash show and use the code show at
    checkout. That's nimbus.com slash show for twenty percent off. Thanks to Nimbus for sponsoring this
    episode."""
LONG_TOPIC = " ".join([ENGLISH[2]] * 15)


def build_example(topics, titles):
    recording, starts = spoken(topics)
    chapters = [{"start": start, "title": title} for start, title in zip(starts, titles, strict=True)]
    cues = [asdict(sentence) for sentence in recording.transcript]
    return Example(id="a", duration=recording.duration, transcript=cues, chapters=chapters)


def test_light_writer_titles_sponsor_read_as_sponsor():
    recording, starts = spoken([ENGLISH[0], ENGLISH[1], SPONSOR_READ, LONG_TOPIC])
    recording.options = recording.options.model_copy(update={"starts": tuple(starts)})
    settings = load_settings("light")
    markers = LightWriter(settings.writer, settings).generate_markers(recording, lambda progress: None)
    assert [marker.title == "Sponsor" for marker in markers] == [False, False, True, False]


@pytest.mark.parametrize(
    "topics", [[ENGLISH[0], SPONSOR_READ, ENGLISH[1]], [SPONSOR_READ, LONG_TOPIC, SPONSOR_READ]]
)
def test_find_sponsor_chapters_skips_short_recordings_outer_chapters_and_financial_advice(topics):
    assert find_sponsor_chapters(*spoken(topics)) == set()


def test_find_teaser_sentences_returns_passage_that_opening_repeats():
    recording, _ = spoken([ENGLISH[0], LONG_TOPIC, ENGLISH[0], ENGLISH[1], LONG_TOPIC])
    sentences = [
        replace(s, text="And so on.") if s.text in " ".join(LONG_TOPIC.split()) else s
        for s in recording.transcript
    ]
    assert find_teaser_sentences(sentences, recording.duration) == set(range(128, 136))
    assert find_teaser_sentences(sentences[8:], recording.duration) == set()


def test_train_text_classifiers_learns_only_labels_that_dataset_has(tmp_path):
    example = build_example([ENGLISH[0], SPONSOR_READ, ENGLISH[1]], ["Volcanoes", "Ad break", "Ads in chess"])
    train_text_classifiers([example] * 5, tmp_path)
    sponsor, chess = TextClassifier.load(tmp_path / SPONSORS_FILE).predict_probabilities(
        [SPONSOR_READ, ENGLISH[1]]
    )
    assert sponsor > 0.5 > chess
    assert not (tmp_path / TEASERS_FILE).exists()


def test_combine_with_speech_weights_sentences_by_speech_fraction():
    claim = "The most dangerous thing in the world is that people are never going to believe it."
    aside = "Um, yeah, so we can link to that in the show notes."
    frame_scores = TimeSeries(np.repeat([0.4, 0.6], 10), 20)
    talk = combine_with_speech(frame_scores, [Segment(0, 10, claim), Segment(10, None, aside)])
    assert talk.compute_mean(0, 10) > talk.compute_mean(10, 20)
    footage = combine_with_speech(frame_scores, [Segment(0, 1, claim), Segment(19, 20, aside)])
    assert footage.compute_mean(0, 10) < footage.compute_mean(10, 20)
    assert combine_with_speech(frame_scores, []) is frame_scores
