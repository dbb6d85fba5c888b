"""Stages that load no model, for faults. They decode real media, and misbehave as an input's name says."""

import json
import os
import signal
import sys
import time
import uuid
from pathlib import Path

from chaptering import storage
from chaptering.batch.config import BatchConfig
from chaptering.batch.driver import run_batch
from chaptering.batch.stages import SidecarLoadStage
from chaptering.core.errors import SetupError
from chaptering.core.recording import Caption, Chapter, Segment
from chaptering.presets import load_settings
from chaptering.stages.caption import CaptionStage
from chaptering.stages.select_frames import SelectStage
from chaptering.stages.transcribe import TranscribeStage
from chaptering.stages.write import WriteStage


def sample_counts(media, track):
    from chaptering.media.audio import read_audio

    if "decoder-killer" in media:
        os.kill(os.getpid(), signal.SIGKILL)
    return (len(block) for block in read_audio(media, track))


def add_run_id(recording):
    """No two runs of a stage store the same bytes, so one that is redone shows."""
    recording.fallbacks.append(uuid.uuid4().hex)


class FakeLoadStage(SidecarLoadStage):
    def process(self, recording, on_progress):
        super().process(recording, on_progress)
        add_run_id(recording)


class FakeTranscribeStage(TranscribeStage):
    decode = staticmethod(sample_counts)

    def should_run(self, recording):
        return recording.transcript is None and super().should_run(recording)

    def process(self, recording, on_progress):
        samples = sum(self.decode(recording.media, None)) if recording.has_audio else 0
        recording.transcript = [Segment(0, None, f"{samples} samples")]
        recording.speech_model = sys.prefix
        add_run_id(recording)


class FakeSelectStage(SelectStage):
    def process(self, recording, on_progress):
        recording.frame_times = [recording.duration / 2]
        add_run_id(recording)


class FakeCaptionStage(CaptionStage):
    def process(self, recording, on_progress):
        [image] = self.decode(recording.media, recording.frame_times, 64)
        recording.captions = [Caption(recording.frame_times[0], f"{image.width} wide")]
        add_run_id(recording)


class FakeWriteStage(WriteStage):
    # While this directory has `hold`, inputs named `late` block and write their worker pid there.
    block_directory = None

    def process(self, recording, on_progress):
        if "hanger" in recording.id:
            time.sleep(3600)
        if self.settings.writer.model == "missing":
            raise SetupError("cannot load the model missing")
        if self.block_directory and "late" in recording.id:
            Path(self.block_directory, f"{os.getpid()}.pid").touch()
            while Path(self.block_directory, "hold").exists():
                time.sleep(0.05)
        if "worker-killer" in recording.id:
            os.kill(os.getpid(), signal.SIGKILL)
        texts = [line.text for line in recording.transcript[:1] + (recording.captions or [])]
        recording.chapters = [Chapter(0, recording.duration, ", ".join(texts))]
        add_run_id(recording)


def build_fake_job(source, dest, settings=None, block_directory=None, **fields):
    settings = load_settings("small").with_overrides(**settings or {})
    stages = [
        stage(settings)
        for stage in (FakeLoadStage, FakeTranscribeStage, FakeSelectStage, FakeCaptionStage, FakeWriteStage)
    ]
    stages[-1].block_directory = block_directory
    return BatchConfig(str(source), str(dest), settings, stages=stages, **fields)


def read_records(dest, directory):
    """What lies in DEST/chapters or DEST/errors, by id."""
    files = storage.list_files(storage.join(str(dest), directory))
    loaded = [json.loads(storage.read_bytes(file.location)) for file in files]
    assert len({record["id"] for record in loaded}) == len(loaded)
    return {record["id"]: record for record in loaded}


def list_stage_outputs(dest):
    files = storage.list_files(storage.join(str(dest), "stages"))
    result_records = ("settled/", "provenance/", "text/")  # A retried task rewrites these with its result.
    return {(file.name, file.version) for file in files if not file.name.startswith(result_records)}


if __name__ == "__main__":
    from tests.batch import fake_stages  # Workers must find the stages by this name.

    run_batch(fake_stages.build_fake_job(*sys.argv[1:3], block_directory=sys.argv[3], layout=sys.argv[4]))
