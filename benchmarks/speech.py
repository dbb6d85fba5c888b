"""From a file to timed sentences with Whisper base: speed, word error and sentence starts."""

import math

import jiwer
from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

from benchmarks import SHARED_DATA_DIRECTORY, baselines
from benchmarks.harness import BenchmarkCase, compare_cases
from benchmarks.inputs import build_narrated_video
from chaptering.media.probe import probe_media

_REAL_RECORDINGS = ("lucier", "sonnet1-librivox")
_normalize_text = EnglishTextNormalizer({})


def run_benchmark(round_count: int, scale: float) -> None:
    media = SHARED_DATA_DIRECTORY / "samples/media"
    references = [build_narrated_video(5, index) for index in range(math.ceil(4 * scale))]
    references += [build_narrated_video(60, 4)] if scale >= 1 else []
    references += [
        {"path": str(media / f"{name}.mp3"), "sentences": [{"text": (media / f"{name}.txt").read_text()}]}
        for name in _REAL_RECORDINGS
    ]
    paths = [reference["path"] for reference in references]
    print(f"{len(paths)} files, {sum(probe_media(path).duration for path in paths):.0f} s")
    cases = [
        BenchmarkCase("chaptering", "benchmarks.workloads:create_speech_runner"),
        BenchmarkCase(
            "faster-whisper, batched, int8",
            "benchmarks.baselines:create_faster_whisper_runner",
            baselines.WHISPERX_PYTHON,
        ),
        BenchmarkCase(
            "WhisperX with alignment",
            "benchmarks.baselines:create_whisperx_runner",
            baselines.WHISPERX_PYTHON,
        ),
    ]
    compare_cases(cases, [build_narrated_video(0.3, 0)["path"]], paths, round_count)
    print(f"{'':44} word error %  most words lost in a row  starts found  within 1 s %")
    for case in cases:
        word_error_rate, max_deleted_words, offsets = _score_transcripts(
            [reference["sentences"] for reference in references], case.output
        )
        accurate_percent = 100 * sum(abs(offset) < 1 for offset in offsets) / len(offsets)
        print(
            f"{case.name:44} {100 * word_error_rate:12.1f} {max_deleted_words:25} "
            f"{len(offsets):13} {accurate_percent:13.1f}"
        )


def _score_transcripts(
    references: list[list[dict]], outputs: list[list[dict]]
) -> tuple[float, int, list[float]]:
    """Return the word error rate, the longest deletion, and the start offsets of aligned sentences."""
    reference_words, hypothesis_words = list(map(_split_words, references)), list(map(_split_words, outputs))
    alignment = jiwer.process_words(
        *(
            [" ".join(word for word, _ in file) for file in files]
            for files in (reference_words, hypothesis_words)
        )
    )
    max_deleted_words, offsets = 0, []
    for expected_words, actual_words, chunks in zip(
        reference_words, hypothesis_words, alignment.alignments, strict=True
    ):
        for chunk in chunks:
            if chunk.type == "delete":
                max_deleted_words = max(max_deleted_words, chunk.ref_end_idx - chunk.ref_start_idx)
            elif chunk.type == "equal":
                pairs = zip(
                    expected_words[chunk.ref_start_idx : chunk.ref_end_idx],
                    actual_words[chunk.hyp_start_idx :],
                    strict=False,
                )
                offsets += [
                    actual_start - expected_start
                    for (_, expected_start), (_, actual_start) in pairs
                    if None not in (actual_start, expected_start)
                ]
    return alignment.wer, max_deleted_words, offsets


def _split_words(sentences: list[dict]) -> list[tuple[str, float | None]]:
    """Return each word, with its sentence's start if it is the first word."""
    return [
        (word, None if index else sentence.get("start"))
        for sentence in sentences
        for index, word in enumerate(_normalize_text(sentence["text"]).split())
    ]
