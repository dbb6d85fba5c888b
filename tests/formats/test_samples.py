"""Tests on sample files written by other tools."""

import json
from dataclasses import replace

import pytest

from chaptering.core.errors import InputError
from chaptering.core.recording import Chapter
from chaptering.formats.chapters import read_chapters
from chaptering.formats.transcripts import read_transcript

# The first sentence's start and prefix, the number of words, the duration and the language.
TRANSCRIPTS = {
    "ableplayer-captions.vtt": (0.599, "We are committed to the notion that", 879, 357.14, None),
    "assemblyai-utterances.de.json": (3.12, "Wir sind wieder im Engineering Kiosk.", 13097, 4670.33, "de"),
    "awsbites-speakers.vtt": (0, "Hello, everyone, and welcome", 1153, 437.32, None),
    "openai-whisper-hallucinated.json": (30, "Thank you.", 53, 1896.88, "en"),
    "openai-whisper.json": (0, "Okay, good.", 1956, 653.14, "en"),
    "podcasting20-transcript.json": (0.5, "I am your father.", 5, 3, None),
    "podcasting20-transcript.srt": (0.179, "When you first get started", 2492, 754.769, None),
    "tagesschau.de.srt": (4.38, "hier ist das erste deutsche fernsehen", 3273, 1301.615, None),
    "wan-not-really-srt.srt": (0, "Okay, are we back?", 7125, 2722.52, None),
    "whisperx.nl.json": (0.78, "Ja dank u wel voorzitter.", 360, 123.758, None),
    "youtube-auto-rolling.en.vtt": (1.599, "this audiobook is in the public domain you", 206, 87.84, "en"),
    "youtube-transcript-api.json": (0, "When we ask Claudecode to do a deep research", 1558, 516.68, None),
}


def read_sentence_texts(path):
    return [segment.text for segment in read_transcript(str(path)).segments]


@pytest.mark.parametrize("name", TRANSCRIPTS)
def test_read_transcript_parses_sample_files(shared_data_directory, name):
    start, prefix, word_count, duration, language = TRANSCRIPTS[name]
    transcript = read_transcript(str(shared_data_directory / "samples/transcripts" / name))
    assert (transcript.segments[0].start, transcript.duration, transcript.language) == (
        start,
        duration,
        language,
    )
    assert transcript.segments[0].text.startswith(prefix)
    assert sum(len(segment.text.split()) for segment in transcript.segments) == word_count


def test_read_transcript_matches_rolling_captions_to_plain_subtitles(shared_data_directory):
    rolling = read_sentence_texts(shared_data_directory / "samples/transcripts/youtube-auto-rolling.en.vtt")
    assert rolling == read_sentence_texts(shared_data_directory / "samples/media/manifesto.srt")


def test_read_transcript_keeps_all_whisper_words(shared_data_directory):
    path = shared_data_directory / "samples/transcripts/openai-whisper.json"
    assert " ".join(read_sentence_texts(path)).split() == json.loads(path.read_bytes())["text"].split()


def test_read_transcript_keeps_speech_between_repetition_loops(shared_data_directory):
    sentences = read_sentence_texts(
        shared_data_directory / "samples/transcripts/openai-whisper-hallucinated.json"
    )
    assert sentences.count("The name of the song is La Costa.") == sentences.count("Camina, Nicky.") == 1


@pytest.mark.parametrize("name", ["lucier.txt", "sonnet1-librivox.txt"])
def test_read_transcript_rejects_text_without_timestamps(shared_data_directory, name):
    with pytest.raises(InputError, match="no times"):
        read_sentence_texts(shared_data_directory / "samples/media" / name)


@pytest.mark.parametrize(
    ("name", "count", "duration", "second"),
    [
        ("chapters/ableplayer-chapters.vtt", 14, 407, Chapter(39, 56.5, "Tracy Mitrano")),
        ("chapters/podcasting20-chapters.json", 11, 6099, Chapter(168, 260, "Hearing Aids")),
        (
            "chapters/ytdlp.info.json",
            27,
            7205,
            Chapter(31, 329, "Alex Sonata & TheRio - Cala Luna (Anjunabeats)"),
        ),
        *(
            (f"media/auphonic-chapters.{suffix}", 4, 10, Chapter(3, 6, "Chapter 2 - ßöÄ"))
            for suffix in ("mp3", "m4a", "opus")
        ),
    ],
)
def test_read_chapters_parses_sample_files(shared_data_directory, name, count, duration, second):
    result = read_chapters(str(shared_data_directory / "samples" / name))
    actual = replace(result.chapters[1], url=None, image=None)
    assert (len(result.chapters), round(result.duration), actual) == (count, duration, second)


@pytest.mark.parametrize("command", ["transcribe", "export"])
def test_readers_return_expected_results_for_reported_cases(shared_data_directory, command):
    directory = shared_data_directory / "cases"
    # UTF-8 with invalid bytes has an expected failure in test_encodings.py.
    invalid_utf8_names = {"whisper-cpp-split-character.json", "whisper-cpp-stray-byte.vtt"}
    for case in json.loads((directory / "cases.json").read_bytes()):
        if case["command"] != command or case.get("file") in {None, *invalid_utf8_names}:
            continue
        location, expected = str(directory / case["file"]), case["expected"]
        if command == "transcribe":
            actual = [(segment.start, segment.text) for segment in read_transcript(location).segments]
        else:
            chapters = read_chapters(location).chapters
            actual = [
                (item.start, item.title) for chapter in chapters for item in (chapter, *chapter.children)
            ]
        starts, texts = map(list, zip(*actual, strict=True))
        assert texts == expected.get("texts", expected.get("titles")), location
        assert starts == pytest.approx(expected["starts"], abs=expected["tolerance_seconds"]), location
