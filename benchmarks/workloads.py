"""Factories of the benchmark cases that run chaptering."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

from benchmarks import CACHE_DIRECTORY
from chaptering import Options, Pipeline, Recording, load_settings
from chaptering.core.recording import Segment
from chaptering.engines.llm.base import GenerationRequest, load_language_model
from chaptering.execution.pipeline import create_recording
from chaptering.media.reel import cut_reel
from chaptering.stages.writers import create_writer


def create_speech_runner():
    pipeline = Pipeline(until="transcribe")

    def run(paths):
        recordings = pipeline.run(create_recording(path, Options()) for path in paths)
        return [list(map(asdict, recording.transcript)) for recording in recordings]

    return run


def create_chapter_runner():
    pipeline = Pipeline()
    return lambda paths: [len(pipeline.chapter(path).chapters) for path in paths]


def create_reel_runner():
    pipeline = Pipeline(reels_only=True)
    return lambda paths: [
        cut_reel(path, pipeline.highlight(path).segments, str(CACHE_DIRECTORY / "reel.mp4")) for path in paths
    ]


def create_llm_runner(light_selector):
    settings = load_settings("small")
    model = load_language_model(settings.writer, settings.runtime)
    model.stop_token_ids.clear()  # Every completion runs to its token limit.
    selector = create_writer(load_settings("light").selector, settings)

    def write_chapters(job):
        if light_selector:
            sentences = [Segment(**sentence) for sentence in job["transcript"]]
            selector.predict_starts(Recording("", "", duration=job["duration"], transcript=sentences), print)
        else:
            model.generate(GenerationRequest(job["selector_prompt"], job["tokens"]))
        return model.generate(GenerationRequest(job["writer_prompt"], job["tokens"])).text

    return lambda jobs: list(ThreadPoolExecutor(len(jobs)).map(write_chapters, jobs))


def create_end_to_end_runner(completion_tokens):
    writer = {"max_new_tokens": completion_tokens}
    settings = load_settings("small").with_overrides(
        selector={"engine": "light"}, writer=writer, repair=False
    )
    load_language_model(settings.writer, settings.runtime).stop_token_ids.clear()
    pipeline = Pipeline(settings)
    return lambda paths: [
        recording.frame_times
        for recording in pipeline.run(create_recording(path, Options()) for path in paths)
    ]
