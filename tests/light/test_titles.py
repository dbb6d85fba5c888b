"""The shipped title models, on their real base models."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from chaptering.core.options import Options
from chaptering.core.recording import Caption, Recording, Segment
from chaptering.core.settings import RuntimeSettings, Settings
from chaptering.engines.title_generator import TitleCandidate, load_title_generator
from chaptering.formats.timestamps import parse_timestamp
from chaptering.models.light import TITLE_BASE_MODEL, WEIGHTS_DIRECTORY
from chaptering.models.light.boundaries import find_starts
from chaptering.models.light.chapter_context import build_chapter_contexts
from chaptering.models.light.ranking import TitleRanker
from chaptering.models.light.salience import Salience
from chaptering.models.light.title_normalization import TitleNormalizer
from chaptering.models.light.titles import write_titles
from chaptering.models.light.tokenization import split_chapter_texts
from chaptering.stages.writers.light import LightWriter
from tests.light.speech import ENGLISH, GERMAN, JAPANESE, spoken

RUNTIME = RuntimeSettings()
EXAMPLES = Path(__file__).parents[2] / "examples"


def test_beam_search_log_probs_match_model_loss():
    generator = load_title_generator(TITLE_BASE_MODEL, WEIGHTS_DIRECTORY / "titles", RUNTIME)
    prompts = ["Text: Chess.\nTitle of this intro:", f"Text: {ENGLISH[2][:150]}\nTitle of this chapter:"]
    for prompt, candidates in zip(prompts, generator.generate_candidates(prompts), strict=True):
        assert candidates == sorted(candidates, key=lambda candidate: -candidate.score)
        tokens = generator._tokenizer(prompt, text_target=candidates[1].text, return_tensors="pt")
        expected = -generator._model(**tokens).loss.item() * tokens["labels"].shape[1]
        assert candidates[1].log_prob == pytest.approx(expected, rel=0.05)


def test_candidates_do_not_depend_on_thread_count():
    generator, thread_count = (
        load_title_generator(TITLE_BASE_MODEL, WEIGHTS_DIRECTORY / "titles", RUNTIME),
        torch.get_num_threads(),
    )
    if generator._model.dtype != torch.float32:
        pytest.skip("half precision is not deterministic across thread counts")
    prompts = [f"Text: {ENGLISH[2][:150]}\nTitle of this chapter:"]
    torch.set_num_threads(1)
    single_threaded = generator._search_batch(prompts)
    torch.set_num_threads(thread_count)
    for actual, expected in zip(generator._search_batch(prompts)[0], single_threaded[0], strict=True):
        assert actual == (expected.text, pytest.approx(expected.log_prob, abs=1e-3), expected.token_count)


def test_run_reproduces_demo_chapters(cli, tmp_path):
    (tmp_path / "speech.yaml").write_text("slides: false")
    flags = ["--transcript", EXAMPLES / "demo-transcript.json", "--config", tmp_path / "speech.yaml"]
    result = cli("run", EXAMPLES / "demo.mp4", *flags)
    lines, reference_lines = (
        result.stdout.lower().splitlines(),
        (EXAMPLES / "demo-chapters.txt").read_text().splitlines(),
    )
    starts, reference_starts = (
        [parse_timestamp(line.split()[0]) for line in text_lines] for text_lines in (lines, reference_lines)
    )
    assert starts == pytest.approx(reference_starts, abs=1)
    subjects = ["sourdough", "black hole", "tire|tyre|bicycle", "bee", "interest|saving", "road"]
    assert all(re.search(subject, line) for subject, line in zip(subjects, lines, strict=True)), lines


def test_write_titles_titles_very_short_clip():
    clip = Recording("clip", "clip", duration=4, transcript=[Segment(0, 3, "Welcome to Lisbon.")])
    assert write_titles(clip, [0], RUNTIME)[0]


@pytest.mark.parametrize(
    ("topics", "subjects"),
    [
        (ENGLISH, ["volcano", "chess", "mortgage"]),
        ([ENGLISH[2], GERMAN[0], JAPANESE[1]], ["mortgage", "vulkan", "将棋"]),
    ],
)
def test_write_titles_names_each_subject_in_chapter_language(topics, subjects):
    titles = write_titles(*spoken(topics), RUNTIME)
    assert all(subject in title.lower() for subject, title in zip(subjects, titles, strict=True)), titles


def test_write_titles_omits_inflections_of_same_word():
    transcript = "Der Monolith ist ein Problem. Die Monolithen sind teuer, und wir ersetzen den Monolith."
    recording = Recording("", "", duration=30, transcript=[Segment(0, 30, transcript)])
    assert write_titles(recording, [0], RUNTIME)[0].count("Monolith") == 1


def test_write_titles_returns_distinct_titles_for_identical_chapters():
    assert len(set(write_titles(*spoken([ENGLISH[1]] * 4), RUNTIME)) - {""}) == 4


def test_write_titles_omits_speaker_labels_and_profanity():
    recording, starts = spoken([topic.replace("the ", "the fucking ") for topic in ENGLISH])
    transcript = [replace(cue, text=f"Ada Byron: {cue.text}") for cue in recording.transcript]
    titles = " ".join(write_titles(replace(recording, transcript=transcript), starts, RUNTIME)).lower()
    assert "chess" in titles and not re.search("byron|fuck", titles), titles


def test_content_phrases_exclude_french_elisions():
    transcript = (
        "Est-ce qu'il y a un téléphone? Qu'on le sache, est-ce qu'on a l'écran? C'est-à-dire l'écran."
    )
    [text] = split_chapter_texts([Segment(0, 9, transcript)], [0])
    assert {word for phrase in text.iter_phrases() for word in phrase} <= {"téléphone", "écran", "sache"}


def test_content_phrases_keep_apostrophe_in_english_name():
    transcript = [Segment(0, 9, "This is what they call the sound of D'Angelo.")]
    assert ("d'angelo",) in split_chapter_texts(transcript, [0])[0].phrases[0]
    assert TitleNormalizer(transcript).is_grounded("D'Angelo's sound")


def test_ranker_prefers_candidate_salient_in_chapter():
    recording, starts = spoken(ENGLISH)
    contexts = build_chapter_contexts(
        recording.transcript, starts, Salience.load(WEIGHTS_DIRECTORY / "salience.safetensors")
    )
    candidates = [
        TitleCandidate(text, -5, 2)
        for text in ("the volcano", "chess and chess", "the chess", "the Kasparov")
    ]
    ranker = TitleRanker(contexts, TitleNormalizer(recording.transcript))
    assert ranker.rank_candidates(candidates, contexts[0]) == ["the volcano", "the chess"]
    assert ranker.rank_candidates(candidates, contexts[1]) == ["the chess", "the volcano"]


def test_normalizer_checks_grounding_and_restores_casing():
    normalizer = TitleNormalizer([Segment(0, 5, "Today NASA is launching rockets with Ada.")])
    assert normalizer.is_grounded("Introduction to the rocket launch")
    assert not normalizer.is_grounded("Lex launches rockets")
    assert normalizer.restore_casing("Nasa Rockets And ada") == "NASA rockets and Ada"
    normalizer = TitleNormalizer([Segment(0, 5, "Here are Jason Stanley and Rosa Brooks.")])
    assert normalizer.is_grounded("Jason and Rosa Brooks's story")
    assert not normalizer.is_grounded("jason Rosa")
    normalizer = TitleNormalizer([Segment(0, 5, "A new plan, a new mayor and a new day for New York.")])
    assert normalizer.restore_casing("new york’S New Plan") == "New York's new plan"


@pytest.mark.parametrize(
    "text", ["♪ ♪", "Yeah. Okay, so, yes.", "\ud83d ok", "x" * 5000, "X" * 5000, "1 2 3 4 5 6 7 8", "İ ǅ ß"]
)
def test_light_models_accept_speech_without_content_words(text):
    recording = Recording(
        "odd", "odd", duration=60, transcript=[Segment(time, None, text) for time in (1, 31)]
    )
    starts = find_starts(recording, RUNTIME)
    assert starts[0] == 0
    assert len(write_titles(recording, starts, RUNTIME)) == len(starts)


def test_light_models_use_captions_without_speech():
    caption_texts = [
        "The image shows a dog running along a sandy beach.",
        'The image is a slide with the heading "Quarterly Sales" above a bar chart.',
        "In this image, a chef chops onions in a kitchen.",
    ]
    captions = [Caption(10 * index, caption_texts[index // 4]) for index in range(12)]
    recording = Recording("silent", "silent", duration=120, transcript=[], captions=captions)
    assert find_starts(recording, RUNTIME) == [0, 40, 80]
    beach, sales, kitchen = write_titles(recording, [0, 40, 80], RUNTIME)
    assert "dog" in beach.lower()
    assert sales == "Quarterly Sales"
    assert "onion" in kitchen.lower() or "chef" in kitchen.lower()


def test_light_models_report_fallbacks_without_speech_or_captions():
    recording = Recording("hum", "hum", Options(chapters=3), duration=90, transcript=[])
    assert find_starts(recording, RUNTIME) == [0, 30, 60]
    assert write_titles(recording, [0, 30, 60], RUNTIME) == ["", "", ""]
    assert len(recording.fallbacks) == 2


@pytest.mark.parametrize(("topics", "subject"), [(ENGLISH, "chess"), (GERMAN, "schach")])
def test_suggest_titles_returns_distinct_alternatives(topics, subject):
    recording, starts = spoken(topics)
    suggestions = LightWriter(Settings().writer, Settings()).suggest_titles(recording, starts, 1)
    assert len(set(suggestions)) == len(suggestions) == 6
    assert subject in suggestions[0].lower()
