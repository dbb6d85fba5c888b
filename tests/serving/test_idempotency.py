from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from chaptering import storage
from chaptering.core.errors import TransientError
from chaptering.serving.store import JobStore
from tests.media import synthetic
from tests.serving.harness import TIMEOUT_SECONDS, TRANSCRIPT

HEADERS = {"Idempotency-Key": "episode 12/a"}


def submit_concurrently(clients, request_count, body=TRANSCRIPT):
    """Send `request_count` requests with one key, spread over `clients`, and return their job IDs."""

    def submit(index):
        client = clients[index % len(clients)]
        headers = {**client.headers, **HEADERS}
        response = requests.post(client.url + "/v1/jobs", json=body, headers=headers, timeout=TIMEOUT_SECONDS)
        assert response.status_code == 202, response.text
        return response.json()["id"]

    with ThreadPoolExecutor(request_count) as pool:
        return set(pool.map(submit, range(request_count)))


def test_concurrent_requests_to_two_ingresses_create_one_job(start_service, tmp_path):
    clients = [start_service(), start_service()]
    [job_id] = submit_concurrently(clients, 20)
    clients[0].wait_for_success(f"/v1/jobs/{job_id}")
    assert [path.stem for path in tmp_path.glob("store/jobs/*")] == [job_id]
    assert [path.name for path in tmp_path.glob("store/files/*")] == [job_id]


def test_retry_returns_original_job_when_queue_is_full(start_service, llm):
    client = start_service(max_queue=1)
    with llm.block_requests():
        first, retry = (client.post("/v1/jobs", json=TRANSCRIPT, headers=HEADERS) for _ in range(2))
        assert client.post("/v1/jobs", json=TRANSCRIPT, headers={"Idempotency-Key": "b"}).status_code == 429
    assert (retry.status_code, retry.headers["Location"]) == (202, first.headers["Location"])


@pytest.mark.parametrize("change", [{"data": {"chapters": 4}}, {"files": {"file": ("talk.json", b"[]")}}])
def test_key_with_different_request_is_rejected(start_service, tmp_path, change):
    client = start_service()
    request = {"files": {"file": ("talk.json", synthetic.DEMO_TRANSCRIPT.read_bytes())}, "headers": HEADERS}
    job_id = client.post("/v1/jobs", **request).json()["id"]
    response = client.post("/v1/jobs", **request | change)
    assert (response.status_code, response.json()["code"]) == (422, "idempotency_conflict")
    assert client.post("/v1/jobs", **request).json()["id"] == job_id
    assert [path.name for path in tmp_path.glob("store/files/*")] == [job_id]


def test_key_is_free_after_rejected_request_and_after_deletion(start_service, bucket):
    client = start_service(bucket)
    assert client.post("/v1/jobs", json=TRANSCRIPT | {"chapters": 0}, headers=HEADERS).status_code == 422
    job_path = client.post("/v1/jobs", json=TRANSCRIPT, headers=HEADERS).headers["Location"]
    client.wait_for_success(job_path)
    client.delete(job_path)
    assert not list(storage.list_files(bucket))
    assert client.post("/v1/jobs", json=TRANSCRIPT, headers=HEADERS).headers["Location"] != job_path


def test_retry_publishes_job_whose_request_failed_after_claiming_key(start_service, tmp_path, monkeypatch):
    def fail(*_):
        raise TransientError("the service stopped")

    client = start_service()
    with monkeypatch.context() as patch:
        patch.setattr(JobStore, "publish", fail)
        assert client.post("/v1/jobs", json=TRANSCRIPT, headers=HEADERS).status_code == 503
    [directory] = tmp_path.glob("store/files/*")
    job_path = client.post("/v1/jobs", json=TRANSCRIPT, headers=HEADERS).headers["Location"]
    assert client.wait_for_success(job_path)["id"] == directory.name
