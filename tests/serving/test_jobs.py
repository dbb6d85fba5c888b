"""The job lifecycle, and recovery from failures."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from chaptering import storage
from chaptering.execution.retry import MAX_CRASHES
from chaptering.serving import scheduler, stage_executor
from chaptering.serving.store import JobStore
from chaptering.serving.workers import run_task
from tests.chat_server import ErrorResponse, respond_with_thirds
from tests.media import synthetic
from tests.serving.harness import assert_error_response, build_long_transcript, serve_in_process, wait_until


@pytest.fixture(autouse=True)
def shorten_delays(monkeypatch):
    monkeypatch.setattr(stage_executor, "iter_retry_delays", lambda timeout: iter([0.01] * 3 * bool(timeout)))
    monkeypatch.setattr(stage_executor, "_CRASH_DELAY_SECONDS", 0.01)
    monkeypatch.setattr(scheduler, "POLL_SECONDS", 0.1)


@pytest.fixture(params=["local", "s3"])
def store_location(request, tmp_path):
    return request.getfixturevalue("bucket") + "/store" if request.param == "s3" else str(tmp_path / "store")


def get_job_id(job_path):
    return job_path.rpartition("/")[2]


def list_stored_names(store):
    return [entry.name for entry in storage.list_files(store) if not entry.name.startswith("locks/")]


def test_delete_removes_all_job_files(start_service, store_location):
    client = start_service(store_location)
    job_path = client.submit(synthetic.DEMO, synthetic.DEMO_TRANSCRIPT)
    client.wait_for_success(job_path)
    assert client.get(job_path + "/media", headers={"Range": "bytes=4-7"}).content == b"ftyp"
    assert client.get(job_path + "/media").content == synthetic.DEMO.read_bytes()
    assert client.delete(job_path).status_code == 204
    assert_error_response(client.get(job_path), 404, "no job has this id")
    assert list_stored_names(store_location) == []


def test_cancel_stops_job_and_rerun_finishes_it(llm, client):
    with llm.block_requests():
        job_path = client.submit(**build_long_transcript(hours=3))
        wait_until(lambda: llm.blocked_count)
        assert_error_response(client.get(job_path + "/chapters"), 409, "its status is running")
        assert_error_response(client.post(job_path + "/rerun"), 409, "has not ended")
        assert client.post(job_path + "/cancel").json()["status"] == "cancelled"
        wait_until(lambda: client.get_metric("jobs_running") == 0)
        request_count = len(llm.requests)
    assert client.wait_for_end(job_path)["result"] is None
    assert client.post(job_path + "/rerun").status_code == 202
    chapters = client.chapters(job_path)
    requests_per_run = len(llm.requests) - request_count
    assert client.chapters(client.submit(**build_long_transcript(hours=3))) == chapters
    assert len(llm.requests) - request_count == 2 * requests_per_run
    assert_error_response(client.post(job_path + "/cancel"), 409, "has ended")


def test_event_stream_reports_deleted_job(llm, client):
    with llm.block_requests():
        events = client.events(job_path := client.submit())
        next(events)
        client.delete(job_path)
        assert list(events)[-1] == ("deleted", {})


def test_failed_job_reports_llm_error(llm, client, monkeypatch):
    monkeypatch.setattr(
        llm, "respond_to_prompt", lambda prompt: ErrorResponse(400, "the prompt was filtered")
    )
    ended_job = client.wait_for_end(client.submit())
    assert (ended_job["status"], "the prompt was filtered" in ended_job["error"]) == ("failed", True)


def test_job_retries_transient_llm_errors(llm, client, monkeypatch):
    error_responses = iter([ErrorResponse(503)] * 8)
    monkeypatch.setattr(
        llm, "respond_to_prompt", lambda prompt: next(error_responses, None) or respond_with_thirds(prompt)
    )
    assert len(client.chapters(client.submit())) == 3
    assert client.get_metric("retries_total") == 1


@pytest.mark.parametrize(("crash_count", "status"), [(MAX_CRASHES - 1, "done"), (MAX_CRASHES, "failed")])
def test_task_is_retried_until_max_crashes(start_service, crash_count, status):
    remaining_crashes = iter(range(crash_count))

    async def workers(pool, task):
        if pool != "chaptering" or next(remaining_crashes, None) is None:
            async for event in run_task(task):
                yield event

    client = start_service(workers=workers)
    assert client.wait_for_end(client.submit())["status"] == status


def test_shutdown_requeues_jobs_for_next_service(llm, start_service, store_location):
    with llm.block_requests(), serve_in_process(llm.settings, store_location, max_running=1) as first:
        jobs = [first.submit(), first.submit(chapters=2)]
        wait_until(lambda: llm.blocked_count)
    assert [JobStore(store_location).get(get_job_id(job_path)).status for job_path in jobs] == [
        "queued",
        "queued",
    ]
    second = start_service(store_location)
    assert [len(second.chapters(job_path)) for job_path in jobs] == [3, 2]


def test_job_finishes_once_after_lease_takeover(llm, start_service, store_location):
    """The first ingress is still running, and produces its own result after losing the lease."""
    first = start_service(store_location)
    with llm.block_requests():
        job_path = first.submit()
        wait_until(lambda: llm.blocked_count == 1)
        second = start_service(store_location)
        JobStore(store_location).update(get_job_id(job_path), lambda job: setattr(job, "lease", 0))
        wait_until(lambda: llm.blocked_count == 2)
    second.wait_for_success(job_path)
    wait_until(lambda: first.get_metric("jobs_running") + second.get_metric("jobs_running") == 0)
    assert [ingress.get_metric("jobs_finished_total") for ingress in (first, second)] == [0, 1]


def test_store_applies_all_concurrent_updates(client, store):
    client.wait_for_success(job_path := client.submit())
    job_store, initial_revision = JobStore(str(store)), client.get(job_path).json()["revision"]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: job_store.update(get_job_id(job_path), lambda job: None), range(40)))
    assert client.get(job_path).json()["revision"] == initial_revision + 40


def test_s3_store_retries_update_after_conflict(start_service, bucket):
    client, job_store = start_service(bucket), JobStore(bucket)
    client.wait_for_success(job_path := client.submit())
    concurrent_updates = iter([lambda job: setattr(job, "name", "concurrent")])

    def mark_edited(job):
        for concurrent_update in concurrent_updates:
            job_store.update(job.id, concurrent_update)
        job.edited = True

    job_store.update(get_job_id(job_path), mark_edited)
    assert {key: client.get(job_path).json()[key] for key in ("name", "edited")} == {
        "name": "concurrent",
        "edited": True,
    }


def test_cleanup_deletes_expired_upload_and_keeps_transcript(client, store, video_job_path):
    (orphan_directory := store / "files" / ("0" * 40)).mkdir()
    JobStore(str(store)).delete_expired_files(keep_days=None)
    assert (orphan_directory.exists(), client.get(video_job_path + "/media").status_code) == (False, 200)
    JobStore(str(store)).delete_expired_files(keep_days=1e-12)
    assert list_stored_names(f"{store}/files/{get_job_id(video_job_path)}") == ["recording.json"]
    assert_error_response(client.get(video_job_path + "/media"), 410, "demo.mp4 is no longer kept")
    assert_error_response(client.post(video_job_path + "/highlights"), 410, "demo.mp4 is no longer kept")
    client.post(video_job_path + "/rerun", json={"chapters": 2})
    assert len(client.chapters(video_job_path)) == 2


def test_readiness_fails_and_liveness_passes_with_broken_store(start_service, tmp_path):
    client = start_service()
    assert client.get("/readyz").status_code == 200
    shutil.rmtree(tmp_path / "store")
    (tmp_path / "store").touch()
    assert [client.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
    assert_error_response(client.upload("/v1/jobs", synthetic.DEMO_TRANSCRIPT), 503, "the store failed")
