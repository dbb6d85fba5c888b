"""The real transcribe stage checks sidecars in a batch, and its verdict is stored."""

import json

import pytest

from chaptering.batch.driver import run_batch
from chaptering.core.options import Options
from chaptering.stages.transcribe import TranscribeStage
from tests.batch.fake_stages import build_fake_job, read_records
from tests.media import synthetic

pytestmark = pytest.mark.usefixtures("without_ray")


def test_batch_uses_only_matching_sidecars(tmp_path, monkeypatch):
    (source := tmp_path / "in").mkdir()
    sentences = synthetic.read_demo_sentences()[:3]
    for name, cues in (("full", sentences), ("partial", sentences[:1])):
        synthetic.write_media(
            source / f"{name}.wav", synthetic.read_demo_speech(0, sentences[-1]["end"] + 0.2)
        )
        (source / f"{name}.json").write_text(json.dumps({"transcript": cues}))

    for chapter_count in (None, 1):
        job = build_fake_job(source, tmp_path / "out", options=Options(chapters=chapter_count))
        job.stages[1] = TranscribeStage(job.settings)
        run_batch(job)
        results = read_records(tmp_path / "out", "chapters")
        assert {id: result["transcript_source"] for id, result in results.items()} == {
            "full.wav": "sidecar",
            "partial.wav": "speech_recognition",
        }
        monkeypatch.setattr(TranscribeStage, "process", lambda *arguments: pytest.fail("the stage ran again"))
