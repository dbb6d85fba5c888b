"""Webhooks, idempotency keys and direct uploads on a real S3 server. The service runs without Ray."""

import json
import threading
from contextlib import closing

import pytest
import requests

from chaptering import storage
from chaptering.serving.store import JobStore
from tests.media import synthetic
from tests.serving.harness import TRANSCRIPT, ServiceProcess, wait_until
from tests.serving.test_idempotency import submit_concurrently

pytestmark = pytest.mark.system

SERVE_WITHOUT_RAY = """
import json, sys, threading
from chaptering import load_settings
from chaptering.serving import webhooks
from tests.serving.harness import serve_in_process
webhooks.TIMEOUT_SECONDS = 5
store, prefix, overrides = sys.argv[1:]
settings = load_settings().with_overrides(**json.loads(overrides))
with serve_in_process(settings, store, allow_callbacks=(prefix,)) as client:
    print("Serving on", client.url, flush=True)
    threading.Event().wait()
"""


def test_event_is_delivered_after_service_is_killed(llm, receiver, seaweedfs_bucket, start_service, tmp_path):
    receiver.responses = [release := threading.Event()]  # The first attempt gets no response.
    arguments = (seaweedfs_bucket, receiver.url, json.dumps(llm.overrides))
    with closing(ServiceProcess(tmp_path / "log", *arguments, program=("-c", SERVE_WITHOUT_RAY))) as service:
        job_path = service.create_client().submit(callback_url=receiver.url, metadata={"episode": 12})
        receiver.wait_for_events(1)
    release.set()
    client = start_service(seaweedfs_bucket, allow_callbacks=(receiver.url,))
    first, second = receiver.wait_for_events(2)
    assert first == second and second[1]["data"] == client.get(job_path).json()
    wait_until(lambda: not JobStore(seaweedfs_bucket).list_deliveries())


@pytest.mark.parametrize("is_direct_upload", [False, True])
def test_concurrent_requests_with_one_key_create_one_job(start_service, seaweedfs_bucket, is_direct_upload):
    clients, body = [start_service(seaweedfs_bucket), start_service(seaweedfs_bucket)], TRANSCRIPT
    if is_direct_upload:
        body = {"upload": clients[0].upload_directly("talk.json", synthetic.DEMO_TRANSCRIPT.read_bytes())}
    [job_id] = submit_concurrently(clients, 20, body)
    clients[0].wait_for_success(f"/v1/jobs/{job_id}")
    assert (
        JobStore(seaweedfs_bucket).list_job_ids()
        == storage.list_names(f"{seaweedfs_bucket}/files")
        == [job_id]
    )


def test_part_url_accepts_only_declared_size(start_service, seaweedfs_bucket):
    client = start_service(seaweedfs_bucket)
    upload = client.post("/v1/uploads", json={"name": "talk.mp4", "size": 10}).json()
    assert [requests.put(upload["part_urls"][0], data=bytes(size)).status_code for size in (11, 10)] == [
        403,
        200,
    ]
    assert client.delete(f"/v1/uploads/{upload['id']}").status_code == 204
    assert not requests.put(upload["part_urls"][0], data=bytes(10)).ok
