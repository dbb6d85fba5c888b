import pytest

from chaptering.serving.config import ServiceConfig
from tests.file_server import FileServer
from tests.media import synthetic
from tests.serving.harness import TRANSCRIPT, assert_error_response

VIDEO, CUES = synthetic.DEMO.read_bytes(), synthetic.DEMO_TRANSCRIPT.read_bytes()


@pytest.fixture
def server():
    files = {"/open/a%20talk.mp4": VIDEO, "/open/talk.json": CUES, "/open/moved.mp4": "/open/a%20talk.mp4"}
    with FileServer(files | {"/private/talk.json": CUES, "/open-not/talk.json": CUES}) as server:
        yield server


@pytest.fixture
def url_client(start_service, server):
    return start_service(allow_sources=(server.url + "/open",))


@pytest.mark.parametrize("query", ["", "?token=secret"])
def test_url_source_with_transcript_location_is_read_by_range(url_client, server, query):
    source = server.url + "/open/a%20talk.mp4"
    job_path = url_client.submit(source=source + query, transcript=server.url + "/open/talk.json" + query)
    job = url_client.wait_for_success(job_path)
    assert (job["name"], job["source"], job["result"]["source"]) == ("a talk.mp4", source, source)
    assert all("Range" in headers for path, headers in server.requests if ".mp4" in path)
    assert url_client.get(job_path + "/media", headers={"Range": "bytes=4-7"}).content == b"ftyp"
    download = url_client.get(job_path + "/media")
    assert download.content == VIDEO and "secret" not in download.url
    assert url_client.get(job_path + "/thumbnail?start=0&end=40").ok
    assert b"Part 1 of" in url_client.get(job_path + "/embedded").content
    for route in ("", "/dataset", "/chapters"):
        text = url_client.get(job_path + route).text
        assert "secret" not in text and "allowed_prefix" not in text


def test_redirect_is_followed_only_under_allowed_prefixes(url_client, server):
    job_path = url_client.submit(source=server.url + "/open/moved.mp4", **TRANSCRIPT)
    assert url_client.wait_for_success(job_path)["plays"] == "video"
    with FileServer({"/open/talk.mp4": VIDEO}) as other_server:
        for target in (
            other_server.url + "/open/talk.mp4",
            "/private/talk.json",
            "/open/../private/talk.json",
        ):
            server.files["/open/moved.mp4"] = target
            response = url_client.post("/v1/jobs", json={"source": server.url + "/open/moved.mp4"})
            assert_error_response(response, 422, "moved.mp4: the URL or its redirect is outside the allowed")
            for route in ("/thumbnail?start=0&end=40", "/embedded", "/media"):  # Of the earlier job.
                response = url_client.get(job_path + route, allow_redirects=False)
                assert response.json()["code"] == "access_denied" and "allowed_prefix" not in response.text
    assert not other_server.requests and not [path for path, _ in server.requests if "private" in path]


@pytest.mark.parametrize("field_name", ["source", "transcript"])
def test_url_outside_allowed_prefixes_is_rejected_without_request(url_client, server, field_name):
    host = server.url.removeprefix("http://")
    for url in (
        f"http://{host}/private/talk.json",
        f"http://{host}/private/talk.json#allowed_prefix=http://{host}/",
        f"http://{host}/open-not/talk.json",
        f"http://{host}/open/../private/talk.json",
        f"http://{host}/open/%2e%2e/private/talk.json",
        f"http://{host}/open/..%2fprivate/talk.json",
        f"http://user:password@{host}/open/talk.json",
    ):
        response = url_client.post(
            "/v1/jobs", json={"source": f"{server.url}/open/moved.mp4", field_name: url}
        )
        assert_error_response(response, 403, f"{field_name}: not under a prefix")
    assert not server.requests


def test_transcript_location_rejects_local_path(url_client, server):
    body = {"source": server.url + "/open/moved.mp4", "transcript": str(synthetic.DEMO_TRANSCRIPT)}
    assert_error_response(url_client.post("/v1/jobs", json=body), 422, "transcript: only s3://")


def test_transcript_corpus_url_is_ignored_without_url_prefixes(client, server):
    job = client.wait_for_success(client.submit(source=server.url + "/open/moved.mp4", **TRANSCRIPT))
    assert job["plays"] is None and not server.requests


@pytest.mark.parametrize(
    "url",
    [
        "https://media.example.other.example/a.mp4",
        "https://media.example@other.example/a.mp4",
        "https://media.example\\@other.example/a.mp4",
        "https://other.example/https://media.example/a.mp4",
        "https://other.example#@media.example/a.mp4",
        "https://submedia.example/a.mp4",
        "https://m\N{CYRILLIC SMALL LETTER IE}dia.example/a.mp4",
        "https://media.example:8443/a.mp4",
        "http://media.example/a.mp4",
    ],
)
def test_config_rejects_look_alike_host(url):
    config = ServiceConfig(
        allow_sources=("https://media.example",), allow_callbacks=("https://media.example",)
    )
    assert config.is_source_allowed("https://MEDIA.example:443/a.mp4")
    assert not config.is_source_allowed(url) and not config.is_callback_allowed(url)
