"""Times the service's integration routes at a usual size and at ten times that.

Run `python -m benchmarks.service`. The service runs in this process without Ray, on SeaweedFS,
with a scripted LLM server.
"""

import os
import secrets
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import typer

from chaptering.serving.job import generate_job_id
from chaptering.serving.store import JobStore
from chaptering.storage import s3
from tests.batch.services import start_seaweedfs
from tests.file_server import FileServer
from tests.serving import harness
from tests.serving.receiver import SECRET, Receiver

_SECONDS_BY_CASE: dict[str, list[float]] = defaultdict(list)


@contextmanager
def _measure(case_name: str) -> Iterator[None]:
    start_time = time.perf_counter()
    yield
    _SECONDS_BY_CASE[case_name].append(time.perf_counter() - start_time)


def _time_submission(client: Any, receiver: Receiver, hours: int) -> None:
    body = harness.build_long_transcript(hours) | {"metadata": {"episode": 12}, "callback_url": receiver.url}
    headers, event_count = {"Idempotency-Key": secrets.token_hex()}, len(receiver.requests)
    with _measure(f"job with a key, {hours} h transcript"):
        client.post("/v1/jobs", json=body, headers=headers).raise_for_status()
    event = receiver.wait_for_events(event_count + 1)[-1][1]
    delay_seconds = receiver.last_request_time - datetime.fromisoformat(event["timestamp"]).timestamp()
    _SECONDS_BY_CASE[f"job's end to its webhook, {hours} h transcript"].append(delay_seconds)
    with _measure(f"retry with that key, {hours} h transcript"):
        client.post("/v1/jobs", json=body, headers=headers).raise_for_status()


def _time_media(client: Any, server: FileServer, megabytes: int) -> None:
    with _measure(f"start an upload, {megabytes * 10} MB"):
        upload = client.post("/v1/uploads", json={"name": "talk.wav", "size": megabytes * 10**7}).json()
    client.delete(f"/v1/uploads/{upload['id']}").raise_for_status()
    upload_id = harness.upload_silence_directly(client, megabytes)
    with _measure(f"job from an upload, {megabytes} MB"):
        job_path = client.submit(upload=upload_id, duration=5, transcript=[{"start": 0, "text": "Hello."}])
    client.delete(job_path).raise_for_status()
    path, size = f"/{secrets.token_hex()}.wav", megabytes * 10**6
    server.files = {path: harness.build_wav_header(size) + bytes(size)}
    with _measure(f"job from a URL, {megabytes} MB"):
        job_path = client.submit(
            source=server.url + path, duration=5, transcript=[{"start": 0, "text": "Hello."}]
        )
    client.delete(job_path).raise_for_status()


def _time_listing(client: Any, store: JobStore, job_count: int) -> None:
    job_ids = store.list_job_ids()
    content = store.get(job_ids[0]).model_dump_json().encode()
    locations = (f"{store.root}/jobs/{generate_job_id()}.json" for _ in range(job_count - len(job_ids)))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda location: s3.write_bytes(location, content), locations))
    for case_name, query in (("first page", ""), ("filter without matches", "?status=failed")):
        with _measure(f"list, {case_name}, {job_count} jobs"):
            client.get("/v1/jobs" + query).raise_for_status()


def main(rounds: int = 3) -> None:
    with (
        tempfile.TemporaryDirectory() as directory,
        start_seaweedfs(Path(directory)) as port,
        closing(harness.BlockingChatServer()) as llm,
        Receiver() as receiver,
        FileServer({}) as server,
    ):
        os.environ.update(
            AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY="test", AWS_DEFAULT_REGION="us-east-1"
        )
        os.environ.update(AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}", CHAPTERING_WEBHOOK_SECRET=SECRET)
        s3.get_client().create_bucket(Bucket="benchmark")
        prefixes = {"allow_sources": (server.url,), "allow_callbacks": (receiver.url,)}
        with harness.serve_in_process(llm.settings, "s3://benchmark", "key", **prefixes) as client:
            client.headers["Authorization"] = "Bearer key"
            _time_submission(client, receiver, hours=1)  # These two load libraries.
            _time_media(client, server, megabytes=20)
            _SECONDS_BY_CASE.clear()
            for scale in (1, 10) * rounds:
                _time_submission(client, receiver, hours=scale)
            for job_count in (100,) * rounds + (1000,) * rounds:
                _time_listing(client, JobStore("s3://benchmark"), job_count)
            for scale in (1, 10) * rounds:
                _time_media(client, server, megabytes=20 * scale)
    for case_name, seconds in sorted(_SECONDS_BY_CASE.items()):
        print(f"{case_name}: median {statistics.median(seconds):.3f} s")


if __name__ == "__main__":
    typer.run(main)
