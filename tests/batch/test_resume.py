"""What a run leaves, and what the next one does again. The workers are real; Ray is left out."""

import json
import os
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from chaptering import storage
from chaptering.batch.config import BatchConfig
from chaptering.batch.driver import run_batch
from chaptering.batch.output_layout import OutputLayout
from chaptering.batch.report import BatchReport, get_utc_time, read_report
from chaptering.batch.stages import VideoHighlightStage
from chaptering.core.errors import InputError, SetupError, TransientError
from chaptering.core.options import Options, Reel
from chaptering.core.recording import Highlights, Span
from chaptering.execution import retry
from chaptering.presets import load_settings
from tests.batch import fake_stages
from tests.batch.fake_stages import build_fake_job, read_records
from tests.media import synthetic

pytestmark = pytest.mark.usefixtures("without_ray")

CUES = b"1\n00:00:00,000 --> 00:00:01,000\nFrom the file.\n"
EVERY_STAGE = ["load", "transcribe", "select", "caption", "write"]


@pytest.fixture
def source(tmp_path, video):
    storage.write_bytes(str(tmp_path / "in/a.mp4"), video)
    return tmp_path / "in"


@pytest.fixture
def dest(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def no_waiting(monkeypatch):
    monkeypatch.setattr(retry, "sleep", lambda seconds: None)


def list_executed_stages(report):
    return [name for name in EVERY_STAGE if report.stages[name].ran]


def titles(dest):
    return {id: result["chapters"][0]["title"] for id, result in read_records(dest, "chapters").items()}


def test_run_batch_writes_results_errors_table_and_report(source, dest, video, cli):
    files = {"b.mp4": video, "b.srt": CUES, "c.mp4": video, "c.json": b'{"views": 3}', "x/empty.mp4": b""}
    for name, content in files.items():
        storage.write_bytes(str(source / name), content)
    report = run_batch(build_fake_job(source, dest, formats=("vtt",)))

    assert titles(dest)["b.mp4"] == "From the file., 64 wide"
    assert titles(dest)["c.mp4"] == titles(dest)["a.mp4"]
    assert json.loads((dest / "errors/x/empty.mp4.json").read_text()) == {
        "schema_version": 1,
        "id": "x/empty.mp4",
        "source": str(source / "x/empty.mp4"),
        "stage": "load",
        "cause": "the file is empty",
        "transient": False,
        "code": "invalid_input",
    }
    assert "From the file." in (dest / "exports/vtt/b.mp4.vtt").read_text()
    assert {r["id"]: r["title"] for r in parquet.read_table(dest / "chapters.parquet").to_pylist()} == titles(
        dest
    )
    assert report.media_hours * 3600 == pytest.approx(6, abs=0.5)
    assert (report.stages["transcribe"].ran, report.stages["write"].ran) == (2, 3)
    stdout = cli("status", dest).stdout
    assert stdout.startswith("finished: 3 done, 0 skipped, 1 failed, of 4\n")
    assert stdout.endswith("1 failed in load: the file is empty\n  x/empty.mp4\n")
    assert json.loads(cli("status", dest, "--json").stdout)["done"] == 3


@pytest.mark.parametrize(
    ("changes", "again"),
    [
        ({}, []),
        ({"settings": {"writer": {"batch_size": 2}}}, []),
        ({"formats": ("csv",)}, []),
        ({"settings": {"writer": {"model": "new"}}}, ["write"]),
        ({"options": Options(min_length=20)}, ["write"]),
        ({"settings": {"captioner": {"model": "new"}}}, ["caption", "write"]),
        ({"settings": {"speech": {"model": "new"}}}, EVERY_STAGE[1:]),
    ],
)
def test_rerun_recomputes_only_changed_stages(source, dest, changes, again):
    run_batch(build_fake_job(source, dest))
    assert list_executed_stages(run_batch(build_fake_job(source, dest, **changes))) == again
    assert run_batch(build_fake_job(source, dest, **changes)).skipped == 1


def test_rerun_expires_results_when_local_adapter_changes(source, dest, tmp_path):
    settings = load_settings("small").with_overrides(writer={"adapter": str(tmp_path)})
    recipes = []
    for weights in (b"first", b"first", b"second"):
        (tmp_path / "adapter_model.safetensors").write_bytes(weights)
        recipes.append(BatchConfig(str(source), str(dest), settings).stage_fingerprints["write"])
    assert recipes[0] == recipes[1] != recipes[2]


def test_rerun_restores_result_for_earlier_settings(source, dest):
    run_batch(build_fake_job(source, dest))
    first = read_records(dest, "chapters")
    run_batch(build_fake_job(source, dest, {"writer": {"model": "new"}}))
    assert read_records(dest, "chapters") != first
    assert list_executed_stages(run_batch(build_fake_job(source, dest))) == []
    assert read_records(dest, "chapters") == first


def test_rerun_recomputes_replaced_video_or_new_transcript(source, dest, video):
    run_batch(build_fake_job(source, dest))
    (source / "a.mp4").write_bytes(b"")
    run_batch(build_fake_job(source, dest))
    assert (list(read_records(dest, "chapters")), list(read_records(dest, "errors"))) == (
        ["a.mp4"],
        ["a.mp4"],
    )
    assert parquet.read_table(dest / "chapters.parquet").num_rows == 1
    (source / "a.mp4").write_bytes(video)
    assert list_executed_stages(run_batch(build_fake_job(source, dest))) == EVERY_STAGE
    (source / "a.srt").write_bytes(CUES)
    run_batch(build_fake_job(source, dest))
    assert read_records(dest, "errors") == {}
    assert parquet.read_table(dest / "chapters.parquet")["title"].to_pylist() == ["From the file., 64 wide"]


def test_rerun_restores_deleted_or_corrupt_outputs(source, dest):
    run_batch(build_fake_job(source, dest))
    (dest / "chapters/a.mp4.json").unlink()
    (dest / "chapters.parquet").write_text("damaged")
    next((dest / "stages/write").iterdir()).write_text("{")
    assert list_executed_stages(run_batch(build_fake_job(source, dest))) == ["write"]
    assert parquet.read_table(dest / "chapters.parquet").num_rows == 1


def test_rerun_retries_failure_only_with_retry_failed(source, dest, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(fake_stages.FakeCaptionStage, "process", lambda *_: 1 / 0)
        run_batch(build_fake_job(source, dest))
    skipped_report = run_batch(build_fake_job(source, dest))
    assert (skipped_report.failed, list(skipped_report.causes)) == (
        1,
        ["caption: ZeroDivisionError: division by zero"],
    )
    assert list_executed_stages(run_batch(build_fake_job(source, dest, retry_failed=True))) == [
        "caption",
        "write",
    ]
    assert read_records(dest, "errors") == {}


@pytest.mark.parametrize("step", range(4))
def test_rerun_loses_no_data_after_kill_between_writes(source, dest, monkeypatch, step):
    """From a result by one writer, through a run with another that is cut short, and back."""
    run_batch(build_fake_job(source, dest))
    first, steps = read_records(dest, "chapters"), iter(range(step))

    def dying(act):
        def act_or_die(location, *content):
            if ("/settled/" in location or location.endswith("a.mp4.json")) and next(steps, None) is None:
                raise KeyboardInterrupt
            act(location, *content)

        return act_or_die

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(storage, "write_bytes", dying(storage.write_bytes))
        patch.setattr(storage, "delete", dying(storage.delete))
        run_batch(build_fake_job(source, dest, {"writer": {"model": "new"}}))
    assert read_report(str(dest)).stopped_by == "interrupted"
    run_batch(build_fake_job(source, dest))
    assert read_records(dest, "chapters") == first


def inject_write_errors(monkeypatch, error, times):
    fill, left = fake_stages.FakeWriteStage.process, iter(range(times))

    def fill_or_fail(*arguments):
        if next(left, None) is not None:
            raise error
        fill(*arguments)

    monkeypatch.setattr(fake_stages.FakeWriteStage, "process", fill_or_fail)


def test_transient_error_is_retried_or_deferred_to_next_run(source, dest, monkeypatch, no_waiting):
    inject_write_errors(monkeypatch, TransientError("the server is down"), times=5)
    run_batch(build_fake_job(source, dest, retry_timeout_seconds=3))
    assert read_records(dest, "errors")["a.mp4"]["transient"]
    assert run_batch(build_fake_job(source, dest, retry_timeout_seconds=3)).done == 1


@pytest.mark.parametrize(
    ("error", "stops_after"),
    [(SetupError("no model"), 0), (TransientError("down"), 50), (InputError("", "access denied"), 50)],
)
def test_run_batch_stops_on_systemic_error(tmp_path, dest, monkeypatch, error, stops_after):
    for number in range(60):
        (tmp_path / f"{number}.srt").write_bytes(CUES)
    inject_write_errors(monkeypatch, error, times=60)
    with pytest.raises(SetupError, match=str(error)):
        run_batch(build_fake_job(tmp_path, dest, retry_timeout_seconds=0))
    assert len(read_records(dest, "errors")) == stops_after
    assert read_report(str(dest)).state == "stopped"


def test_run_batch_continues_after_many_invalid_files(source, dest):
    for number in range(60):
        (source / f"{number}.mp4").touch()
    report = run_batch(build_fake_job(source, dest))
    assert (report.done, report.failed) == (1, 60)


def test_run_batch_handles_special_s3_keys_with_dest_inside_source(bucket, video):
    plain = ["a.mp4", "a.mkv", "a b+c.mp4", "100%25 #1?.mp4", "講義/Привет.mp4"]
    odd = ["../up.mp4", "x//y.mp4", "a.mp4.json/in.mp4", "é" * 123 + ".mp4"]
    for key in plain + odd:
        storage.write_bytes(f"{bucket}/in/{key}", video)
    storage.write_bytes(f"{bucket}/in/empty.mp4", b"")
    storage.write_bytes(f"{bucket}/in/folder/", b"")
    before, dest = set(storage.list_files(bucket)), f"{bucket}/in/out"

    run_batch(build_fake_job(f"{bucket}/in/", dest))
    assert set(read_records(dest, "chapters")) == {*plain, *odd}
    assert all(storage.stat(f"{dest}/chapters/{key}.json") for key in plain)
    assert all(f.location.startswith(dest + "/") for f in set(storage.list_files(bucket)) - before)
    again = run_batch(build_fake_job(f"{bucket}/in", dest))
    assert (again.inputs, again.skipped, again.failed) == (10, 9, 1)


@given(st.lists(st.sampled_from(["..", ".", "/", "\\", "a", "a.json", "\0", "renamed"])).map("".join))
def test_unsafe_id_cannot_escape_dest(id):
    result = OutputLayout("/dest").locate_result(id)
    assert os.path.normpath(result) == result
    assert Path(result).is_relative_to("/dest/chapters")


@pytest.mark.skipif(os.uname().sysname == "Darwin", reason="macOS refuses such names")
def test_run_batch_handles_undecodable_file_name(source, dest, video):
    name = os.fsdecode(b"caf\xe9")
    (source / f"{name}.mp4").write_bytes(video)
    (source / f"{name}\x1b[2J.mp4").touch()
    report = run_batch(build_fake_job(source, dest))
    assert f"{name}.mp4" in read_records(dest, "chapters")
    assert list(report.format_lines())[-1] == r"  caf\udce9\x1b[2J.mp4"
    assert run_batch(build_fake_job(source, dest, formats=("youtube",))).stages["write"].reused == 2


def test_run_batch_stores_highlights_for_video_and_only_chapters_for_audio(source, dest, monkeypatch):
    def choose(stage, recording, on_progress):
        recording.highlights = Highlights([Span(0, 1, 0.5)], [], [], [], [], [])

    monkeypatch.setattr(VideoHighlightStage, "process", choose)
    synthetic.write_media(source / "podcast.wav", synthetic.generate_music(2))
    for format in ("json", "vtt"):  # The second time, from the stored stage outputs.
        job = build_fake_job(source, dest, options=Options(highlights=Reel()), formats=(format,))
        job.stages.append(VideoHighlightStage(job.settings))
        assert run_batch(job).done == 2
        assert {id: r["segments"] for id, r in read_records(dest, "highlights").items()} == {
            "a.mp4": [{"start": 0, "end": 1, "score": 0.5}]
        }


def test_status_distinguishes_running_job_from_killed_job():
    report = BatchReport(source="in", inputs=30, done=10, started=get_utc_time() - timedelta(minutes=10))
    assert (
        next(report.format_lines())
        == "running, about 00:20:00 left: 10 done, 0 skipped, 0 failed, 20 to do, of 30"
    )
    report.updated -= timedelta(minutes=5)
    assert next(report.format_lines()).startswith("silent since")


def test_dry_run_counts_inputs_without_writing(source, dest, cli):
    (source / "a.srt").write_bytes(CUES)
    (source / "b.mp3").touch()
    counted = cli("batch", source, dest, "--dry-run")
    assert (
        counted.stdout == "2 to do (0.00 GB, 1 with a transcript beside), 0 done already, 0 failed before\n"
    )
    assert not dest.exists()


def test_batch_exit_status_matches_outcome(source, dest, cli):
    (source / "a.mp4").write_bytes(b"")
    for arguments, status, expected_text in [
        (["status", dest], 1, "no batch has reported here"),
        (["batch", source / "missing", dest], 1, "no video, audio or transcript is here"),
        (["batch", source, source / "a.mp4"], 1, "report.json"),
        (["batch", source, "gs://bucket"], 2, "neither a path nor an s3://"),
        (["batch", source, dest, "--format", "nope"], 2, "no format is named"),
        (["batch", source, dest, "--summaries"], 2, "does not support summaries"),
        (["batch", source, dest], 1, "1 failed in load: the file is empty"),
    ]:
        finished = cli(*arguments)
        assert (finished.returncode, expected_text in finished.stdout + finished.stderr) == (status, True), (
            finished
        )
