import json
import subprocess
import sys

import pytest

from chaptering import storage

DESCRIPTION = "0:00 Intro\n1:02 Café\n3:00 Outro\n"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "list.txt").write_text(DESCRIPTION, encoding="utf-8")
    records = [
        {"id": id, "duration": 99, "chapters": [{"start": 0, "end": 99, "title": id}]}
        for id in ("a/t.mp4", "../t.mp3")
    ]
    (tmp_path / "two.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return tmp_path


def test_export_prints_result_to_stdout_and_warnings_to_stderr(cli):
    process = cli("export", "list.txt")
    assert (process.returncode, process.stdout, process.stderr) == (0, DESCRIPTION, "")
    process = cli("export", "list.txt", "--duration", "3:05")
    assert (process.returncode, process.stdout) == (0, DESCRIPTION)
    assert process.stderr.startswith("warning: YouTube would ignore")


def test_export_infers_format_from_extension(cli, bucket):
    process = cli("export", "list.txt", "--duration", "200", "--output", f"{bucket}/out.VTT")
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")
    assert storage.read_text(f"{bucket}/out.VTT").endswith("00:03:00.000 --> 00:03:20.000\nOutro\n")


def test_export_warns_of_unknown_end_and_accepts_later_duration(cli):
    assert "end is unknown" in cli("export", "list.txt", "--output", "list.json").stderr
    result = json.loads(cli("export", "list.json", "--format", "json", "--duration", "300").stdout)
    assert (result["duration"], result["chapters"][-1]["end"], result["fallbacks"]) == (300, 300, [])


def test_export_writes_each_result_of_json_lines(cli, working_directory):
    stdout = cli("export", "two.jsonl", "--format", "json").stdout
    assert [json.loads(line)["id"] for line in stdout.splitlines()] == ["a/t.mp4", "../t.mp3"]
    assert cli("export", "two.jsonl").stdout == "# a/t.mp4\n0:00 a/t.mp4\n\n# ../t.mp3\n0:00 ../t.mp3\n\n"
    cli("export", "two.jsonl", "--output", "copy.jsonl")
    assert (working_directory / "copy.jsonl").read_text() == stdout
    cli("export", "two.jsonl", "--output", "out/")
    assert {path.name: path.read_text() for path in (working_directory / "out").glob("*.txt")} == {
        "a-t.chapters.txt": "0:00 a/t.mp4\n",
        "t.mp3.chapters.txt": "0:00 ../t.mp3\n",
    }


def test_export_markers_use_frame_rate_and_timecode_options(cli):
    process = cli(
        "export",
        "list.txt",
        "--format",
        "resolve",
        "--frame-rate",
        "23.976",
        "--start-timecode",
        "10:00:00:00",
    )
    assert "10:02:59:20 10:02:59:21" in process.stdout
    assert not process.stderr


def test_export_markers_use_media_properties(cli, working_directory, shared_data_directory):
    video = shared_data_directory / "samples/media/auto-editor-example.mp4"
    (working_directory / "run.json").write_text(
        json.dumps({"source": str(video), "chapters": [{"start": 0, "title": "A"}]})
    )
    for arguments in (["run.json"], ["run.json", "--media", video]):
        process = cli("export", *arguments, "--format", "finalcut")
        assert 'frameDuration="1/30s" width="1280" height="720"' in process.stdout
        assert not process.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["missing.txt"], 1, "missing.txt: no such file"),
        (["missing.txt", "--format", "docx"], 2, "no format is named 'docx'"),
        (["list.txt", "--output", "./list.txt"], 2, "would replace the input"),
        (["two.jsonl", "--output", "out.vtt"], 2, "holds one recording"),
        (["list.txt", "--frame-rate", "fast"], 2, "not a frame rate"),
        (["list.txt", "--start-timecode", "1:00"], 2, "not a timecode"),
    ],
)
def test_export_prints_one_line_and_writes_nothing_on_error(cli, working_directory, arguments, status, cause):
    process = cli("export", *arguments)
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (status, "", 1)
    assert cause in process.stderr
    assert sorted(path.name for path in working_directory.iterdir()) == ["list.txt", "two.jsonl"]


def test_export_imports_no_heavy_library():
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "chaptering",
        "export",
        "list.txt",
        "--format",
        "resolve",
    ]
    process = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    imported_modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "typer" in imported_modules
    assert not imported_modules & {"torch", "transformers", "ray", "av", "scipy", "boto3", "onnxruntime"}
