"""Every error response and failed job has a machine-readable code."""

import json

import pytest

from chaptering import ErrorCode
from chaptering.serving.store import JobStore
from tests.serving.harness import TRANSCRIPT

EDIT = {"chapters": [{"start": 0, "title": "All"}]}


def get_status_and_code(response):
    assert response.json()["detail"]
    return response.status_code, response.json()["code"]


@pytest.mark.parametrize(
    ("method", "path", "arguments", "expected"),
    [
        ("GET", "/v1/jobs/" + "0" * 40, {}, (404, "not_found")),
        ("GET", "/v1/unknown", {}, (404, "not_found")),
        ("PUT", "/v1/jobs", {}, (405, "invalid_request")),
        ("POST", "/v1/jobs", {"data": "text"}, (415, "invalid_request")),
        ("POST", "/v1/jobs", {"json": TRANSCRIPT | {"chapters": 0}}, (422, "invalid_request")),
        ("POST", "/v1/jobs", {"files": {"file": ("a.mp4", b"not media")}}, (422, "invalid_input")),
        ("POST", "/v1/jobs", {"json": {"source": "s3://bucket/a.mp4"}}, (403, "access_denied")),
        ("POST", "/v1/jobs", {"json": {"source": "s3://bucket/a?Signature=x"}}, (422, "invalid_request")),
    ],
)
def test_invalid_requests_have_codes(client, method, path, arguments, expected):
    assert get_status_and_code(client.request(method, path, **arguments)) == expected


def test_authentication_and_size_errors_have_codes(start_service):
    assert get_status_and_code(start_service(api_key="k" * 32).get("/v1/service")) == (401, "unauthorized")
    response = start_service(max_upload_mb=0.001).post("/v1/jobs", json=TRANSCRIPT)
    assert get_status_and_code(response) == (413, "too_large")


def test_conflicts_are_distinguished_by_code(client):
    client.wait_for_success(job_path := client.submit())
    assert get_status_and_code(client.post(job_path + "/cancel")) == (409, "invalid_job_status")
    response = client.put(job_path + "/chapters", json=EDIT | {"revision": 0})
    assert get_status_and_code(response) == (409, "revision_conflict")
    assert get_status_and_code(client.put(job_path + "/chapters", json={})) == (422, "invalid_request")


def test_unexpected_exception_has_a_code_and_no_details(start_service, monkeypatch):
    monkeypatch.setattr(JobStore, "get", lambda *_: {}["private"])
    response = start_service().get("/v1/jobs/" + "0" * 40)
    assert get_status_and_code(response) == (500, "internal_error") and "private" not in response.text


def test_mostly_fallback_fails_a_request_and_a_job_until_a_rerun_succeeds(llm, client, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(llm, "respond_to_prompt", lambda prompt: "")
        assert get_status_and_code(client.post("/v1/chapters", json=TRANSCRIPT)) == (502, "model_error")
        event_name, event = list(client.events(job_path := client.submit()))[-1]
        assert (event_name, event["code"], client.get(job_path).json()["code"]) == (
            "failed",
            *["model_error"] * 2,
        )
    assert client.post(job_path + "/rerun").json()["code"] is None
    assert client.wait_for_success(job_path)["code"] is None


def test_failed_job_stored_without_a_code_is_served_redacted(client, store):
    client.wait_for_success(job_path := client.submit())
    record_path = store / "jobs" / f"{job_path[-40:]}.json"
    record = json.loads(record_path.read_text()) | {"status": "failed", "error": "https://me:pass@host: 400"}
    del record["code"]
    record_path.write_text(json.dumps(record))
    served = client.get(job_path).json()
    assert (served["error"], served["code"]) == ("https://***@host: 400", "unknown")


def test_schema_lists_the_codes(client):
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    assert schemas["ErrorCode"]["enum"] == list(ErrorCode)
    assert "code" in schemas["Refusal"]["required"] and "code" in schemas["JobView"]["properties"]
