"""One test for each rule that makes the service safe by default."""

import re
import socket
from pathlib import Path

import pytest

from chaptering import storage
from chaptering.serving import api
from chaptering.serving.job import generate_job_id
from tests.media import synthetic
from tests.serving.harness import TRANSCRIPT, assert_error_response

KEY = "a key for tests"


def test_serve_requires_api_key_on_non_loopback_host(cli, monkeypatch, tmp_path):
    monkeypatch.delenv("CHAPTERING_API_KEY", raising=False)
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it listened"))
    completed_process = cli("serve", "--host", "0.0.0.0", "--store", tmp_path)
    assert (
        completed_process.returncode,
        "needs an API key; set CHAPTERING_API_KEY" in completed_process.stderr,
    ) == (2, True)


def test_serve_reports_port_in_use(cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        completed_process = cli("serve", "--port", listener.getsockname()[1], "--store", tmp_path)
    assert (completed_process.returncode, "cannot listen on 127.0.0.1" in completed_process.stderr) == (
        1,
        True,
    )


@pytest.mark.parametrize("headers", [{"Host": "rebound.example"}, {"X-Forwarded-For": "192.0.2.1"}])
def test_service_accepts_only_localhost_without_api_key(client, headers):
    assert_error_response(client.get("/v1/service", headers=headers), 403, "answers only localhost")
    assert client.get("/v1/service", headers={"Host": "localhost:8000"}).status_code == 200


def test_data_routes_require_configured_api_key(start_service):
    client = start_service(api_key=KEY)
    paths = client.get("/openapi.json").json()["paths"]
    statuses = {
        (method, path): client.request(method, path, headers={"Authorization": "Bearer wrong"}).status_code
        for path in paths
        for method in paths[path]
    }
    assert [path for (_, path), status in statuses.items() if status != 401] == ["/healthz", "/readyz"]
    assert client.get("/v1/service").status_code == 401
    session = client.post("/v1/session", headers={"Authorization": f"Bearer {KEY}"})
    assert re.search("HttpOnly.*SameSite=strict", session.headers["Set-Cookie"])
    assert client.get("/v1/service").status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_cross_site_request_is_rejected(client, headers):
    response = client.post("/v1/jobs", json=TRANSCRIPT, headers=headers)
    assert_error_response(response, 403, "another site")
    assert "Access-Control-Allow-Origin" not in response.headers


@pytest.mark.parametrize("source", [str(synthetic.DEMO), synthetic.DEMO.as_uri(), ["s3://a/b"]])
def test_source_rejects_local_path(client, source):
    assert_error_response(client.post("/v1/jobs", json={"source": source}), 422, "only s3:// locations")


def test_url_source_is_rejected_by_default(client):
    response = client.post("/v1/jobs", json={"source": client.url + "/page/icon.svg"})
    assert_error_response(response, 403, "not under a prefix")


def test_transcript_media_field_is_ignored(client):
    job_path = client.submit(media=str(synthetic.DEMO))
    assert_error_response(client.get(job_path + "/media"), 404, "has no media")


def test_source_is_rejected_outside_allowed_prefixes(client, start_service, bucket):
    assert_error_response(
        client.post("/v1/jobs", json={"source": f"{bucket}/open/talk.json"}), 403, "not under a prefix"
    )
    permitted_client = start_service(f"{bucket}/open/store", allow_sources=(f"{bucket}/open",))
    for key in ("open/talk.json", "open-not/talk.json", "open/store/talk.json"):
        storage.write_bytes(f"{bucket}/{key}", synthetic.DEMO_TRANSCRIPT.read_bytes())
    permitted_client.wait_for_success(permitted_client.submit(source=f"{bucket}/open/talk.json"))
    for key in (
        "open-not/talk.json",
        "open/../open-not/talk.json",
        "open/store/talk.json",
        "open//store/talk.json",
    ):
        assert_error_response(
            permitted_client.post("/v1/jobs", json={"source": f"{bucket}/{key}"}), 403, "not under a prefix"
        )


@pytest.mark.parametrize("name", ["model", "config", "llm", "llm_url"])
def test_request_is_rejected_when_it_selects_model(client, name):
    assert_error_response(
        client.post("/v1/jobs", json=TRANSCRIPT | {name: "small"}), 422, "operator chooses the models"
    )
    assert_error_response(
        client.upload("/v1/jobs", synthetic.DEMO_TRANSCRIPT, **{name: "small"}), 422, "operator chooses"
    )


@pytest.mark.parametrize("name", ["list.m3u8", "list.ffconcat", "list.mp4"])
@pytest.mark.parametrize(
    "playlist",
    [
        f"#EXTM3U\n#EXT-X-TARGETDURATION:258\n#EXTINF:257,\n{synthetic.DEMO}\n#EXT-X-ENDLIST\n",
        f"ffconcat version 1.0\nfile {synthetic.DEMO}\n",
    ],
    ids=["hls", "concat"],
)
def test_playlist_upload_is_rejected(client, name, playlist):
    assert_error_response(
        client.post("/v1/jobs", files={"file": (name, playlist)}), 422, "not an audio or video file"
    )


def test_upload_file_name_is_sanitized_in_paths_and_headers(client, store):
    files = {"file": ('../../up "é".json', synthetic.DEMO_TRANSCRIPT.read_bytes())}
    job_path = client.post("/v1/jobs", files=files).headers["Location"]
    client.wait_for_success(job_path)
    assert {path.name for path in store.glob(f"files/{job_path[-40:]}/*")} == {
        "upload.json",
        "recording.json",
    }
    assert not list(store.glob("up*"))
    disposition = client.get(job_path + "/chapters").headers["Content-Disposition"]
    assert re.fullmatch(r"attachment; filename\*=UTF-8''[\w%.]+", disposition)


def test_job_ids_are_random_and_unlisted_without_api_key(client):
    random_parts = [int(generate_job_id()[8:], 16) for _ in range(200)]
    assert all(0 < sum(number >> bit & 1 for number in random_parts) < 200 for bit in range(128))
    client.wait_for_success(job_path := client.submit())
    assert client.get("/v1/jobs").status_code == 403
    assert job_path[-40:] not in client.get("/metrics").text
    assert client.get("/v1/jobs/..%2Fjobs%2F" + job_path[-40:]).status_code == 404


def test_upload_is_served_as_opaque_attachment(client, video_job_path):
    headers = client.get(video_job_path + "/media").headers
    assert headers["Content-Type"] == "application/octet-stream"
    assert (headers["X-Content-Type-Options"], headers["Content-Disposition"][:10]) == (
        "nosniff",
        "attachment",
    )


@pytest.mark.parametrize("path", ["/", "/docs"])
def test_pages_forbid_external_resources_and_framing(client, path):
    response = client.get(path)
    assert re.match("default-src 'self'.*frame-ancestors 'none'", response.headers["Content-Security-Policy"])
    links = re.findall(r'(?:src|href)="([^"#]+)"', response.text)
    assert links and all(client.get("/" + link.lstrip("/")).ok for link in links)


def test_page_scripts_use_no_html_injection_apis():
    scripts = "".join(path.read_text() for path in (Path(api.__file__).parent / "page").glob("*.js"))
    assert scripts and not re.search(r"(inner|outer|Adjacent)HTML|document\.write|eval\(", scripts)
