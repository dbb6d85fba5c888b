import json

import pyarrow as pa
import pytest
from pyarrow import parquet

from chaptering import Recording, load_settings, storage
from chaptering.batch.inputs import find_inputs
from chaptering.batch.stages import SidecarLoadStage
from chaptering.core.errors import InputError
from chaptering.core.options import Options
from chaptering.storage import s3
from tests.batch.fake_stages import build_fake_job
from tests.media.synthetic import generate_silence, write_media


def discover_inputs(source, names=(), dest="/nowhere", **fields):
    """Each input's id, with the file name of its transcript."""
    for name in names:
        storage.write_bytes(storage.join(str(source), name), b"")
    inputs = find_inputs(build_fake_job(source, dest, **fields))
    return {input.id: input.transcript and input.transcript.rpartition("/")[2] for input in inputs}


@pytest.mark.parametrize(
    ("sidecars", "language", "chosen"),
    [
        (["a.srt"], None, "a.srt"),
        (["a.MP4.vtt"], None, "a.MP4.vtt"),
        (["a.en-US.vtt"], None, "a.en-US.vtt"),
        (["a.json", "a.srt"], None, "a.srt"),
        (["a.de.vtt", "a.en.vtt", "a.srt"], None, "a.srt"),
        (["a.de.vtt", "a.en.vtt", "a.srt"], "de", "a.de.vtt"),
        (["a.de.vtt", "a.en.vtt"], None, None),
        (["a.en.vtt"], "de", None),
        (["a.txt", "a.info.json", "a.chapters.vtt", "a.jpg"], None, None),
        (["a.old.srt"], None, None),
        (["a.bak.srt"], None, None),
        (["a.old.srt", "a.en.srt"], None, "a.en.srt"),
        (["a.en.old.srt", "a.en.v2.srt"], None, None),
        (["a.en.sdh.srt"], None, "a.en.sdh.srt"),
        (["a.en.hi.srt", "a.hi.srt"], "en", "a.en.hi.srt"),
        (["a.en.cc.srt", "a.en.srt"], None, "a.en.srt"),
        (["a.en.forced.srt", "a.forced.srt"], None, None),
        (["a.English.srt"], None, "a.English.srt"),
        (["a.English (US).srt", "a.German.srt"], "en", "a.English (US).srt"),
        (["a.eng.srt", "a.ger.srt"], "de", "a.ger.srt"),
        (["a.zh-Hans-CN.vtt", "a.en-orig.vtt"], "zh", "a.zh-Hans-CN.vtt"),
        (["a.chapters.mp4", "a.chapters.chapters.txt", "a.highlights.mp4", "a.highlights.json"], None, None),
        (["a.chapters.en.vtt", "a-chapters.txt", "out/a.chapters.json", "out/a.chapters-2.vtt"], None, None),
    ],
)
def test_find_inputs_assigns_sidecars_to_video(tmp_path, sidecars, language, chosen):
    assert discover_inputs(tmp_path, ["a.MP4", *sidecars], options=Options(language=language)) == {
        "a.MP4": chosen
    }


def test_find_inputs_includes_transcript_without_video(tmp_path):
    names = ["ep.mp4", "ep.mkv", "ep.srt", "ep.2.srt", "x/ep.vtt", "._ep.mp4", ".git/b.json", "cover.png"]
    assert discover_inputs(tmp_path, names) == {
        "ep.mp4": "ep.srt",
        "ep.mkv": "ep.srt",
        "ep.2.srt": None,
        "x/ep.vtt": None,
    }


def test_find_inputs_includes_files_that_resemble_sidecars_or_copies(tmp_path):
    names = ["a.mp4", "a.no-music.srt", "a.two.srt", "a.en.mp4", "only-copy.chapters.mp3"]
    sidecars = ["a.en.srt", "only-copy.chapters.vtt"]
    assert discover_inputs(tmp_path, names + sidecars) == dict.fromkeys(names) | {"a.en.mp4": "a.en.srt"}


def test_find_inputs_marks_only_discovered_transcripts_as_sidecars(tmp_path):
    assert discover_inputs(tmp_path, ["a.mp4", "a.srt", "b.mp4", "b.srt", "c.mp4"])
    (tmp_path / "m.csv").write_text("source,transcript\na.mp4,a.srt\nb.mp4,\nc.mp4,\n")
    for source, expected in [(tmp_path, [True, True, False]), (tmp_path / "m.csv", [False, True, False])]:
        assert [i.transcript_is_sidecar for i in find_inputs(build_fake_job(source, "/nowhere"))] == expected


@pytest.mark.parametrize("is_sidecar", [True, False])
def test_metadata_file_is_ignored_as_sidecar_and_rejected_as_named_transcript(tmp_path, is_sidecar):
    (tmp_path / "a.json").write_text('{"views": 3}')
    recording = Recording(
        "a", str(write_media(tmp_path / "a.wav", generate_silence(11))), Options(), str(tmp_path / "a.json")
    )
    recording.transcript_is_sidecar = is_sidecar
    SidecarLoadStage(load_settings())(recording)
    assert (recording.transcript, recording.failure is None) == (None, is_sidecar)


def test_find_inputs_keeps_sidecars_with_include_and_limit(tmp_path):
    names = ["2023/a.mp4", "2024/b.MP4", "2024/b.srt", "2024/c.mp3", "2024/d/e.mp4"]
    assert discover_inputs(tmp_path, names, include=("2024/*.mp4",)) == {
        "2024/b.MP4": "b.srt",
        "2024/d/e.mp4": None,
    }
    assert list(discover_inputs(tmp_path, limit=2)) == ["2023/a.mp4", "2024/b.MP4"]
    with pytest.raises(InputError, match="nothing here matches"):
        discover_inputs(tmp_path, include=("*.avi",))


def test_find_inputs_excludes_batch_outputs(tmp_path):
    earlier = ["old/report.json", "old/chapters/a.mp4.json", f"old/stages/load/{'0' * 32}.json"]
    names = ["a.mp4", "chapters/1.mp4", "chapters/a.mp4.json", "report.json", "old/b.srt", *earlier]
    assert list(discover_inputs(tmp_path, names, dest=tmp_path)) == ["a.mp4", "chapters/1.mp4", "old/b.srt"]


ROWS = [{"id": "007", "source": "v/a, é.mp4", "transcript": "t.srt"}, {"id": None, "source": "v/b.mp4"}]
MANIFESTS = {
    "plain.csv": 'id,source,transcript\n007,"v/a, é.mp4",t.srt\n,v/b.mp4,\n'.encode(),
    "excel.csv": "Mine\r\n\r\nID;File ;Transcript\r\n007;v/a, é.mp4;t.srt\r\n;;\r\n;./v/b.mp4\r\n".encode(
        "utf-8-sig"
    ),
    "unicode.tsv": "id\tpath\ttranscript\n007\tv/a, é.mp4\tt.srt\n\tv/b.mp4\n\tv/b.mp4\n".encode("utf-16"),
    "lines.jsonl": "\n\n".join(map(json.dumps, ROWS)).encode(),
}


@pytest.mark.parametrize("name", [*MANIFESTS, "table.parquet"])
def test_find_inputs_is_equal_for_all_manifest_formats(tmp_path, name):
    for file in ("v/a, é.mp4", "v/b.mp4", "v/b.vtt", "v/unnamed.mp4", "t.srt"):
        storage.write_bytes(str(tmp_path / file), b"12")
    if name in MANIFESTS:
        (tmp_path / name).write_bytes(MANIFESTS[name])
    else:
        parquet.write_table(pa.Table.from_pylist(ROWS), tmp_path / name)
    inputs = find_inputs(build_fake_job(tmp_path / name, "/nowhere"))
    assert [(i.id, i.source, i.transcript, i.size) for i in inputs] == [
        ("007", f"{tmp_path}/v/a, é.mp4", f"{tmp_path}/t.srt", 2),
        ("v/b.mp4", f"{tmp_path}/v/b.mp4", f"{tmp_path}/v/b.vtt", 2),
    ]


def test_find_inputs_makes_no_request_per_manifest_row(bucket, tmp_path):
    name = bucket.removeprefix("s3://")
    for key in "abcdef":
        storage.write_bytes(f"{bucket}/{key}/talk.mp4", b"123")
    (tmp_path / "m.csv").write_text("bucket,key\n" + "".join(f"{name},{key}/talk.mp4\n" for key in "abcdez"))
    requests = []
    s3.get_client().meta.events.register("before-send.s3", lambda **_: requests.append(1))
    inputs = find_inputs(build_fake_job(tmp_path / "m.csv", "/nowhere"))
    assert {i.id: i.size for i in inputs} == {f"{name}/{key}/talk.mp4": 3 * (key != "z") for key in "abcdez"}
    assert len(requests) == 1


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.csv", "name,size\na.mp4,1\n", "no column names the inputs"),
        ("m.csv", "id,source\n1,a.mp4\n1,b.mp4\n", "line 3: the id '1' is taken by"),
        ("m.csv", "id,source\n1,\n", "line 2: it names no input"),
        ("m.csv", "source\na, b.mp4\n", "line 2: too many cells"),
        ("m.csv", "url\nftp://127.0.0.1/a.mp4\n", "neither a path"),
        ("m.csv", "source\n", "no video, audio or transcript"),
        ("m.jsonl", '{"source": "a.mp4"}\n{"source"\n', "line 2: not valid JSON"),
        ("m.jsonl", '{"source": "a.mp4", "transcript": [{"start": 0}]}', "neither a path"),
        ("m.parquet", "not parquet", "Parquet"),
        ("a.mp4", "", "expected a directory"),
    ],
)
def test_find_inputs_rejects_invalid_manifest_with_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=cause):
        discover_inputs(tmp_path / name)
