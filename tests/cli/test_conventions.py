"""Conventions of the command line and of the Python interface."""

import json
import subprocess
import sys
from importlib.metadata import version

import pytest

import chaptering
from chaptering.core.recording import Segment
from tests.media.synthetic import DEMO_TRANSCRIPT

SECRET_URL = "https://user:hunter2@media.test/talk.mp4?signature=hunter2"
CRASHING_SCRIPT = """
import sys, threading, typer
from chaptering.core.console import run_app
app = typer.Typer()
def fail():
    raise OSError(sys.argv[1])
@app.command()
def crash():
    thread = threading.Thread(target=fail)
    thread.start()
    thread.join()
    fail()
run_app(app, "crash", [])
"""


def test_version_flag_prints_installed_version(cli):
    process = cli("--version")
    assert (process.returncode, process.stdout) == (0, f"chaptering {version('chaptering')}\n")
    assert chaptering.__version__ == version("chaptering")


@pytest.mark.parametrize("command", [[], ["run"], ["batch"]])
def test_short_help_flag_shows_boolean_options_without_value(cli, command):
    process = cli(*command, "-h")
    assert process.returncode == 0 and "Usage" in process.stdout
    assert "<bool>" not in process.stdout


def test_help_is_printed_without_arguments(cli):
    process = cli()
    assert (process.returncode, process.stderr) == (2, "") and "transcribe" in process.stdout


@pytest.mark.parametrize("arguments", [[], ["status", "results"]])
def test_usage_error_omits_credentials(cli, arguments):
    process = cli(*arguments, SECRET_URL)
    assert process.returncode == 2
    assert "***@media.test" in process.stderr and "hunter2" not in process.stderr


def test_uncaught_traceback_omits_credentials():
    command = [sys.executable, "-c", CRASHING_SCRIPT, SECRET_URL]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, process.stderr.count("OSError: https://***@media.test")) == (1, 2)
    assert "hunter2" not in process.stderr


def test_run_prints_plain_progress_lines_without_terminal(cli, chat_server, monkeypatch):
    monkeypatch.setattr("chaptering.cli.progress.LOG_INTERVAL_SECONDS", 0)
    process = cli("run", DEMO_TRANSCRIPT, *chat_server().flags)
    assert f"{DEMO_TRANSCRIPT.name}: writing chapters 0%" in process.stderr.splitlines()
    assert "\x1b" not in process.stderr


def test_result_exports_chapters_and_transcript():
    chapters, transcript = [chaptering.Chapter(0, 60, "Bread")], [Segment(0, 2, "We bake.")]
    result = chaptering.Result("talk", "talk.srt", 60, "en", chapters, transcript=transcript)
    assert result.export("vtt").startswith("WEBVTT") and "Bread" in result.export("vtt")
    assert "We bake." in result.export_transcript("srt")
    assert "transcript" not in json.loads(result.export("json"))
    assert chaptering.Result.from_dict(result.to_dict()) == result
