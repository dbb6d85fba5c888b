import logging
import pickle

import pytest

from chaptering import InputError, SetupError, UsageError, load_settings
from chaptering.core.recording import Failure
from chaptering.core.redaction import redact_credentials
from chaptering.datasets.manifest import read_manifest
from chaptering.engines.llm.openai_client import create_client
from tests.chat_server import ErrorResponse
from tests.file_server import FileServer
from tests.media.synthetic import DEMO_TRANSCRIPT

SECRET_LOCATIONS = [
    "https://user:hunter2@media.test/talk.mp4",
    "https://media.test/talk.srt?X-Amz-Signature=hunter2",
    "s3://AKIA:hunter2/hunter2@bucket/talk.srt",
    f"https://user:{'hunter2' * 20}@media.test/talk.mp4",
]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://user:pass@host/v1: refused", "https://***@host/v1: refused"),
        ("https://token@host", "https://***@host"),
        ("redis://:pass@host:6379", "redis://***@host:6379"),
        ("https://me@mail.test:p@ss@host/a@b", "https://***@host/a@b"),
        ("s3://key:se/c+r?et@bucket/a@b.mp4", "s3://***@bucket/a@b.mp4"),
        ("/data/https:/user:pass@host/a", "/data/https:/***@host/a"),
        ("'https://host/a?Policy=x&b=c', then", "'https://host/a?***', then"),
        ("https://host/a?hdnts=x: gone", "https://host/a?***: gone"),
        ('"GET /a.mp4?sv=1&sig=x%3D HTTP/1.1"', '"GET /a.mp4?*** HTTP/1.1"'),
        ("s3://bucket/a?X-Amz-Signature=x", "s3://bucket/a?***"),
    ],
)
def test_credentials_are_replaced(text, expected):
    assert redact_credentials(text) == expected == redact_credentials(expected)


@pytest.mark.parametrize(
    "text",
    [
        "s3://bucket/me@mail.test/why?.mp4",
        "http://127.0.0.1:8000/@user",
        "http://[::1]:8000/@user",
        "downloads/watch?v=abc.mp4: no such file",
        "talk 10:30@home.mp4",
    ],
)
def test_text_without_credentials_is_unchanged(text):
    assert redact_credentials(text) == text


@pytest.mark.parametrize("location", SECRET_LOCATIONS)
def test_errors_and_failures_omit_credentials(location):
    error = pickle.loads(pickle.dumps(InputError(location, f"cannot open {location}")))
    library_failure = Failure.from_error("load", location, OSError(f"cannot open {location}"))
    assert "hunter2" not in f"{error} {error!r} {error.cause} {library_failure}"


@pytest.mark.parametrize("command", ["run", "export", "transcribe", "evaluate", "status"])
@pytest.mark.parametrize("location", SECRET_LOCATIONS[:3])
def test_commands_omit_credentials_of_an_input(cli, command, location):
    with FileServer({}) as server:
        process = cli(command, location.replace("https:", "http:").replace("media.test", server.url[7:]))
    assert process.returncode != 0
    assert "hunter2" not in process.stdout + process.stderr


@pytest.mark.parametrize("status", [400, 401, 404, 503])
def test_llm_url_credentials_are_absent_from_output_and_library_logs(chat_server, cli, caplog, status):
    caplog.set_level(logging.DEBUG)
    server = chat_server(lambda prompt: ErrorResponse(status))
    url = server.url.replace("//", "//user:hunter2@") + "?code=hunter2"
    process = cli("run", DEMO_TRANSCRIPT, "--llm", "scripted", "--llm-url", url)
    assert "***@127.0.0.1" in process.stderr and "HTTP Request" in caplog.text
    assert "hunter2" not in process.stderr + caplog.text


def test_logged_tracebacks_are_redacted_and_application_logs_are_not(caplog):
    logging.getLogger("chaptering.serving").error("failed", exc_info=OSError(SECRET_LOCATIONS[0]))
    assert "OSError: https://***@media.test" in caplog.text
    logging.getLogger("application").error("https://host/?page=1")
    assert "?page=1" in caplog.text


@pytest.mark.parametrize("location", [SECRET_LOCATIONS[2], "s3://bucket/talk.mp4?X-Amz-Signature=hunter2"])
def test_manifest_rejects_credentials_without_printing_them(tmp_path, location):
    (tmp_path / "manifest.csv").write_text(f"source\n{location}\n")
    with pytest.raises(InputError, match="line 2") as raised:
        read_manifest(str(tmp_path / "manifest.csv"))
    assert "hunter2" not in str(raised.value)


def test_settings_omit_credentials_from_repr_and_syntax_errors(tmp_path):
    writer = {"engine": "openai", "model": "model", "url": SECRET_LOCATIONS[0]}
    assert "hunter2" not in repr(load_settings().with_overrides(writer=writer))
    (tmp_path / "settings.yaml").write_text(f'writer:\n  url: "{SECRET_LOCATIONS[3]}\n')
    with pytest.raises(UsageError, match="line 2") as raised:
        load_settings(config=str(tmp_path / "settings.yaml"))
    assert "hunter2" not in str(raised.value)


def test_settings_saved_with_an_adapter_omit_credentials(tmp_path):
    from chaptering.training.finetune import SETTINGS_FILE, write_settings

    selector = {"engine": "openai", "model": "model", "url": SECRET_LOCATIONS[0]}
    write_settings(load_settings("small").with_overrides(selector=selector), str(tmp_path))
    assert "hunter2" not in (tmp_path / SETTINGS_FILE).read_text()
    with pytest.raises(SetupError, match="were removed"):
        create_client(load_settings(config=str(tmp_path / SETTINGS_FILE)).selector.url, 1, 0)
