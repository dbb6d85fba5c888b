"""The HTTP storage backend, against servers on loopback."""

import json
import random

import pytest

from chaptering import storage
from chaptering.core.errors import ErrorCode, InputError, TransientError
from chaptering.storage import http
from chaptering.storage.urls import is_under_prefix, restrict_url
from tests.file_server import FileServer
from tests.media.synthetic import DEMO_TRANSCRIPT

CONTENT = random.Random(0).randbytes(3_000_000)


@pytest.mark.parametrize("has_etags", [True, False])
@pytest.mark.parametrize("supports_ranges", [True, False])
@pytest.mark.parametrize("content", [CONTENT, b"x", b""], ids=len)
def test_open_read_returns_bytes_at_any_offset(content, supports_ranges, has_etags):
    with FileServer({"/a": content, "/link": "/a"}, supports_ranges, has_etags) as server:
        assert storage.stat(server.url + "/link").size == len(content)
        with storage.open_read(server.url + "/link") as file:
            for offset in (2_999_990, 5, 1_500_000, 0):
                file.seek(offset)
                assert file.read(100) == content[offset : offset + 100]
            assert file.read() == content[100:]
        assert sum(path == "/link" for path, _ in server.requests) <= 3


def test_seek_fetches_only_a_range():
    with FileServer({"/a": CONTENT}) as server:
        assert storage.read_range(server.url + "/a", 2_000_000, 2_000_009) == CONTENT[2_000_000:2_000_010]
        assert server.sent_bytes < 200_000


def test_file_without_range_support_is_downloaded_once():
    with FileServer({"/a": CONTENT}, supports_ranges=False) as server:
        for _ in range(3):
            assert storage.read_range(server.url + "/a", 7, 9) == CONTENT[7:10]
        assert sum("Range" not in headers for _, headers in server.requests) == 1


def test_replaced_file_has_new_version_and_fails_open_reader():
    with FileServer({"/a": CONTENT}) as server, storage.open_read(url := server.url + "/a") as file:
        version = storage.stat(url).version
        assert storage.stat(url + "?signature=2").version == version
        server.files["/a"] = CONTENT[::-1]
        assert storage.stat(url).version != version
        with pytest.raises(TransientError, match="changed while"):
            file.read(1)


def test_reader_follows_redirect_again_when_target_expires():
    with FileServer({"/a": "/1", "/1": CONTENT}) as server, storage.open_read(server.url + "/a") as file:
        server.files.update({"/a": "/2", "/1": 403, "/2": CONTENT})
        assert file.read() == CONTENT


@pytest.mark.parametrize(
    ("response", "code"),
    [
        (404, ErrorCode.NOT_FOUND),
        (403, ErrorCode.ACCESS_DENIED),
        (503, ErrorCode.UNAVAILABLE),
        ("/a", ErrorCode.IO_ERROR),
        ("s3://bucket/key", ErrorCode.ACCESS_DENIED),
        (bytes(101), ErrorCode.TOO_LARGE),
    ],
    ids=range(6),
)
def test_failure_has_code_and_omits_secrets(response, code, monkeypatch):
    monkeypatch.setattr(http, "MAX_TRANSCRIPT_BYTES", 100)
    with FileServer({"/a": response}) as server, pytest.raises((InputError, TransientError)) as error:
        storage.read_bytes(server.url.replace("//", "//user:hunter2@") + "/a?key=hunter2")
    assert error.value.code == code and "hunter2" not in repr(error.value)


def test_credentials_are_not_sent_to_another_origin():
    with FileServer({"/b": b"b"}) as other, FileServer({"/a": other.url + "/b"}) as server:
        assert storage.read_range(server.url.replace("//", "//user:hunter2@") + "/a", 0, 0) == b"b"
    assert all("Authorization" in headers for _, headers in server.requests)
    assert not any("Authorization" in headers for _, headers in other.requests)


@pytest.mark.parametrize("read", [storage.stat, storage.read_bytes, storage.open_read])
def test_restricted_url_rejects_redirect_outside_prefixes(read):
    with FileServer({}) as other, FileServer({"/in/a": b"a", "/in/ok": "/in/a"}) as server:
        server.files |= {"/in/host": other.url + "/in/a", "/in/path": "/out/a"}
        prefixes = [server.url + "/in/"]
        assert read(restrict_url(server.url + "/in/ok", prefixes))
        locations = [
            restrict_url(server.url + path, prefixes)
            for path in ("/in/host", "/in/path", "/in/../out/a", f"/out/a#allowed_prefix={server.url}")
        ]
        locations += [restrict_url(other.url, []), restrict_url(other.url, public_only=True)]
        for location in locations:
            with pytest.raises(InputError) as error:
                read(location)
            assert error.value.code == ErrorCode.ACCESS_DENIED
    assert not other.requests and all(path.startswith("/in/") for path, _ in server.requests)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://MEDIA.test:443/in/a.mp3?x=../..", True),
        ("https://media.test/in/a..b.mp3", True),
        ("https://media.test/inside/a.mp3", False),
        ("http://media.test/in/a.mp3", False),
        ("https://media.test:8443/in/a.mp3", False),
        ("https://media.test.other.test/in/a.mp3", False),
        ("https://media.test@other.test/in/a.mp3", False),
        ("https://user@media.test/in/a.mp3", False),
        *(
            (f"https://media.test/in/{segment}a.mp3", False)
            for segment in ("../", "%2e%2E/", "%252e%252e/", "..%2f", "..\\", "..;/")
        ),
    ],
)
def test_is_under_prefix(url, expected):
    assert is_under_prefix(url, "https://media.test/in") is expected


def test_url_is_read_only():
    with FileServer({}) as server, pytest.raises(InputError, match="read-only"):
        storage.write_output(server.url + "/a.json", b"")
    assert not server.requests


def test_run_keeps_secrets_out_of_result_and_file_names(cli, tmp_path):
    with FileServer({"/my%20talk.json": DEMO_TRANSCRIPT.read_bytes()}) as server:
        url = server.url.replace("//", "//user:hunter2@") + "/my%20talk.json?signature=a/hunter2.mp4"
        process = cli("run", url, "-f", "json", "-o", f"{tmp_path}/")
    result = json.loads((tmp_path / "my talk.chapters.json").read_text())
    assert (result["id"], result["source"]) == ("my talk.json", server.url + "/my%20talk.json")
    assert result["chapters"] and "hunter2" not in process.stdout + process.stderr
