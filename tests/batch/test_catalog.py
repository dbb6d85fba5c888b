"""Manifest options and metadata, URL inputs, the table's columns, and the exports beyond chapters."""

import json
import re
import shutil
from datetime import UTC, date, datetime

import duckdb
import pyarrow as pa
import pytest
from pyarrow import parquet

from chaptering.batch.config import BatchConfig
from chaptering.batch.driver import run_batch
from chaptering.core.errors import InputError
from chaptering.core.options import Options
from chaptering.core.recording import Chapter
from chaptering.datasets.manifest import read_manifest
from chaptering.formats.transcripts import read_transcript
from chaptering.media.read_chapters import read_embedded_chapters
from chaptering.media.write_chapters import embed_chapters
from chaptering.presets import load_settings
from tests.batch.fake_stages import build_fake_job, read_records
from tests.conftest import ROOT
from tests.file_server import FileServer
from tests.media import synthetic

pytestmark = pytest.mark.usefixtures("without_ray")


def get_computed_stages(report):
    return {name: stage.ran for name, stage in report.stages.items() if stage.ran}


def test_manifest_rows_set_options_and_metadata_that_reach_the_table(tmp_path, monkeypatch):
    shutil.copy(synthetic.DEMO_TRANSCRIPT, tmp_path / "talk.json")
    manifest, output_directory = tmp_path / "m.csv", tmp_path / "results"
    manifest.write_text("id,source,Chapters,show\na,talk.json,2,Première\nb,talk.json,,\n", "utf-8")
    job = BatchConfig(str(manifest), str(output_directory), load_settings(), Options(chapters=3))
    start_time = datetime.now(UTC)
    run_batch(job)
    results = read_records(output_directory, "chapters")
    assert [len(results[id]["chapters"]) for id in "ab"] == [2, 3]
    assert results["a"]["metadata"] == {"show": "Première"} and "metadata" not in results["b"]

    rows = [
        row
        for row in parquet.read_table(output_directory / "chapters.parquet").to_pylist()
        if row["id"] == "a"
    ]
    sentences = read_transcript(str(tmp_path / "talk.json")).segments
    assert " ".join(row["text"] for row in rows) == " ".join(sentence.text for sentence in sentences)
    assert json.loads(rows[0]["made_by"]) == results["a"]["made_by"] and rows[0]["processed_at"] > start_time

    manifest.write_text("id,source,Chapters,show\na,talk.json,2,Renamed\nb,talk.json,,\n")
    report = run_batch(job)
    assert (report.done, report.skipped, get_computed_stages(report)) == (1, 1, {})

    monkeypatch.chdir(tmp_path)
    [query] = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/batch.md").read_text(), re.DOTALL)
    phrase = " ".join(rows[1]["text"].split()[:6]).replace("'", "''")
    matches = duckdb.sql(query.replace("interest rates", phrase)).fetchall()
    assert ("a", "Renamed", rows[1]["start"], rows[1]["title"]) in matches and len(matches) == 2


def test_manifest_formats_give_the_same_options(tmp_path):
    row = {
        "source": "a.mp4",
        "language": "de",
        "min_length": 60,
        "glossary": ["Ray", "vLLM"],
        "context": "A talk",
    }
    (tmp_path / "m.csv").write_text(
        'source,Language,Min Length,glossary,context,day\na.mp4,German,60,"Ray, vLLM",A talk,2024-01-02\n'
    )
    (tmp_path / "m.jsonl").write_text(json.dumps(row | {"day": "2024-01-02"}))
    parquet.write_table(
        pa.Table.from_pylist([row | {"day": date(2024, 1, 2), "chapters": float("nan")}]),
        tmp_path / "m.parquet",
    )
    del row["source"]
    for name in ("m.csv", "m.jsonl", "m.parquet"):
        [actual] = read_manifest(str(tmp_path / name))
        assert (actual.options, actual.metadata) == (row, {"day": "2024-01-02"})


def test_manifest_rejects_invalid_option_with_its_line(tmp_path):
    (tmp_path / "m.csv").write_text("source,chapters\na.mp4,yes\n")
    with pytest.raises(InputError, match=r"line 2: chapters: .* rename it"):
        read_manifest(str(tmp_path / "m.csv"))


def test_signed_urls_resume_and_are_not_stored(tmp_path, video):
    manifest, output_directory = tmp_path / "m.csv", tmp_path / "out"
    with FileServer({"/a.mp4": video}) as server:
        host = server.url.removeprefix("http://")
        for signature, expected_counts in (("hunter2", (1, 0, 1)), ("hunter3", (0, 1, 1))):
            urls = (f"http://user:{signature}@{host}/{name}.mp4?s={signature}\n" for name in ("a", "missing"))
            manifest.write_text("url\n" + "".join(urls))
            report = run_batch(build_fake_job(manifest, output_directory, embed=True))
            assert (report.done, report.skipped, report.failed) == expected_counts
    assert read_records(output_directory, "errors")[f"{host}/missing.mp4"]["code"] == "not_found"
    assert read_records(output_directory, "chapters")[f"{host}/a.mp4"]["source"] == f"{server.url}/a.mp4"
    for path in output_directory.rglob("*"):
        assert "hunter" not in str(path) and (path.is_dir() or b"hunter" not in path.read_bytes())


@pytest.mark.parametrize("source", ["s3://bucket/a.mp4", "/a.mp4", "../a.mp4"])
def test_manifest_at_a_url_names_only_urls(source):
    with FileServer({"/m.csv": f"source\n{source}\n".encode()}) as server:
        if "://" in source:
            with pytest.raises(InputError, match="cannot refer to"):
                read_manifest(server.url + "/m.csv")
        else:
            assert read_manifest(server.url + "/m.csv?s=a/b")[0].source == server.url + "/a.mp4"


def test_keep_existing_skips_models_for_recordings_with_chapters(tmp_path, video):
    source, output_directory = tmp_path / "in", tmp_path / "out"
    source.mkdir()
    for name in ("plain.mp4", "sidecar.mp4"):
        (source / name).write_bytes(video)
    (source / "sidecar.chapters.txt").write_text("0:00 One\n0:01 Two\n")
    embed_chapters(
        str(source / "plain.mp4"), [Chapter(0, 1, "A"), Chapter(1, 2, "B")], str(source / "embedded.mp4")
    )

    def get_titles(id):
        return [chapter["title"] for chapter in read_records(output_directory, "chapters")[id]["chapters"]]

    computed_stages = get_computed_stages(
        run_batch(build_fake_job(source, output_directory, keep_existing=True))
    )
    assert (computed_stages["transcribe"], computed_stages["write"]) == (1, 1)
    assert (get_titles("embedded.mp4"), get_titles("sidecar.mp4")) == (["A", "B"], ["One", "Two"])
    assert read_records(output_directory, "chapters")["sidecar.mp4"]["made_by"]["writer"] == "existing"

    (source / "sidecar.chapters.txt").write_text("0:00 One\n0:01 Edited\n")
    assert run_batch(build_fake_job(source, output_directory, keep_existing=True)).done == 1
    assert get_titles("sidecar.mp4") == ["One", "Edited"]
    assert get_computed_stages(run_batch(build_fake_job(source, output_directory)))["write"] == 2


def test_embedded_copies_and_transcripts_follow_the_result(tmp_path, video):
    output_directory = tmp_path / "out"
    for name in ("a.mp4", "b.mp4"):
        (tmp_path / name).write_bytes(video)
    synthetic.write_media(tmp_path / "c.wav", synthetic.generate_music(2))
    job = build_fake_job(tmp_path, output_directory, embed=True, formats=("transcript-srt",))
    assert run_batch(job).done == 3
    assert run_batch(job).skipped == run_batch(job).inputs == 3
    results, copy = (
        read_records(output_directory, "chapters"),
        output_directory / "exports/embedded/a.mp4.mp4",
    )
    assert read_embedded_chapters(str(copy))[0].title == results["a.mp4"]["chapters"][0]["title"]
    assert results["c.wav"]["fallbacks"][-1].startswith("no embedded copy: chapters go only into")
    assert "samples" in (output_directory / "exports/transcript-srt/a.mp4.srt").read_text()
    assert (tmp_path / "a.mp4").read_bytes() == video

    (tmp_path / "a.chapters.txt").write_text("0:00 One\n0:01 Two\n")
    (tmp_path / "b.mp4").unlink()
    run_batch(build_fake_job(tmp_path, output_directory, keep_existing=True, prune=True))
    assert [chapter.title for chapter in read_embedded_chapters(str(copy))] == ["One", "Two"]
    assert (
        not list(output_directory.rglob("b.mp4*")) and len(list(output_directory.glob("stages/text/*"))) == 2
    )
