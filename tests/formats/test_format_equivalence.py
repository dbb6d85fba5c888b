"""The same speech gives the same sentences and chapters in every transcript format."""

import random

import pytest

from chaptering import Pipeline
from chaptering.formats.transcripts import parse_transcript
from tests.formats.renderers import RENDERERS, WITH_ENDS, WITHOUT_SPEAKERS, Utterance

TOPICS = [
    "bees honey hive queen pollen wax nectar swarm",
    "stars gravity orbit telescope planet comet galaxy light",
    "flour dough oven yeast crust café butter salt",
]
COMMON_WORDS = ["the", "and", "we", "of", "it's", "second", "minutes", "2", "R&D", "well-known"]


def generate_speech(seed, sentence_count, max_pause_seconds=0):
    rng, speech, start = random.Random(seed), [], 0
    for index in range(sentence_count):
        vocabulary = TOPICS[index * len(TOPICS) // sentence_count].split()
        words = [
            rng.choice(vocabulary),
            *rng.choices(vocabulary + COMMON_WORDS, k=rng.randint(4, 12)),
            "today",
        ]
        text = " ".join(words)
        end = start + len(words) // 3
        speaker = ["Ann Lee", "Émile"][rng.randrange(2) if index > 3 else index % 2]
        speech.append(Utterance(start, end, text[0].upper() + text[1:] + rng.choice(".?"), speaker))
        start = end + rng.randint(0, max_pause_seconds)
    return speech


@pytest.mark.parametrize("name", RENDERERS)
def test_parse_transcript_recovers_speech_in_every_format(name):
    for seed in range(10):
        speech = generate_speech(seed, 4 + 3 * seed, max_pause_seconds=seed)
        segments = parse_transcript(RENDERERS[name](speech), name).segments
        assert [(segment.start, segment.text) for segment in segments] == [
            (item.start, item.text) for item in speech
        ]
        assert [segment.speaker for segment in segments] == [
            None if name in WITHOUT_SPEAKERS else item.speaker for item in speech
        ]
        if name in WITH_ENDS:
            assert [segment.end for segment in segments] == [item.end for item in speech]


def test_pipeline_writes_same_chapters_for_every_format(tmp_path):
    speech = generate_speech(seed=1, sentence_count=90)
    paths_by_transcript = {}  # Equal transcripts have equal chapters, so each is run once.
    for index, render in enumerate(RENDERERS.values()):
        (path := tmp_path / f"{index}.txt").write_text(text := render(speech))
        paths_by_transcript[tuple(parse_transcript(text, "talk").segments)] = path
    pipeline = Pipeline()
    chapter_lists = {
        tuple((chapter.start, chapter.title) for chapter in pipeline.chapter(str(path)).chapters)
        for path in paths_by_transcript.values()
    }
    assert len(chapter_lists) == 1
    assert len(chapter_lists.pop()) > 1
