"""What the commands write, and what they must not replace."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from chaptering.execution.pipeline import Pipeline
from chaptering.media.read_chapters import read_embedded_chapters
from tests.chat_server import respond_with_thirds
from tests.media.synthetic import DEMO, DEMO_TRANSCRIPT

DESCRIPTION = "0:00 Intro\n1:00 Middle\n2:00 Outro\n"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.chdir(tmp_path)
    Path("list.txt").write_text(DESCRIPTION)
    Path("speech.yaml").write_text("writer: {prompt: {inputs: speech}}")
    shutil.copy(DEMO, "talk.mp4")
    for episode in ("e1", "e2", "e3"):
        Path(episode).mkdir()
        Path(episode, "audio.srt").write_text(f"1\n00:00:00,000 --> 00:01:00,000\nThis is {episode}.\n")


@pytest.fixture
def llm_flags(chat_server):
    """Flags for an LLM that titles a recording after the episode that its transcript mentions."""

    def complete(prompt):
        return next((f"00:00:00 - About {name}" for name in ("e1", "e2", "e3") if f"is {name}" in prompt), "")

    return [
        "--config",
        "speech.yaml",
        *chat_server(lambda prompt: complete(prompt) or respond_with_thirds(prompt)).flags,
    ]


@pytest.fixture
def forbid_pipeline_run(monkeypatch):
    monkeypatch.setattr(Pipeline, "run", lambda *_: pytest.fail("the work started"))


@pytest.fixture
def stub_pipeline_run(monkeypatch):
    """Replace the stages with one generated chapter, for tests of media outputs."""
    from chaptering.core.recording import Chapter

    def run(_pipeline, recordings, _on_progress=None):
        for recording in recordings:
            recording.duration, recording.has_video = 30.0, True
            recording.chapters = [Chapter(0, 30, "Generated")]
            yield recording

    monkeypatch.setattr(Pipeline, "run", run)


def read_files(directory, pattern="*.chapters.*"):
    return {path.name: path.read_text() for path in Path(directory).glob(pattern)}


def snapshot_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("run edited.mp4 --embed --in-place", 2, "--overwrite"),
        ("run talk.mp4 --embed", 2, "--overwrite"),
        ("run talk.mp4 --embed -o edited.mp4", 2, "--overwrite"),
        ("run talk.mp4 -o ./", 2, "--overwrite"),
        ("embed talk.mp4 edited.mp4 -o edited.mp4", 2, "replace the input"),
        ("embed talk.mp4 edited.mp4 -o link.mp4", 2, "replace the input"),
        ("run talk.mp4 --transcript edited.mp4 --embed -o edited.mp4 --overwrite", 2, "replace the input"),
        ("transcribe talk.mp4 --config speech.yaml -f srt -o speech.yaml", 2, "replace the input"),
        ("highlights talk.mp4 --transcript edited.mp4 -o edited.mp4", 2, "replace the input"),
        ("evaluate set.jsonl --predictions old.html --report old.html", 2, "replace the input"),
        ("train set.jsonl --llm x --config settings.yaml -o .", 2, "replace the input"),
        ("run talk.mp4 -o list.txt/out.txt", 1, "not a directory"),
        ("run talk.mp4 -o list.txt/", 1, "not a directory"),
        ("run talk.mp4 --thumbnails list.txt", 1, "not a directory"),
        ("transcribe talk.mp4 -o e1", 1, "is a directory"),
        ("highlights talk.mp4 -o list.txt/reel.mp4", 1, "not a directory"),
        ("highlights talk.mp4 --picture list.txt/a.svg", 1, "not a directory"),
        ("evaluate set.jsonl --report list.txt/a.html", 1, "not a directory"),
        ("train set.jsonl --llm x -o list.txt", 1, "not a directory"),
        ("run talk.mp4 -f vtt -f json", 2, "--output DIRECTORY/"),
        ("export list.txt -f vtt -f json -o a.json", 2, "--output DIRECTORY/"),
        ("transcribe talk.mp4 -f srt --format vtt", 2, "--format takes one value"),
        ("highlights talk.mp4 -o a.json -o reel.mp4", 2, "--output takes one value"),
        ("run talk.mp4 --config speech.yaml --config settings.yaml", 2, "--config takes one value"),
    ],
)
def test_command_rejects_unsafe_arguments_before_processing(
    cli, forbid_pipeline_run, arguments, status, cause
):
    cli("embed", "talk.mp4", "list.txt", "-o", "edited.mp4")
    shutil.copy("edited.mp4", "talk.chapters.mp4")
    Path("link.mp4").symlink_to("edited.mp4")
    for name in ("talk.chapters.txt", "set.jsonl", "old.html"):
        Path(name).write_text(DESCRIPTION)
    shutil.copy("speech.yaml", "settings.yaml")
    expected_files = snapshot_files()
    process = cli(*arguments.split())
    assert (process.returncode, process.stdout) == (status, ""), process.stderr
    assert cause in process.stderr
    assert snapshot_files() == expected_files


def test_overwrite_replaces_existing_chapters(cli, stub_pipeline_run):
    cli("embed", "talk.mp4", "list.txt", "--in-place")
    shutil.copy("talk.mp4", "talk.chapters.mp4")
    assert cli("run", "talk.mp4", "--embed", "--overwrite").returncode == 0
    assert cli("run", "talk.mp4", "--embed", "--in-place", "--overwrite").returncode == 0
    for name in ("talk.mp4", "talk.chapters.mp4"):
        assert [chapter.title for chapter in read_embedded_chapters(name)] == ["Generated"]


def test_rerun_replaces_generated_file_but_not_edited_file(cli, llm_flags):
    arguments = ["run", "e1/audio.srt", "-o", "out/", *llm_flags]
    assert cli(*arguments).returncode == cli(*arguments).returncode == 0
    Path("out/audio.chapters.txt").write_text(DESCRIPTION)
    assert cli(*arguments).returncode == 2
    assert read_files("out") == {"audio.chapters.txt": DESCRIPTION}
    assert cli(*arguments, "--overwrite").returncode == 0
    assert read_files("out") == {"audio.chapters.txt": "0:00 About e1\n"}


def test_output_names_survive_failures_and_subsets(cli, llm_flags):
    expected = {f"e{number}-audio.chapters.txt": f"0:00 About e{number}\n" for number in (1, 2, 3)}
    for episodes, status in [("123", 0), ("32", 0), ("2", 0), ("123", 1)]:
        if status:
            Path("e1/audio.srt").unlink()
        process = cli("run", *(f"e{number}/audio.srt" for number in episodes), "-o", "out/", *llm_flags)
        assert (process.returncode, read_files("out")) == (status, expected)


def test_separate_runs_do_not_share_an_output_name(cli, llm_flags):
    for episode in ("e1", "e2", "e2", "e1"):
        assert cli("run", f"{episode}/audio.srt", "-o", "out/", *llm_flags).returncode == 0
    assert read_files("out") == {
        "audio.chapters.txt": "0:00 About e1\n",
        "e2-audio.chapters.txt": "0:00 About e2\n",
    }


def test_thumbnail_directories_are_not_shared_between_runs(cli, stub_pipeline_run):
    for episode in ("e1", "e2"):
        shutil.copy(DEMO, f"{episode}/video.mp4")
        assert cli("run", "talk.mp4", f"{episode}/video.mp4", "--thumbnails", "images").returncode == 0
    directory_names = {path.parent.name for path in Path("images").glob("*/001.jpg")}
    assert directory_names == {"talk.mp4", "video.mp4", "e2-video.mp4"}


def test_repeated_format_writes_each_format(cli):
    formats = {"vtt": "chapters.vtt", "youtube": "youtube.chapters.txt", "spotify": "spotify.chapters.txt"}
    cli("export", "list.txt", *(f"--format={name}" for name in formats), "-o", "out/")
    assert read_files("out") == {
        f"list.{suffix}": cli("export", "list.txt", "-f", name).stdout for name, suffix in formats.items()
    }


@pytest.mark.parametrize(
    "arguments", [["export", "list.txt"], ["transcribe", "e1/audio.srt"], ["embed", "talk.mp4", "list.txt"]]
)
def test_output_writes_through_fifo_and_descriptor(cli, arguments):
    name = "expected.mp4" if arguments[0] == "embed" else "expected"
    cli(*arguments, "-o", name)
    expected = Path(name).read_bytes()
    os.mkfifo("fifo")
    for location in ("fifo", None):
        if location:
            read_descriptor = os.open(location, os.O_RDONLY | os.O_NONBLOCK)
            write_descriptor = os.open(location, os.O_WRONLY)
            os.set_blocking(read_descriptor, True)
        else:
            read_descriptor, write_descriptor = os.pipe()  # As in `>(command)`.
        with os.fdopen(read_descriptor, "rb") as reader, ThreadPoolExecutor(1) as pool:
            content = pool.submit(reader.read)
            with os.fdopen(write_descriptor, "wb"):
                process = cli(*arguments, "-o", location or f"/dev/fd/{write_descriptor}")
            assert (process.returncode, content.result()) == (0, expected)
    assert Path("fifo").is_fifo()


def test_output_appends_to_redirected_descriptor(cli):
    with Path("log").open("ab", buffering=0) as log:
        log.write(b"earlier\n")
        cli("export", "list.txt", "-o", f"/dev/fd/{log.fileno()}")
    assert Path("log").read_text() == "earlier\n" + DESCRIPTION


def test_transcribe_writes_to_dev_stdout(cli):
    assert cli("transcribe", DEMO_TRANSCRIPT, "-f", "vtt", "-o", "/dev/stdout").stdout.startswith("WEBVTT")


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_keeps_finished_results_and_abandons_stalled_request(chat_server, signal_number):
    completed_requests = threading.Semaphore(0)

    def complete(prompt):
        completed_requests.release()
        if "is e2" in prompt:
            server.closing.wait()
        return "00:00:00 - Title"

    server = chat_server(complete)
    inputs = [f"e{number}/audio.srt" for number in (1, 2, 3)]
    command = [sys.executable, "-m", "chaptering", "run", *inputs, "-o", "all.jsonl", *server.flags]
    process = subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    try:
        assert all(completed_requests.acquire(timeout=60) for _ in inputs)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(2)  # The two responses are parsed meanwhile.
        process.send_signal(signal_number)
        assert process.wait(20) == 128 + signal_number
    finally:
        process.kill()
    results = [json.loads(line) for line in Path("all.jsonl").read_text().splitlines()]
    assert [result["id"] for result in results] == ["e1/audio.srt", "e3/audio.srt"]
