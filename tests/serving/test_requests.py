"""Accepted request formats, validation and admission limits."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from chaptering import Pipeline, storage
from chaptering.formats.chapters import format_chapters
from tests.chat_server import ErrorResponse
from tests.media import synthetic
from tests.serving.harness import (
    FORM_HEADERS,
    TRANSCRIPT,
    assert_error_response,
    build_file_part,
    build_long_transcript,
    wait_until,
)

FILE_PART = build_file_part("file", "talk.mp4")


def run_pipeline(llm, *inputs, **options):
    return Pipeline(llm.settings).chapter(*inputs, **options)


def list_stored_files(store):
    return [entry.name for entry in storage.list_files(str(store / "files"))]


def begin_upload(client, size):
    connection = http.client.HTTPConnection(client.url.removeprefix("http://"))
    connection.request("POST", "/v1/jobs", headers=FORM_HEADERS | {"Content-Length": str(size)})
    return closing(connection)


def test_uploaded_csv_is_read_as_transcript(llm, client, tmp_path):
    path = tmp_path / "talk.csv"
    rows = [f"{start},{start + 9},This is sentence {start}." for start in range(0, 300, 10)]
    path.write_text("\n".join(["start,end,text", *rows]))
    result = client.upload("/v1/chapters", path).json()
    assert result["chapters"] == run_pipeline(llm, path).to_dict()["chapters"]


def test_direct_upload_matches_pipeline_and_stores_nothing(llm, client, store):
    initial_files = list_stored_files(store)
    result = client.upload("/v1/chapters", synthetic.DEMO, synthetic.DEMO_TRANSCRIPT).json()
    assert result == run_pipeline(llm, synthetic.DEMO, synthetic.DEMO_TRANSCRIPT).to_dict() | {
        "source": "demo.mp4"
    }
    assert list_stored_files(store) == initial_files


def test_options_are_equivalent_in_form_body_and_query(llm, client):
    options = {"chapters": 5, "min_length": 20, "style": "Terse, süß", "glossary": ["Rome", "yeast"]}
    expected = format_chapters(run_pipeline(llm, synthetic.DEMO_TRANSCRIPT, **options), "vtt")
    responses = [
        client.upload("/v1/chapters", synthetic.DEMO_TRANSCRIPT, format="vtt", **options),
        client.upload("/v1/chapters", synthetic.DEMO_TRANSCRIPT, format="vtt", options=json.dumps(options)),
        client.post("/v1/chapters", json=TRANSCRIPT | options | {"format": "vtt"}),
        client.post("/v1/chapters", json=TRANSCRIPT, params=options | {"format": "vtt"}),
    ]
    assert [response.text for response in responses] == [expected] * 4


def test_dataset_record_is_accepted_as_transcript(client):
    dataset_record = TRANSCRIPT | {"source": "some-corpus", "chapters": [{"start": 0, "title": "True"}]}
    assert (
        client.post("/v1/chapters", json=dataset_record).json()
        == client.post("/v1/chapters", json=TRANSCRIPT).json()
    )


def test_job_accepts_transcript_with_lone_surrogate(client):
    job_path = client.submit(transcript=[{"start": 0, "end": 4, "text": "Bread \ud83c rises."}])
    client.wait_for_success(job_path)
    assert "rises." in client.get(job_path + "/transcript").text


def test_job_matches_pipeline_for_s3_source(llm, start_service, bucket):
    source = f"{bucket}/talks/a talk #1.mp4"
    storage.write_bytes(source, synthetic.DEMO.read_bytes())
    client = start_service(allow_sources=(f"{bucket}/talks",))
    job_path = client.submit(source=source, **TRANSCRIPT)
    assert (
        client.wait_for_success(job_path)["result"]
        == run_pipeline(llm, source, synthetic.DEMO_TRANSCRIPT).to_dict()
    )
    assert client.delete(job_path).status_code == 204
    assert storage.stat(source)
    assert_error_response(
        client.post("/v1/jobs", json={"source": f"{bucket}/talks/none.mp4"}), 422, "no such object"
    )


def test_events_stream_chapters_per_window_for_long_transcript(llm, client, tmp_path):
    (path := tmp_path / "long.json").write_text(json.dumps(build_long_transcript(hours=3)))
    streamed = []
    with llm.block_requests() as semaphore:
        events = client.events(client.submit(path))
        assert next(events)[0] == "progress"
        for _ in range(3):
            semaphore.release()
            streamed.append(next(data["chapters"] for name, data in events if name == "chapters"))
    name, job = list(events)[-1]
    assert (name, job["result"]["chapters"]) == ("done", run_pipeline(llm, path).to_dict()["chapters"])
    starts = [
        [chapter["start"] for chapter in chapters] for chapters in (*streamed, job["result"]["chapters"])
    ]
    assert len(starts[0]) < len(starts[1]) < len(starts[2]) < len(starts[3])
    assert all(partial_starts == starts[-1][: len(partial_starts)] for partial_starts in starts)


@pytest.mark.parametrize("route", ["/v1/chapters", "/v1/jobs"])
@pytest.mark.parametrize(
    ("request_arguments", "status", "cause"),
    [
        ({"files": {"file": ("talk.mp4", b"")}}, 422, "talk.mp4: the file is empty"),
        ({"files": {"file": ("talk.mp4", b"plain words")}}, 422, "talk.mp4: not an audio or video file"),
        ({"files": {"file": ("cut.mp4", synthetic.DEMO.read_bytes()[:200_000])}}, 422, "cut.mp4: truncated"),
        ({"files": {"file": ("notes.txt", b"plain words")}}, 422, "notes.txt: no times found"),
        ({"files": {"video": ("talk.mp4", b"x")}}, 422, "send one file as `file`"),
        ({"files": {"chapters": (None, "3")}}, 422, "send a `file`"),
        ({"data": FILE_PART + b"half of it", "headers": FORM_HEADERS}, 400, "the upload is incomplete"),
        ({"data": b"{", "headers": {"Content-Type": "application/json"}}, 400, "not valid JSON"),
        ({"data": b"{}", "headers": {"Content-Type": "text/plain"}}, 415, "Content-Type"),
        ({"json": {"transcript": []}}, 422, "transcript"),
        ({"json": TRANSCRIPT | {"chapters": 0}}, 422, "chapters: Input should be greater"),
        ({"json": TRANSCRIPT | {"chapters": 99}}, 422, "99 chapters of at least 10 s do not fit"),
        ({"json": TRANSCRIPT | {"titles": ["\ud800"]}}, 422, "titles"),
        ({"json": TRANSCRIPT | {"format": "docx"}}, 422, "no format is named 'docx'"),
        ({"json": TRANSCRIPT | {"highlights": True}}, 422, "has no video"),
        ({"json": TRANSCRIPT, "params": {"chapter": 3}}, 422, "chapter: Extra inputs"),
        ({"json": build_long_transcript(0.1) | {"duration": 13 * 3600}}, 413, "past the limit of 12 hours"),
    ],
)
def test_invalid_input_is_rejected_with_cause_and_stores_nothing(
    client, store, route, request_arguments, status, cause
):
    initial_files = sorted(store.glob("files/*"))
    response = client.post(route, **request_arguments)
    assert_error_response(response, status, cause)
    assert str(store) not in response.text
    assert sorted(store.glob("files/*")) == initial_files


def test_oversized_upload_is_rejected_before_body_is_read(start_service, tmp_path):
    client = start_service(max_upload_mb=1)
    with begin_upload(client, 2_000_000) as connection:
        assert connection.getresponse().status == 413
    chunked_body = iter([FILE_PART, bytes(1_100_000)])
    assert_error_response(
        client.post("/v1/jobs", data=chunked_body, headers=FORM_HEADERS), 413, "the limit of 1 MB"
    )
    assert not list(tmp_path.glob("store/files/*"))


def test_upload_streams_to_store_and_is_deleted_on_disconnect(client, store):
    with begin_upload(client, 10_000_000) as connection:
        connection.send(FILE_PART + bytes(1_000_000))
        [part] = wait_until(
            lambda: [path for path in store.glob("files/*/.partial-*") if path.stat().st_size > 500_000]
        )
    wait_until(lambda: not part.parent.exists())


def test_full_queue_rejects_upload_before_body_is_read(llm, start_service):
    client = start_service(max_queue=2, max_running=1)
    with llm.block_requests():
        jobs = [client.submit(), client.submit()]
        with begin_upload(client, 10_000_000) as connection:
            response = connection.getresponse()
            assert (response.status, response.headers["Retry-After"]) == (429, "5")
        wait_until(lambda: llm.blocked_count)
        assert [client.get(job_path).json()["status"] for job_path in jobs] == ["running", "queued"]
    assert client.chapters(jobs[1]) == client.chapters(jobs[0])


def test_direct_request_is_rejected_above_max_direct(llm, start_service):
    client = start_service(max_direct=2)
    with ThreadPoolExecutor() as pool:
        with llm.block_requests():
            responses = [pool.submit(client.post, "/v1/chapters", json=TRANSCRIPT) for _ in range(2)]
            wait_until(lambda: llm.blocked_count == 2)
            third_response = client.post("/v1/chapters", json=TRANSCRIPT)
        assert (third_response.status_code, third_response.headers["Retry-After"]) == (429, "5")
        assert [future.result().status_code for future in responses] == [200, 200]


@pytest.mark.parametrize(("llm_status", "expected_status"), [(400, 502), (401, 503), (500, 503)])
def test_llm_error_maps_to_server_error_status(llm, client, monkeypatch, llm_status, expected_status):
    monkeypatch.setattr(llm, "respond_to_prompt", lambda prompt: ErrorResponse(llm_status))
    response = client.post("/v1/chapters", json=TRANSCRIPT)
    assert (response.status_code, "Retry-After" in response.headers) == (
        expected_status,
        expected_status == 503,
    )
