"""Job listing, and the metadata and times that it shows."""

import json
import secrets
import time
from datetime import datetime
from unittest import mock

import pytest

from chaptering.serving import listing
from tests.media import synthetic
from tests.serving.harness import TRANSCRIPT, assert_error_response, serve_in_process

KEY = "a key for tests"
METADATA = {"episode": 12, "título": "<b>a:b</b>", "tags": ["a", {"b": None}]}


@pytest.fixture(scope="module")
def listed(llm, tmp_path_factory):
    """Yield a client with the API key, and five finished jobs in the order of their submission."""
    with serve_in_process(llm.settings, tmp_path_factory.mktemp("store"), api_key=KEY) as client:
        client.headers["Authorization"] = f"Bearer {KEY}"
        job_ids = (f"{int(time.time()) - 60 + index:08x}{secrets.token_hex(16)}" for index in range(5))
        with mock.patch("chaptering.serving.service.generate_job_id", job_ids.__next__):  # A second apart.
            job_paths = [
                client.submit(metadata={"index": index, "show": "ab"[index % 2]}) for index in range(5)
            ]
        yield client, [client.wait_for_success(job_path) for job_path in job_paths]


def list_indexes(client, **parameters):
    """Return the `index` of every job on every page."""
    page, indexes = {"next_cursor": ""}, []
    while page["next_cursor"] is not None:
        page = client.get("/v1/jobs", params=parameters | {"cursor": page["next_cursor"]}).json()
        assert len(page["jobs"]) <= parameters.get("limit", 20)
        indexes += [job["metadata"]["index"] for job in page["jobs"]]
    return indexes


@pytest.mark.parametrize("limit", [1, 2, 5, 100])
def test_pages_hold_each_job_once_newest_first(listed, limit):
    assert list_indexes(listed[0], limit=limit) == [4, 3, 2, 1, 0]


def test_filters_combine_across_short_pages(listed, monkeypatch):
    client, jobs = listed
    monkeypatch.setattr(listing, "MAX_SCANNED_JOBS", 1)
    assert list_indexes(client, metadata="show:a", limit=2) == [4, 2, 0]
    assert list_indexes(client, metadata=["show:a", "index:2"], status=["done", "failed"]) == [2]
    assert list_indexes(client, status="failed") == []
    assert list_indexes(client, created_after=jobs[0]["created"], created_before=jobs[3]["created"]) == [2, 1]


@pytest.mark.parametrize("query", ["limit=101", "cursor=a", "status=ended", "metadata=a", "state=done"])
def test_invalid_query_is_rejected(listed, query):
    assert_error_response(listed[0].get(f"/v1/jobs?{query}"), 422, query.partition("=")[0])


def test_job_has_start_and_finish_times_of_its_latest_run(client, llm):
    job = client.wait_for_success(job_path := client.submit())
    times = [datetime.fromisoformat(job[name]) for name in ("created", "started", "finished")]
    assert times == sorted(times)
    with llm.block_requests():
        rerun = client.post(job_path + "/rerun").json()
    assert (rerun["started"], rerun["finished"]) == (None, None)
    assert datetime.fromisoformat(client.wait_for_success(job_path)["started"]) > times[-1]


def test_metadata_is_returned_in_job_and_result(client):
    form_path = client.submit(synthetic.DEMO_TRANSCRIPT, metadata=json.dumps(METADATA))
    for job_path in (form_path, client.submit(metadata=METADATA)):
        client.wait_for_success(job_path)
        client.post(job_path + "/rerun").raise_for_status()
        client.wait_for_success(job_path)
        job = client.put(job_path + "/chapters", json={"chapters": [{"start": 0, "title": "All"}]}).json()
        assert job["metadata"] == client.get(job_path + "/chapters").json()["metadata"] == METADATA
    assert (
        client.post("/v1/chapters", json=TRANSCRIPT | {"metadata": METADATA}).json()["metadata"] == METADATA
    )


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("[1]", 422),
        ('{"a": NaN}', 422),
        ('{"a": "\\ud800"}', 422),
        ('{"a":' * 300 + "1" + "}" * 300, 422),
        (json.dumps({"a": "b" * 16_000}), 413),
        ("{", 400),
    ],
    ids=["list", "nan", "surrogate", "deep", "large", "syntax"],
)
def test_invalid_metadata_is_rejected(client, text, status):
    assert_error_response(
        client.upload("/v1/jobs", synthetic.DEMO_TRANSCRIPT, metadata=text), status, "metadata"
    )
