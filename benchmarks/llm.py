"""The two LLM passes over real transcripts, with completions as long as their reference chapters."""

import math
from dataclasses import asdict

from transformers import AutoTokenizer

from benchmarks import baselines
from benchmarks.harness import BenchmarkCase, compare_cases
from benchmarks.inputs import read_examples
from chaptering.core.recording import Caption, Recording
from chaptering.core.settings import PromptSettings
from chaptering.formats.sentences import split_sentences
from chaptering.prompting.prompt import build_target

_CAPTION = (
    "The image shows a person who sits at a desk and talks into a microphone, with shelves behind them."
)


def run_benchmark(round_count: int, scale: float) -> None:
    tokenizer = AutoTokenizer.from_pretrained(baselines.SMALL_SETTINGS.writer.model)
    jobs = []
    for example in read_examples(math.ceil(32 * scale), 300, 600):
        sentences = split_sentences(example.transcript)
        captions = [Caption(chapter.start, _CAPTION) for chapter in example.chapters]
        recording = Recording("", "", duration=example.duration, transcript=sentences, captions=captions)
        jobs.append(
            {
                "duration": example.duration,
                "transcript": list(map(asdict, sentences)),
                "selector_prompt": baselines.build_recording_prompt(recording, "speech"),
                "writer_prompt": baselines.build_recording_prompt(recording, "both"),
                "tokens": len(tokenizer.encode(build_target(example.chapters, PromptSettings()))),
            }
        )
    prompt_token_count = sum(len(tokenizer.encode(job["writer_prompt"])) for job in jobs)
    completion_token_count = sum(job["tokens"] for job in jobs)
    print(
        f"{len(jobs)} transcripts; {prompt_token_count} prompt and {completion_token_count} completion tokens"
    )
    cases = [
        BenchmarkCase(
            "chaptering, light selector",
            "benchmarks.workloads:create_llm_runner",
            options=lambda: {"light_selector": True},
        ),
        BenchmarkCase(
            "chaptering, two batched passes",
            "benchmarks.workloads:create_llm_runner",
            options=lambda: {"light_selector": False},
        ),
        BenchmarkCase("sequential generate", "benchmarks.baselines:create_sequential_llm_runner"),
    ]
    compare_cases(
        cases, [jobs[0] | {"selector_prompt": "Hi", "writer_prompt": "Hi", "tokens": 2}], jobs, round_count
    )
