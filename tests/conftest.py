"""Keeps every test on loopback, and gives it the shared data and an S3 server."""

import math
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).parent.parent

# Ray probes cloud metadata addresses unless this file is in the home directory.
_home = tempfile.TemporaryDirectory(prefix="home-")
Path(_home.name, "ray_bootstrap_config.yaml").write_text("{}")
os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
os.environ.update(
    HOME=_home.name,
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    VLLM_NO_USAGE_STATS="1",
    PYANNOTE_METRICS_ENABLED="0",
)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data_directory():
    directory = ROOT.parent / "shared"
    if not directory.is_dir():
        pytest.skip("needs the real recordings in ../shared, which have no licence to be copied here")
    return directory


@pytest.fixture(scope="session")
def s3_endpoint():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def bucket(s3_endpoint, monkeypatch):
    """Return the `s3://` location of a new, empty bucket."""
    from chaptering.storage import s3

    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    s3.get_client.cache_clear()
    name = "bucket-" + secrets.token_hex(4)
    s3.get_client().create_bucket(Bucket=name)
    yield f"s3://{name}"
    s3.get_client.cache_clear()


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command in this process, so that models load once for the whole suite."""
    from chaptering.cli import main

    monkeypatch.setattr("chaptering.cli.progress.LOG_INTERVAL_SECONDS", float("inf"))  # Deterministic stderr.

    def run_command(*arguments):
        with pytest.raises(SystemExit) as system_exit:
            main([str(argument) for argument in arguments])
        return subprocess.CompletedProcess(sys.argv, system_exit.value.code or 0, *capsys.readouterr())

    return run_command


@pytest.fixture
def allow_fallbacks(monkeypatch):
    """Accept a result that is mostly fallback, for tests whose LLM is random or ignores its options."""
    monkeypatch.setattr("chaptering.stages.writers.llm._MAX_FALLBACK_FRACTION", math.inf)


@pytest.fixture
def chat_server():
    """Starts a `ChatServer` with a script; by default, one that returns valid chapters."""
    from tests.chat_server import ChatServer, respond_with_thirds

    servers = []

    def start_server(script=respond_with_thirds):
        servers.append(ChatServer(script))
        return servers[-1]

    yield start_server
    for server in servers:
        server.close()
