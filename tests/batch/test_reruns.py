"""What must survive a rerun: after a failure, a move, an id conflict or a prune. Workers run in process."""

import json
import os
import shutil

import pytest
from pyarrow import parquet

from chaptering import storage
from chaptering.batch.driver import run_batch
from chaptering.batch.plan import build_plan
from chaptering.batch.report import read_report
from chaptering.batch.stages import VideoHighlightStage
from chaptering.batch.worker import WorkItem
from chaptering.core.errors import InputError, ModelError, SetupError
from chaptering.core.options import Options, Reel
from chaptering.core.recording import Highlights, Span
from chaptering.storage import s3
from tests.batch import fake_stages
from tests.batch.fake_stages import build_fake_job, read_records
from tests.batch.test_resume import inject_write_errors
from tests.chat_server import ErrorResponse
from tests.server_simulators import build_completion

pytestmark = pytest.mark.usefixtures("without_ray")

NEW_WRITER = {"writer": {"model": "new"}}


def write_transcripts(directory, count, text="Season one"):
    for index in range(count):
        cue = f"1\n00:00:00,000 --> 00:02:00,000\n{text}, episode {index}.\n"
        storage.write_bytes(f"{directory}/{index:02}.srt", cue.encode())


def read_outputs(dest):
    directories = (f"{dest}/{name}" for name in ("chapters", "exports", "highlights"))
    files = (file for directory in directories for file in storage.list_files(directory))
    return {file.location: storage.read_bytes(file.location) for file in files}


def get_error_codes(dest):
    return {id: record["code"] for id, record in read_records(dest, "errors").items()}


def get_computed_stages(report):
    return [name for name, stage in report.stages.items() if stage.ran]


def convert_to_legacy_destination(dest):
    """Removes what release 0.1.0 did not write, from a destination whose stages recorded no revisions."""
    shutil.rmtree(dest / "stages/provenance")
    for marker in (dest / "stages/settled").iterdir():
        marker.rename(marker.with_name(marker.name.partition(".")[0]))
    for path in [*dest.glob("stages/*/*.json"), *dest.glob("errors/*.json")]:
        fields = json.loads(path.read_text())
        path.write_text(json.dumps({key: fields[key] for key in fields.keys() - {"model_revisions", "code"}}))


@pytest.fixture
def source(tmp_path):
    write_transcripts(tmp_path / "season1", 3)
    return tmp_path / "season1"


@pytest.fixture
def video_source(tmp_path, video):
    storage.write_bytes(str(tmp_path / "videos/a.mp4"), video)
    return tmp_path / "videos"


@pytest.fixture
def dest(tmp_path):
    return tmp_path / "out"


def test_missing_media_keeps_results_and_stops_job(source, dest, tmp_path):
    write_transcripts(source, 51)
    manifest = tmp_path / "inputs.csv"
    manifest.write_text("\n".join(["source", *(f"season1/{index:02}.srt" for index in range(51))]))
    run_batch(build_fake_job(manifest, dest, formats=("vtt",)))
    expected = read_outputs(dest)
    source.rename(tmp_path / "elsewhere")

    with pytest.raises(SetupError, match="50 inputs in a row"):
        run_batch(build_fake_job(manifest, dest, formats=("vtt",), prune=True))
    assert read_outputs(dest) == expected and len(expected) == 102
    report = read_report(str(dest))
    assert (report.kept_results, [cause.code for cause in report.causes.values()]) == (50, ["not_found"])

    (tmp_path / "elsewhere").rename(source)
    assert run_batch(build_fake_job(manifest, dest, formats=("vtt",))).skipped == 51
    assert read_records(dest, "errors") == {}


def test_payment_required_response_keeps_results_and_stops_job(source, dest, cli, chat_server):
    write_transcripts(source, 51)
    server = chat_server()
    assert cli("batch", source, dest, *server.flags, "--format", "vtt").returncode == 0
    expected = read_outputs(dest)
    server.script = lambda prompt: ErrorResponse(402, f"no credit for request {len(server.requests)}")

    process = cli("batch", source, dest, *server.flags, "--format", "vtt", "--summaries")
    assert process.returncode == 1 and "no credit" in cli("status", dest).stdout
    assert read_outputs(dest) == expected
    assert read_report(str(dest)).state == "stopped"


def test_failures_after_successes_stop_job_and_update_table(source, dest, monkeypatch):
    write_transcripts(source, 53)
    fill = fake_stages.FakeWriteStage.process

    def fail_after_two(stage, recording, on_progress):
        if recording.id >= "02":
            raise ModelError(f"no credit for {recording.id}")
        fill(stage, recording, on_progress)

    monkeypatch.setattr(fake_stages.FakeWriteStage, "process", fail_after_two)
    with pytest.raises(SetupError, match="50 inputs in a row"):
        run_batch(build_fake_job(source, dest))
    assert parquet.read_table(dest / "chapters.parquet")["id"].to_pylist() == ["00.srt", "01.srt"]


def test_failed_attempt_is_reported_until_retried(source, dest, monkeypatch, cli):
    run_batch(build_fake_job(source, dest))
    inject_write_errors(monkeypatch, ModelError("out of memory"), times=3)
    run_batch(build_fake_job(source, dest, NEW_WRITER))
    assert "3 failed with the earlier result kept" in cli("status", dest).stdout
    assert run_batch(build_fake_job(source, dest, NEW_WRITER)).failed_before == 3
    assert run_batch(build_fake_job(source, dest, NEW_WRITER, retry_failed=True)).done == 3
    assert read_records(dest, "errors") == {}


@pytest.mark.parametrize("is_legacy", [False, True])
@pytest.mark.parametrize("is_first_source_deleted", [False, True])
def test_different_recording_with_same_id_is_rejected(source, dest, is_legacy, is_first_source_deleted):
    run_batch(build_fake_job(source, dest, formats=("vtt",)))
    expected, season2 = read_outputs(dest), source.with_name("season2")
    write_transcripts(season2, 4, "Season two")  # Files of the same size and duration.
    if is_legacy:
        convert_to_legacy_destination(dest)
    if is_first_source_deleted:
        shutil.rmtree(source)

    for retry_failed in (False, True):
        report = run_batch(build_fake_job(season2, dest, retry_failed=retry_failed))
        assert [(cause.code, cause.count) for cause in report.causes.values()] == [("id_conflict", 3)]
        assert read_outputs(dest).items() > expected.items()
    (dest / "chapters/00.srt.json").unlink()
    run_batch(build_fake_job(season2, dest))
    assert "Season two" in (dest / "exports/vtt/00.srt.vtt").read_text()


def test_moved_archive_reuses_every_stage_output(video_source, dest, tmp_path):
    run_batch(build_fake_job(video_source, dest))
    for name in ("second", "third"):
        moved = shutil.copytree(video_source, tmp_path / name, copy_function=shutil.copyfile)
        shutil.rmtree(video_source)
        video_source = moved
        assert get_computed_stages(run_batch(build_fake_job(moved, dest, formats=("resolve",)))) == []
        assert read_records(dest, "chapters")["a.mp4"]["source"] == str(moved / "a.mp4")
    report = run_batch(build_fake_job(video_source, dest, {"captioner": {"model": "new"}}))
    assert (report.done, get_computed_stages(report)) == (1, ["caption", "write"])


def test_moved_video_with_edited_sidecar_is_processed_again(video_source, dest, tmp_path):
    (video_source / "a.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\nOld text.\n")
    run_batch(build_fake_job(video_source, dest))
    moved = video_source.rename(tmp_path / "moved")
    (moved / "a.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\nNew text.\n")
    run_batch(build_fake_job(moved, dest))
    assert read_records(dest, "chapters")["a.mp4"]["chapters"][0]["title"].startswith("New text.")


@pytest.mark.parametrize("is_copy", [False, True])
def test_moved_archive_resumes_from_legacy_destination(video_source, dest, tmp_path, monkeypatch, is_copy):
    (video_source / "b.mp4").write_bytes((video_source / "a.mp4").read_bytes())
    (video_source / "b.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\nSidecar.\n")
    with monkeypatch.context() as patch:
        patch.setattr("chaptering.batch.worker.resolve_revisions", lambda stage: {})
        run_batch(build_fake_job(video_source, dest))
    convert_to_legacy_destination(dest)
    if is_copy:
        shutil.copytree(video_source, tmp_path / "moved", copy_function=shutil.copyfile)
    else:
        video_source.rename(tmp_path / "moved")
    report = run_batch(build_fake_job(tmp_path / "moved", dest))
    assert (report.done, get_computed_stages(report)) == (2, [])


@pytest.mark.system
def test_move_conflict_and_prune_on_seaweedfs(proxy, tmp_path, short_video):
    bucket, ids = proxy.create_bucket(), ["0.mp4", "1.mp4"]
    dest = f"{bucket}/out"
    for index, id in enumerate(ids):
        for directory in (tmp_path, f"{bucket}/season1"):
            storage.write_bytes(f"{directory}/{id}", short_video(index))
    run_batch(build_fake_job(tmp_path, dest, formats=("vtt", "csv")))
    shutil.rmtree(tmp_path)

    report = run_batch(build_fake_job(f"{bucket}/season1", dest))
    assert (report.done, get_computed_stages(report)) == (2, [])
    expected = read_outputs(dest)
    storage.write_bytes(f"{bucket}/season2/0.mp4", short_video(1))
    run_batch(build_fake_job(f"{bucket}/season2", dest, prune=True))
    assert (get_error_codes(dest), read_outputs(dest)) == ({"0.mp4": "id_conflict"}, expected)

    s3.delete(f"{bucket}/season1/1.mp4")
    report = run_batch(build_fake_job(f"{bucket}/season1", dest, prune=True))
    assert (report.skipped, report.pruned, get_error_codes(dest)) == (1, 1, {})
    assert read_outputs(dest) == {name: content for name, content in expected.items() if "/0.mp4" in name}


def test_rerun_rewrites_exports_of_earlier_runs(source, dest):
    run_batch(build_fake_job(source, dest, formats=("vtt",)))
    write_transcripts(source, 1, "Corrected text")
    run_batch(build_fake_job(source, dest, formats=("csv",)))
    assert "Corrected text" in (dest / "exports/vtt/00.srt.vtt").read_text()
    (dest / "exports/csv/01.srt.csv").unlink()
    assert run_batch(build_fake_job(source, dest, formats=("csv",))).done == 1


def test_outdated_export_in_legacy_destination_is_rewritten(source, dest):
    run_batch(build_fake_job(source, dest))
    convert_to_legacy_destination(dest)
    storage.write_bytes(str(dest / "exports/vtt/00.srt.vtt"), b"from an earlier writer")
    assert run_batch(build_fake_job(source, dest)).done == 1
    assert "Season one" in (dest / "exports/vtt/00.srt.vtt").read_text()


@pytest.mark.parametrize(
    ("chapter_starts", "is_replaced", "is_kept"),
    [([0], False, True), ([0, 1], False, False), ([], True, False)],
)
def test_highlights_are_kept_only_while_they_match(
    video_source, dest, monkeypatch, chapter_starts, is_replaced, is_kept
):
    def set_highlights(stage, recording, on_progress):
        recording.highlights = Highlights([Span(0, 1, 0.5)], [], [], [], [], chapter_starts)

    monkeypatch.setattr(VideoHighlightStage, "process", set_highlights)
    job = build_fake_job(video_source, dest, options=Options(highlights=Reel()))
    job.stages.append(VideoHighlightStage(job.settings))
    run_batch(job)
    if is_replaced:
        os.utime(video_source / "a.mp4", (1, 1))
    run_batch(build_fake_job(video_source, dest))
    assert (dest / "highlights/a.mp4.json").exists() == is_kept


@pytest.mark.parametrize("is_legacy", [False, True])
def test_limited_run_reports_outstanding_errors(source, dest, cli, chat_server, is_legacy):
    (source / "empty.mp4").touch()
    flags = chat_server().flags
    cli("batch", source, dest, *flags)
    if is_legacy:
        convert_to_legacy_destination(dest)
    assert cli("batch", source, dest, *flags, "--limit", 1).returncode == 1
    assert cli("status", dest).stdout.endswith("1 failed in load: the file is empty\n  empty.mp4\n")
    [cause] = json.loads(cli("status", dest, "--json").stdout)["causes"].values()
    assert cause["code"] == ("unknown" if is_legacy else "invalid_input")


def test_credentials_in_legacy_records_are_redacted(source, dest, cli):
    (source / "empty.mp4").touch()
    run_batch(build_fake_job(source, dest))
    for path in (dest / "errors/empty.mp4.json", dest / "report.json"):
        path.write_text(
            path.read_text().replace("the file is empty", "http://user:hunter2@localhost is down")
        )
    assert cli("status", dest, "--json").stdout.count("http://***@localhost") == 2
    run_batch(build_fake_job(source, dest))
    assert (dest / "report.json").read_text().count("http://***@localhost") == 2


def test_only_discovered_transcript_is_marked_as_sidecar(video_source, dest):
    write_transcripts(video_source, 1)
    (video_source / "00.srt").rename(video_source / "a.srt")
    (video_source / "inputs.csv").write_text("source,transcript\na.mp4,a.srt\n")
    for location, expected in [(video_source, True), (video_source / "inputs.csv", False)]:
        [task] = build_plan(build_fake_job(location, dest)).tasks
        assert WorkItem.from_task(task, Options()).recording.transcript_is_sidecar is expected


def test_prune_deletes_only_files_of_deleted_inputs(source, dest, cli, chat_server):
    (source / "empty.mp4").touch()
    command = ("batch", source, dest, *chat_server().flags, "--format", "vtt", "-f", "csv")
    cli(*command)
    expected = {name: content for name, content in read_outputs(dest).items() if "02.srt" not in name}
    assert len(expected) == 2 * 3  # The result and both formats.
    (source / "02.srt").unlink()
    (source / "empty.mp4").unlink()

    assert "1 with a result but no input in SOURCE" in cli(*command, "--limit", 1).stdout
    assert cli(*command, "--prune", "--dry-run").stdout.endswith("2 to prune\n")
    cli(*command, "--prune", "--include", "00*")
    assert len(read_records(dest, "chapters")) == 3
    assert cli(*command, "--prune", "--limit", 1).returncode == 0
    assert (read_outputs(dest), read_records(dest, "errors")) == (expected, {})
    assert set(parquet.read_table(dest / "chapters.parquet")["id"].to_pylist()) == {"00.srt", "01.srt"}


def test_prune_keeps_results_of_unmounted_and_other_sources(source, dest, video_source):
    run_batch(build_fake_job(source, dest))
    shutil.rmtree(source)
    assert run_batch(build_fake_job(video_source, dest, prune=True)).unlisted_results == 3
    for _ in ("missing", "empty"):
        with pytest.raises(InputError):
            run_batch(build_fake_job(source, dest, prune=True))
        source.mkdir(exist_ok=True)
    assert len(read_records(dest, "chapters")) == 4


def test_prune_with_manifest_needs_row_and_file_to_be_gone(source, dest, tmp_path):
    manifest = tmp_path / "inputs.csv"
    manifest.write_text("id,source\na,season1/00.srt\nb,season1/01.srt\nc,season1/02.srt\n")
    run_batch(build_fake_job(manifest, dest))
    manifest.write_text("id,source\na,season1/00.srt\n")
    (source / "02.srt").unlink()
    run_batch(build_fake_job(manifest, dest, prune=True))
    assert read_records(dest, "chapters").keys() == {"a", "b"}


def test_fallbacks_are_counted_in_report_and_table(source, dest):
    for _ in ("computed", "skipped"):
        report = run_batch(build_fake_job(source, dest))  # Each fake stage appends one fallback.
        assert "3 with fallbacks, 6 fallbacks in total" in report.format_lines()
        assert parquet.read_table(dest / "chapters.parquet")["fallback_count"].to_pylist() == [2, 2, 2]


def test_report_counts_only_this_runs_llm_usage(source, dest, cli, chat_server):
    server = chat_server(lambda prompt: build_completion("0:00 - Title", "stop", 1000, 7))
    process = cli("batch", source, dest, *server.flags, "--depth", "2")
    assert "6 LLM requests, 6,000 prompt and 42 completion tokens" in process.stdout
    shutil.rmtree(dest / "stages/settled")
    cli("batch", source, dest, *server.flags, "--depth", "2")
    report = read_report(str(dest))
    assert (report.stages["write"].reused, report.usage.requests) == (3, 0)
    results = [json.loads(path.read_text()) for path in dest.glob("chapters/*.json")]
    assert [result["usage"]["prompt_tokens"] for result in results] == [2000] * 3


def test_retry_failed_rewrites_legacy_results_with_fallbacks(source, dest, cli, chat_server, monkeypatch):
    server = chat_server()
    with monkeypatch.context() as patch:
        patch.setattr("chaptering.batch.worker.resolve_revisions", lambda stage: {})
        cli("batch", source, dest, *server.flags)
    convert_to_legacy_destination(dest)
    [path] = [path for path in dest.glob("stages/write/*") if "01.srt" in path.read_text()]
    path.write_text(json.dumps(json.loads(path.read_text()) | {"fallbacks": ["uniform split"]}))
    server.requests.clear()

    for _ in ("retried", "skipped"):
        assert cli("batch", source, dest, *server.flags, "--retry-failed").returncode == 0
        assert ["episode 1" in prompt for prompt in server.prompts] == [True]


def test_replaced_model_expires_its_stage_and_later_stages(video_source, dest, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    reference = tmp_path / "cache/models--example--captioner/refs/main"

    def run_with_revision(revision, **fields):
        reference.unlink(missing_ok=True)
        if revision:
            storage.write_bytes(str(reference), revision.encode())
        return run_batch(
            build_fake_job(video_source, dest, {"captioner": {"model": "example/captioner"}}, **fields)
        )

    run_with_revision("a" * 40)
    assert run_with_revision("a" * 40).skipped == 1
    assert run_with_revision(None).skipped == 1  # A driver without the model cannot see a change.
    assert get_computed_stages(run_with_revision(None, formats=("vtt",))) == []
    assert get_computed_stages(run_with_revision("b" * 40, formats=("vtt",))) == ["caption", "write"]
    assert run_with_revision("b" * 40, formats=("vtt",)).skipped == 1
