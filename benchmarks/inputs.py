"""Real transcripts, and videos narrated from them, so that the reference words and times are known."""

import json
from dataclasses import asdict
from itertools import islice, takewhile

from benchmarks import CACHE_DIRECTORY, SHARED_DATA_DIRECTORY
from chaptering.datasets.chapter_dataset import ChapterDataset
from chaptering.datasets.example import Example
from chaptering.formats.sentences import split_sentences
from examples.narrate import Slide, load_piper_voice, write_narrated_video

_VOICES = ("en_US-john-medium", "en_US-ljspeech-medium")
_SENTENCES_PER_SLIDE = 6
_WORDS_PER_MINUTE = 150


def read_examples(count: int, min_duration: float, max_duration: float) -> list[Example]:
    return list(
        islice(
            ChapterDataset(str(SHARED_DATA_DIRECTORY / "chapters/train"), min_duration, max_duration).read(),
            count,
        )
    )


def build_long_transcript(hours: float) -> str:
    """Concatenate `hours` of real transcripts, and return the JSON path. A `.jsonl` data set is beside it."""
    path, duration_seconds = CACHE_DIRECTORY / f"joined-{hours * 60:.0f}min.json", hours * 3600
    if not path.exists():
        cues, chapters, offset = [], [], 0.0
        for example in ChapterDataset(
            str(SHARED_DATA_DIRECTORY / "chapters/train/yt_news_talk.jsonl.gz"), 1800
        ).read():
            if offset >= duration_seconds:
                break
            cues += [{"start": offset + cue.start, "text": cue.text} for cue in example.transcript]
            chapters += [
                {"start": offset + chapter.start, "title": chapter.title} for chapter in example.chapters
            ]
            offset += example.duration
        cues, chapters = (
            [entry for entry in entries if entry["start"] < duration_seconds - 10]
            for entries in (cues, chapters)
        )
        record = {"id": path.stem, "duration": duration_seconds, "transcript": cues}
        path.with_suffix(".jsonl").write_text(json.dumps(record | {"chapters": chapters}))
        path.write_text(json.dumps(record))
    return str(path)


def build_narrated_video(minutes: float, index: int) -> dict:
    """Return the `path`, `duration` and reference `sentences` of a video of about `minutes`."""
    stem = CACHE_DIRECTORY / f"narrated-{minutes * 60:.0f}s-{index}"
    if not stem.with_suffix(".json").exists():
        sentences = _read_sentences(minutes, index)
        slides = [
            Slide(sentences[offset][:28], [], sentences[offset : offset + _SENTENCES_PER_SLIDE])
            for offset in range(0, len(sentences), _SENTENCES_PER_SLIDE)
        ]
        narration = write_narrated_video(
            slides, stem.with_suffix(".mp4"), load_piper_voice(_VOICES[index % len(_VOICES)])
        )
        stem.with_suffix(".json").write_text(json.dumps(asdict(narration)))
    return json.loads(stem.with_suffix(".json").read_text()) | {"path": str(stem.with_suffix(".mp4"))}


def _read_sentences(minutes: float, index: int) -> list[str]:
    examples = ChapterDataset(
        str(SHARED_DATA_DIRECTORY / "chapters/train/lex_fridman.jsonl.gz"), 90 * minutes
    ).read()
    word_count = 0

    def is_within_duration(sentence: str) -> bool:
        nonlocal word_count
        word_count += len(sentence.split())
        return word_count <= minutes * _WORDS_PER_MINUTE

    [example] = islice(examples, index, index + 1)
    return list(
        takewhile(is_within_duration, (sentence.text for sentence in split_sentences(example.transcript)))
    )
