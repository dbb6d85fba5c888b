"""`batch` and `status` on a destination that release 0.1.0 wrote with `--format vtt --highlights`."""

import io
import json

import pytest
from pyarrow import parquet

from tests.batch.conftest import without_ray  # noqa: F401
from tests.compatibility.helpers import (
    FIXTURES,
    assert_contains,
    download_objects,
    read_fixture_files,
    read_fixture_json,
    upload_fixture,
)

pytestmark = pytest.mark.usefixtures("release_model_versions", "forbid_ray")

RELEASE_FILES = read_fixture_files("batch/destination")
RESULT_IDS = ["silent.mp4", "talk.webm", "transcript.json"]


@pytest.fixture
def resume_batch(release_bucket, cli):
    """Returns a function that runs `batch` with the given flags and returns the destination's files."""
    upload_fixture("batch")

    def run_command(*flags):
        process = cli("batch", f"{release_bucket}/source", f"{release_bucket}/destination", *flags)
        assert process.returncode == 1, process.stderr  # empty.mp4 has an error record.
        return download_objects("destination/")

    return run_command


def get_stage_counts(files, counter):
    stages = json.loads(files["report.json"])["stages"]
    return {name: counts[counter] for name, counts in stages.items() if counts[counter]}


def read_table_rows(files):
    rows = parquet.read_table(io.BytesIO(files["chapters.parquet"])).to_pylist()
    return sorted(rows, key=lambda row: (row["id"], row["number"]))


def test_status_reads_release_report(cli):
    process = cli("status", FIXTURES / "batch/destination")
    assert "3 done" in process.stdout and "1 failed" in process.stdout and "empty.mp4" in process.stdout


def test_unchanged_resume_runs_nothing_and_keeps_every_file(resume_batch):
    files = resume_batch("--format", "vtt", "--highlights")

    report = json.loads(files["report.json"])
    assert_contains(report, {"state": "finished", "inputs": 4, "done": 0, "skipped": 3, "failed": 1})
    assert [cause["examples"] for cause in report["causes"].values()] == [["empty.mp4"]]
    assert report.keys() >= json.loads(RELEASE_FILES["report.json"]).keys()
    assert_contains(read_table_rows(files), read_table_rows(RELEASE_FILES))
    for name in RELEASE_FILES.keys() - {"report.json", "chapters.parquet"}:
        assert files.get(name) == RELEASE_FILES[name], name


@pytest.mark.usefixtures("without_ray")
def test_new_format_rebuilds_equal_results_from_stored_stage_outputs(resume_batch):
    files = resume_batch("--format", "youtube", "--highlights")

    assert get_stage_counts(files, "ran").keys() <= {"load", "slides"}
    reused_counts = get_stage_counts(files, "reused")
    assert_contains(reused_counts, {"transcribe": 2, "select": 1, "caption": 1, "write": 3, "highlight": 2})
    assert len([name for name in files if name.startswith("exports/youtube/")]) == len(RESULT_IDS)
    for name, content in RELEASE_FILES.items():
        if name.startswith(("chapters/", "highlights/")):
            expected = json.loads(content)
            expected.get("made_by", {}).pop("chaptering", None)  # The version that rebuilt the result.
            assert_contains(json.loads(files[name]), expected, name)


@pytest.mark.usefixtures("without_ray")
def test_new_writer_receives_stored_transcript(resume_batch, chat_server, tmp_path):
    server = chat_server()
    config = tmp_path / "settings.yaml"
    config.write_text(json.dumps({"writer": server.writer(prompt={"inputs": "speech"})}))
    files = resume_batch("--config", config, "--include", "talk.webm", "--include", "empty.mp4")

    assert get_stage_counts(files, "ran").keys() - {"load", "slides"} == {"write"}
    assert get_stage_counts(files, "reused")["transcribe"] == 1
    outputs = [json.loads(content) for name, content in RELEASE_FILES.items() if "/transcribe/" in name]
    [sentences] = [output["transcript"] for output in outputs if output["source"].endswith("talk.webm")]
    assert sentences and all(sentence["text"] in server.prompts[0] for sentence in sentences)
    assert json.loads(files["chapters/talk.webm.json"])["chapters"][0]["title"].startswith("Part 0")


@pytest.mark.usefixtures("without_ray")
def test_recording_with_sidecar_keeps_stored_chapters(release_bucket, cli):
    upload_fixture("sidecar")
    command = ("batch", f"{release_bucket}/source", f"{release_bucket}/destination")
    assert cli(*command).returncode == 0
    assert json.loads(download_objects("destination/")["report.json"])["skipped"] == 1

    assert cli(*command, "--format", "vtt").returncode == 0
    files = download_objects("destination/")
    assert get_stage_counts(files, "reused").get("write") == 1
    expected = read_fixture_json("sidecar/destination/chapters/talk.opus.json")["chapters"]
    assert_contains(json.loads(files["chapters/talk.opus.json"])["chapters"], expected)
