import json
import threading
from contextlib import nullcontext
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from chaptering import storage
from chaptering.batch import doctor, driver
from chaptering.batch.report import read_report
from tests.batch.test_s3_errors import fail_operation
from tests.chat_server import ErrorResponse


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        is_gated = self.path.startswith("/meta-llama/")
        self.send_response(401 if is_gated else 200)
        self.send_header("X-Error-Code", "GatedRepo" * is_gated)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def local_hub(monkeypatch, tmp_path):
    """Serve model metadata on loopback, with an empty cache."""
    from huggingface_hub import constants

    with HTTPServer(("127.0.0.1", 0), HubHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        template = f"http://127.0.0.1:{server.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.delenv("RAY_ADDRESS", raising=False)
        yield
        server.shutdown()


@pytest.fixture
def forbid_ray(monkeypatch):
    monkeypatch.setenv("RAY_BACKEND_LOG_LEVEL", "fatal")
    monkeypatch.setattr(driver, "open_ray_session", lambda: pytest.fail("Ray was started"))


def list_failed_checks(process):
    return [line[8:].partition(":")[0] for line in process.stdout.splitlines() if line.startswith("FAILED")]


@pytest.mark.parametrize("is_remote", [False, True])
def test_doctor_passes_and_leaves_no_file_when_setup_is_valid(cli, bucket, tmp_path, chat_server, is_remote):
    root = bucket if is_remote else str(tmp_path)
    storage.write_bytes(f"{root}/in/a.mp4", b"a")
    process = cli("doctor", f"{root}/in", f"{root}/out", *chat_server().flags)
    assert process.returncode == 0, process
    for name in ("host", "model openai/whisper-base", "writer server", "SOURCE", "DEST"):
        assert f"ok      {name}: " in process.stdout
    assert [entry.name for entry in storage.list_files(root)] == ["in/a.mp4"]


def test_doctor_reports_every_failed_check(cli, bucket, chat_server):
    storage.write_bytes(f"{bucket}/in/a.mp4", b"a")
    for operation in ("GetObject", "PutObject"):
        fail_operation(operation, 403, "AccessDenied")
    server = chat_server(lambda prompt: ErrorResponse(401))
    process = cli("doctor", f"{bucket}/in", f"{bucket}/out", *server.flags)
    assert (process.returncode, list_failed_checks(process)) == (1, ["writer server", "SOURCE", "DEST"])


def test_doctor_reports_gated_model_and_invalid_directories(cli, tmp_path):
    config = tmp_path / "settings.yaml"
    writer = {"engine": "transformers", "model": "meta-llama/gated", "adapter": str(tmp_path)}
    config.write_text(json.dumps({"speech": {"model": str(tmp_path)}, "writer": writer}))
    expected = [f"model {tmp_path}", "model meta-llama/gated", "writer adapter"]
    assert list_failed_checks(cli("doctor", "--config", config)) == expected


def test_doctor_rejects_source_without_destination(cli, tmp_path):
    assert cli("doctor", tmp_path).returncode == 2


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], "FAILED  cluster: the job needs a CPU"),
        (["--cpus=8", "--gpus=2"], "ok      cluster: up to 8 CPUs and 2 GPUs; a job would wait for GPUs"),
    ],
)
def test_doctor_checks_capacity_when_cluster_has_no_workers(cli, monkeypatch, flags, expected):
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:9")
    monkeypatch.setattr(doctor, "open_ray_session", nullcontext)
    monkeypatch.setattr("ray.nodes", lambda: [{"Alive": True, "Resources": {}}])
    assert cli("doctor", *flags).stdout.startswith(expected)


def test_batch_stops_before_ray_when_llm_key_is_rejected(cli, tmp_path, chat_server, forbid_ray):
    (tmp_path / "a.mp4").write_bytes(b"a")
    process = cli("batch", tmp_path, tmp_path / "out", *chat_server(lambda prompt: ErrorResponse(401)).flags)
    assert "status 401" in process.stderr
    assert read_report(str(tmp_path / "out")).state == "stopped"


def test_batch_stops_before_ray_when_no_input_is_readable(cli, bucket, tmp_path, monkeypatch, forbid_ray):
    monkeypatch.setattr(driver, "_MAX_CONSECUTIVE_FAILURES", 6)
    for index in range(6):
        storage.write_bytes(f"{bucket}/{index}.mp4", b"a")
    fail_operation("GetObject", 403, "AccessDenied")
    assert "none of 5 sampled inputs can be read" in cli("batch", bucket, tmp_path).stderr
