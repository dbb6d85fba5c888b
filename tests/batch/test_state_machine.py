"""Random sequences of batch operations, checked against a model of what must survive."""

import os
import shutil
import tempfile
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from pyarrow import parquet

from chaptering.batch.config import BatchConfig
from chaptering.batch.driver import run_batch
from chaptering.core.errors import InputError, ModelError
from chaptering.core.recording import Chapter
from chaptering.core.result import Result
from chaptering.formats.chapters import format_chapters
from chaptering.presets import load_settings
from chaptering.stages.load import LoadStage
from chaptering.stages.write import WriteStage
from tests.batch.fake_stages import read_records

ALL_IDS = ["a.srt", "b.srt", "c.srt"]
IDS = st.sampled_from(ALL_IDS)
ARCHIVE_INDEXES = st.integers(0, 1)
SETTINGS = {
    name: load_settings("small").with_overrides(writer={"model": name}) for name in ("first", "second")
}


class FakeWriteStage(WriteStage):
    """Titles the only chapter with the writer's name and the transcript's text."""

    def __init__(self, writer, failing_ids):
        super().__init__(SETTINGS[writer])
        self.failing_ids, self.attempts = failing_ids, {}

    def process(self, recording, on_progress):
        self.attempts[recording.id] = recording.id not in self.failing_ids
        if recording.id in self.failing_ids:
            raise ModelError("injected failure")
        recording.chapters = [Chapter(0, recording.duration, f"{self.model} {recording.transcript[0].text}")]


@dataclass
class ExpectedResult:
    directory: Path
    text: str
    writer: str
    formats: set


class BatchMachine(RuleBasedStateMachine):
    """Two archives with the same ids share one destination."""

    def __init__(self):
        super().__init__()
        self.root, self.counter = Path(tempfile.mkdtemp()), count(1000)
        self.dest = self.root / "out"
        self.directories = [self.root / "season1", self.root / "season2"]
        self.texts = [{}, {}]
        self.expected = {}

    def teardown(self):
        shutil.rmtree(self.root)

    @initialize()
    def create_archives(self):
        for index, ids in enumerate([ALL_IDS[:2], ALL_IDS[1:]]):
            self.directories[index].mkdir()
            for id in ids:
                self.write_input(index, id)
        self.run_job(0, "first", {"vtt"}, set(), None, False)

    @rule(index=ARCHIVE_INDEXES, id=IDS)
    def write_input(self, index, id):
        number, path = next(self.counter), self.directories[index] / id
        self.texts[index][id] = f"Text {number}."
        path.write_text(f"1\n00:00:00,000 --> 00:01:00,000\nText {number}.\n")
        os.utime(path, (number, number))

    @rule(index=ARCHIVE_INDEXES, id=IDS)
    def delete_input(self, index, id):
        self.texts[index].pop(id, None)
        (self.directories[index] / id).unlink(missing_ok=True)

    @rule(
        index=ARCHIVE_INDEXES,
        copy_function=st.sampled_from([shutil.copy2, shutil.copyfile]),
        should_resume=st.booleans(),
    )
    def move_archive(self, index, copy_function, should_resume):
        new_directory = self.root / f"moved{next(self.counter)}"
        shutil.copytree(self.directories[index], new_directory, copy_function=copy_function)
        shutil.rmtree(self.directories[index])
        self.directories[index] = new_directory
        if should_resume:
            self.run_job(index, "first", set(), set(), None, False)

    @rule(
        index=ARCHIVE_INDEXES,
        writer=st.sampled_from(list(SETTINGS)),
        formats=st.sets(st.sampled_from(["vtt", "csv"])),
        failing_ids=st.sets(IDS),
        limit=st.sampled_from([None, 1]),
        prune=st.booleans(),
    )
    def run_job(self, index, writer, formats, failing_ids, limit, prune):
        directory, texts, stage = (
            self.directories[index],
            self.texts[index],
            FakeWriteStage(writer, failing_ids),
        )
        options = {"formats": tuple(formats), "limit": limit, "prune": prune, "retry_failed": True}
        stages = [LoadStage(stage.settings), stage]
        job = BatchConfig(str(directory), str(self.dest), stage.settings, stages=stages, **options)
        if not texts:
            with pytest.raises(InputError):
                run_batch(job)
            return
        report = run_batch(job)

        selected_ids, expected_codes = sorted(texts)[:limit], {}
        for id in selected_ids:
            old = self.expected.get(id)
            if old and (old.text, old.writer) == (texts[id], writer):
                assert id not in stage.attempts, "a stored output was computed again"
            if old and old.directory != directory and old.text != texts[id]:
                expected_codes[id] = "id_conflict"
            elif stage.attempts.get(id) is False:
                expected_codes[id] = "model_error"
            else:
                all_formats = formats | (old.formats if old else set())
                self.expected[id] = ExpectedResult(directory, texts[id], writer, all_formats)
        for id in self.expected.keys() - texts.keys():
            if prune and self.expected[id].directory == directory:
                del self.expected[id]

        errors = read_records(self.dest, "errors")
        assert {id: errors[id]["code"] for id in selected_ids if id in errors} == expected_codes
        assert sum(cause.count for cause in report.causes.values()) == len(errors)
        assert report.unlisted_results == len(self.expected.keys() - texts.keys())

    @invariant()
    def assert_outputs_match_model(self):
        results = {id: Result.from_dict(fields) for id, fields in read_records(self.dest, "chapters").items()}
        expected = {id: (str(e.directory / id), f"{e.writer} {e.text}") for id, e in self.expected.items()}
        assert {id: (result.source, result.chapters[0].title) for id, result in results.items()} == expected
        rows = parquet.ParquetFile(self.dest / "chapters.parquet").read().to_pylist()
        assert sorted((row["id"], (row["source"], row["title"])) for row in rows) == sorted(expected.items())
        assert {path.name: path.read_bytes().decode() for path in self.dest.glob("exports/*/*")} == {
            f"{id}.{format}": format_chapters(results[id], format)
            for id, result in self.expected.items()
            for format in result.formats
        }


@pytest.mark.usefixtures("without_ray")
def test_random_operations_preserve_results():
    run_state_machine_as_test(BatchMachine, settings=settings(max_examples=20, stateful_step_count=20))
