"""Real Whisper on real speech."""

import difflib
import re

import numpy as np
import pytest

from chaptering import Options, Pipeline
from chaptering.execution.pipeline import create_recording
from tests.media import synthetic


def transcribe_file(path, **options):
    [recording] = Pipeline(until="transcribe").run([create_recording(path, Options(**options))])
    assert recording.failure is None
    return recording


def split_words(text):
    return re.findall(r"\w+", text.lower())


def assert_transcript_matches(recording, expected_sentences, offset_seconds):
    """Compare the words, and each sentence's start plus `offset_seconds` to within a second."""
    expected_words = split_words(" ".join(sentence["text"] for sentence in expected_sentences))
    actual_words = split_words(" ".join(sentence.text for sentence in recording.transcript))
    assert difflib.SequenceMatcher(None, expected_words, actual_words, autojunk=False).ratio() > 0.9
    for sentence in expected_sentences:
        assert (
            min(abs(actual.start - sentence["start"] - offset_seconds) for actual in recording.transcript) < 1
        )


def read_demo_opening(count):
    sentences = synthetic.read_demo_sentences()[:count]
    return sentences, synthetic.read_demo_speech(0, sentences[-1]["end"] + 0.2)


def test_music_and_silence_around_speech_add_no_text(tmp_path):
    sentences, audio = read_demo_opening(7)
    parts = [
        synthetic.generate_music(35),
        synthetic.generate_silence(5),
        audio,
        synthetic.generate_silence(40),
        synthetic.generate_music(10),
    ]
    recording = transcribe_file(synthetic.write_media(tmp_path / "show.wav", np.concatenate(parts)))
    assert_transcript_matches(recording, sentences, offset_seconds=40)
    assert recording.transcript[0].start > 39
    assert recording.transcript[-1].end < 41 + sentences[-1]["end"]
    assert recording.language == "en"


def test_timestamps_are_correct_after_long_pause(tmp_path):
    sentences, audio = read_demo_opening(2)
    recording = transcribe_file(
        synthetic.write_media(
            tmp_path / "a.wav", np.concatenate([audio, synthetic.generate_music(50), audio])
        )
    )
    repeated_sentences = [
        sentence | {"start": sentence["start"] + len(audio) / 16_000 + 50} for sentence in sentences
    ]
    assert_transcript_matches(recording, sentences + repeated_sentences, offset_seconds=0)


@pytest.mark.parametrize("generate_audio", [synthetic.generate_silence, synthetic.generate_music])
def test_audio_without_speech_has_empty_transcript(tmp_path, generate_audio):
    recording = transcribe_file(synthetic.write_media(tmp_path / "quiet.wav", generate_audio(45)))
    assert (recording.transcript, recording.language) == ([], None)


def test_language_is_majority_language(shared_data_directory, tmp_path):
    german = synthetic.decode_audio(shared_data_directory / "samples/media/reading-de.mp3")[: 32 * 16_000]
    recording = transcribe_file(
        synthetic.write_media(
            tmp_path / "mixed.wav", np.concatenate([german, synthetic.read_demo_speech(0, 70)])
        )
    )
    assert recording.language == "en"
    assert "black hole" in " ".join(sentence.text for sentence in recording.transcript).lower()


def test_glossary_reaches_speech_model(tmp_path):
    path = synthetic.write_media(tmp_path / "bread.wav", read_demo_opening(1)[1])
    assert "SourDough" not in transcribe_file(path).transcript[0].text
    assert "SourDough" in transcribe_file(path, glossary=("SourDough", "SourDough Bread")).transcript[0].text


def test_transcribe_output_is_valid_input(cli, tmp_path):
    path = synthetic.write_media(tmp_path / "bread.wav", read_demo_opening(2)[1])
    assert cli("transcribe", path, "--output", tmp_path / "bread.json").returncode == 0
    subtitles = cli("transcribe", tmp_path / "bread.json", "--format", "srt").stdout
    assert subtitles.startswith("1\n00:00:00,")
    assert "yeast" in subtitles
    assert cli("transcribe", tmp_path / "bread.json", "--output", tmp_path / "bread.json").returncode == 2
