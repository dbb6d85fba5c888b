"""A result file that release 0.1.0 wrote."""

import json

import av

from chaptering import Result
from tests.compatibility.helpers import FIXTURES, assert_contains, read_fixture_json

RESULT_PATH = FIXTURES / "outputs/result.json"
RESULT = read_fixture_json("outputs/result.json")


def test_result_round_trips_every_field():
    assert_contains(json.loads(Result.from_dict(RESULT).to_json()), RESULT)


def test_export_reads_result(cli):
    process = cli("export", RESULT_PATH, "--format", "json")
    assert_contains(json.loads(process.stdout)["chapters"], RESULT["chapters"])


def test_embed_writes_release_matroska_chapter_uids(cli, tmp_path):
    output = tmp_path / "embedded.webm"
    process = cli("embed", FIXTURES / "outputs/silence.webm", RESULT_PATH, "--output", output)

    assert process.returncode == 0, process.stderr
    with av.open(output) as container:
        uids = [chapter["id"] for chapter in container.chapters()]
    assert uids == read_fixture_json("outputs/chapter_uids.json")
