"""The whole pipeline with real models, on files that other tools made."""

from itertools import accumulate

import numpy as np
import pytest

from chaptering import Options, Pipeline, load_settings
from chaptering.execution.pipeline import create_recording
from chaptering.media import MEDIA_SUFFIXES
from tests.assertions import assert_valid_chapters
from tests.media import synthetic


def test_pipeline_runs_all_stages_with_small_preset():
    # With `repair`, this untuned model's response may count as mostly fallback, depending on the CPU.
    settings = load_settings("small").with_overrides(
        frames={"limit": 2}, selector={"max_new_tokens": 40}, writer={"max_new_tokens": 40}, repair=False
    )
    pipeline = Pipeline(settings)
    [demo] = pipeline.run([create_recording(synthetic.DEMO, Options())])
    assert list(demo.seconds) == ["load", "transcribe", "select", "caption", "write"]
    assert "the starter" in demo.captions[0].text.lower()  # Read from the first slide.
    assert demo.failure is None
    assert {"speech", "selector", "captioner", "writer"} <= pipeline.result(demo).made_by.keys()


@pytest.mark.acceptance
def test_pipeline_returns_valid_chapters_for_every_sample(shared_data_directory):
    paths = [
        path
        for path in sorted((shared_data_directory / "samples/media").iterdir())
        if path.suffix in MEDIA_SUFFIXES
    ]
    recordings = {
        recording.id: recording
        for recording in Pipeline().run(create_recording(path, Options()) for path in paths)
    }
    for recording in recordings.values():
        assert recording.failure is None
        print(recording.id, [(round(chapter.start), chapter.title) for chapter in recording.chapters])
        assert_valid_chapters(recording.chapters, recording.duration)
    assert [recordings[name].language for name in ("reading-de.mp3", "smartphone-fr.mp3")] == ["de", "fr"]
    assert recordings["tears-of-steel-clip.webm"].captions


@pytest.mark.acceptance
def test_pipeline_finds_most_boundaries_in_concatenated_samples(shared_data_directory, tmp_path):
    names = [
        "lecture-slides-crypto.mp4",
        "lucier.mp3",
        "manifesto.mp4",
        "sonnet1-librivox.mp3",
        "apollo11.mp3",
    ]
    waveforms = [synthetic.decode_audio(shared_data_directory / "samples/media" / name) for name in names]
    joins = list(accumulate(len(waveform) / 16_000 for waveform in waveforms[:-1]))
    chapters = (
        Pipeline().chapter(synthetic.write_media(tmp_path / "joined.wav", np.concatenate(waveforms))).chapters
    )
    print(joins, [(round(chapter.start), chapter.title) for chapter in chapters])
    assert sum(any(abs(chapter.start - join) < 10 for chapter in chapters) for join in joins) > len(joins) / 2
