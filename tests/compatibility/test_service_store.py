"""The service on a store that release 0.1.0 left with a finished, an edited and an unfinished job."""

import shutil
import time

import pytest

from chaptering import load_settings
from tests.compatibility.helpers import (
    FIXTURES,
    assert_contains,
    read_fixture_files,
    read_fixture_json,
    upload_fixture,
)
from tests.serving.harness import serve_in_process

EXPECTED = read_fixture_json("service/expected.json")
JOB_PATHS = EXPECTED["jobs"]
JOB_IDS = {name: path.rpartition("/")[2] for name, path in JOB_PATHS.items()}


@pytest.fixture(params=["directory", "s3"])
def store_location(request, tmp_path):
    if request.param == "directory":
        return shutil.copytree(FIXTURES / "service/store", tmp_path / "store")
    location = request.getfixturevalue("release_bucket") + "/store"
    upload_fixture("service/store", "store/")
    return location


@pytest.fixture
def writer_server(chat_server):
    return chat_server()


@pytest.fixture
def client(store_location, writer_server):
    """The speech model does not exist, so a job that is transcribed again fails."""
    writer = writer_server.writer(prompt={"inputs": "speech"})
    settings = load_settings().with_overrides(writer=writer, speech={"model": "/nonexistent"})
    with serve_in_process(settings, store_location) as client:
        yield client


def wait_for_job(client, job_path, timeout_seconds=120):
    """Polls, because the event stream of a job that is never resumed stays open."""
    deadline = time.monotonic() + timeout_seconds
    while (job := client.get(job_path).json())["status"] in ("queued", "running"):
        assert time.monotonic() < deadline, f"the job is still {job['status']} after {timeout_seconds} s"
        time.sleep(0.05)
    return job


def test_finished_and_edited_jobs_give_release_responses(client):
    for route, expected in EXPECTED["responses"].items():
        assert_contains(client.get(route).json(), expected, route)

    job_files = read_fixture_files(f"service/store/files/{JOB_IDS['finished']}")
    [upload] = [content for name, content in job_files.items() if name.startswith("upload")]
    assert client.get(JOB_PATHS["finished"] + "/media").content == upload
    assert "Pain au levain, édité" in client.get(JOB_PATHS["edited"] + "/chapters").content.decode()


def test_unfinished_job_resumes_from_stored_transcript(client, writer_server):
    job = wait_for_job(client, JOB_PATHS["unfinished"])

    assert job["status"] == "done", job["error"]
    assert job["options"]["glossary"] == ["sourdough"]
    assert job["result"]["chapters"][0]["title"].startswith("Part ")
    recording = read_fixture_json(f"service/store/files/{JOB_IDS['unfinished']}/recording.json")["recording"]
    assert recording["transcript"]
    assert all(sentence["text"] in writer_server.prompts[0] for sentence in recording["transcript"])


@pytest.mark.parametrize("store_location", ["directory"], indirect=True)
def test_edited_job_accepts_edit_at_stored_revision(client):
    job_path = JOB_PATHS["edited"]
    edit = {
        "chapters": [{"start": 0, "title": "All"}],
        "revision": EXPECTED["responses"][job_path]["revision"],
    }
    client.put(job_path + "/chapters", json=edit).raise_for_status()
    assert [chapter["title"] for chapter in client.chapters(job_path)] == ["All"]


@pytest.mark.parametrize("store_location", ["directory"], indirect=True)
def test_stored_embedded_copy_is_reused(client, store_location):
    [copy] = store_location.glob(f"files/{JOB_IDS['finished']}/embedded-*")
    copy.write_bytes(b"the stored copy")
    assert client.get(JOB_PATHS["finished"] + "/embedded").content == b"the stored copy"
