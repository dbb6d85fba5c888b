import gzip
import json

import pytest

from chaptering import storage
from chaptering.core.errors import InputError, UsageError
from chaptering.core.recording import Caption, Chapter, Segment
from chaptering.datasets.chapter_dataset import ChapterDataset
from chaptering.media.write_chapters import embed_chapters
from tests.datasets.records import build_record, format_json_lines, write_json_files, write_json_lines
from tests.media.synthetic import generate_silence, write_media

RECORDS = [build_record("café"), build_record("b", 1000)]
SRT_TEXT = "1\n00:00:01,000 --> 00:00:04,000\nWelcome to the show.\n"


def read_examples(location, **options):
    """Return the examples by id, and the error messages of the invalid records."""
    errors = []
    examples = {
        example.id: example for example in ChapterDataset(str(location), **options).read(errors.append)
    }
    return examples, list(map(str, errors))


def get_starts(example):
    return [(chapter.start, chapter.title) for chapter in example.chapters]


@pytest.fixture(params=["local", "s3"])
def directory(request, tmp_path):
    return request.getfixturevalue("bucket") + "/data" if request.param == "s3" else str(tmp_path)


def test_dataset_reads_directory_of_plain_and_gzipped_jsonl(directory):
    write_json_lines(f"{directory}/one.jsonl", [build_record("a", media="video/a.mp4")])
    storage.write_bytes(f"{directory}/more/two.jsonl.gz", gzip.compress(format_json_lines(RECORDS).encode()))
    storage.write_bytes(f"{directory}/._one.jsonl", b"\0\5\x16\7")
    examples, errors = read_examples(directory)
    assert (sorted(examples), errors) == (["a", "b", "café"], [])
    assert examples["a"].recording.media == f"{directory}/video/a.mp4"
    assert [chapter.end for chapter in examples["b"].chapters] == [30, 60, 1000]
    assert list(read_examples(directory, min_duration=900)[0]) == ["b"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_dataset_reads_windows_encodings_and_line_endings(tmp_path, encoding):
    (tmp_path / "a.jsonl").write_text(format_json_lines(RECORDS).replace("\n", " \r\n\r\n"), encoding)
    examples, errors = read_examples(tmp_path / "a.jsonl")
    assert (list(examples), errors) == (["café", "b"], [])


def test_dataset_parses_timestamp_strings_and_numeric_ids(tmp_path):
    chapters = [{"start": "1:05", "title": 1984}, {"start": "0", "title": "Intro"}]
    file = write_json_lines(
        tmp_path / "a.jsonl", [build_record("a") | {"id": 7, "duration": "1:30", "chapters": chapters}]
    )
    assert read_examples(file)[0]["7"].chapters == [Chapter(0, 65, "Intro"), Chapter(65, 90, "1984")]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"id": "x", ', "not valid JSON"),
        (b"[1]", "expected a JSON object"),
        (b'{"id": "caf\xe9"}', "not UTF-8"),
        ({"duration": None}, "duration"),
        ({"duration": float("nan")}, "duration"),
        ({"duration": 0}, "duration"),
        ({"chapters": []}, "chapters"),
        ({"chapters": [{"start": -1}]}, "chapters.0.start"),
        ({"chapters": [{"start": "soon"}]}, "chapters.0.start"),
        ({"chapters": [{"start": 30_000}]}, "after the recording's end"),
        ({"transcript": [{"start": 1}]}, "transcript.0.text"),
        ({"transcript": None}, "no transcript, captions or media"),
        ({"duration": None, "media": "gone.mp4"}, "gone.mp4"),
        ({"id": "b"}, "is already used by"),
    ],
)
def test_dataset_reports_invalid_record_location_and_continues(tmp_path, line, cause):
    line = line if isinstance(line, bytes) else json.dumps(build_record("x") | line).encode()
    file = tmp_path / "a.jsonl"
    file.write_bytes(
        format_json_lines(RECORDS).encode()
        + b"\n"
        + line
        + b"\n"
        + format_json_lines([build_record("c")]).encode()
    )
    examples, [error] = read_examples(file)
    assert list(examples) == ["café", "b", "c"]
    assert error.startswith(f"{file}:4: ") and cause in error


def test_dataset_yields_complete_records_from_truncated_gzip(tmp_path):
    content = gzip.compress(format_json_lines(build_record(str(index)) for index in range(200)).encode())
    (tmp_path / "a.jsonl.gz").write_bytes(content[: len(content) // 2])
    examples, [error] = read_examples(tmp_path)
    assert f"a.jsonl.gz:{len(examples) + 1}: the file is corrupt" in error


@pytest.mark.parametrize("content", ["", json.dumps(RECORDS), json.dumps(RECORDS[0], indent=2)])
def test_dataset_raises_without_usable_records(tmp_path, content):
    (tmp_path / "a.jsonl").write_text(content)
    with pytest.raises(InputError, match="no usable recording"):
        read_examples(tmp_path)


def test_example_resegments_cues_split_at_reference_starts(tmp_path):
    cues = [{"start": 26, "end": 30, "text": "And that is how"}, {"start": 30, "end": 32, "text": "it goes."}]
    file = write_json_lines(tmp_path / "a.jsonl", [build_record("a") | {"transcript": cues}])
    recording = read_examples(file)[0]["a"].recording
    assert (recording.transcript, recording.chapters) == ([Segment(26, 32, "And that is how it goes.")], None)


VIDEOS = {
    id: {"duration": 100, "chapters": {"41": "Later", "5": "First"}} for id in ("spoken", "silent", "other")
}
ASR_RECORDS = {"spoken": {"text": ["So then", "we go."], "start": [1, 2], "end": [2, 3]}}


@pytest.mark.parametrize("is_full_dataset", [False, True])
def test_dataset_reads_vidchapters_layout(directory, is_full_dataset):
    path_template = "subset_data/{0}/{0}_test.json" if not is_full_dataset else "{0}.json"
    files = {
        "docs/subset_data/test.json": ["spoken", "silent", "lost"],
        "docs/" + path_template.format("chapters"): VIDEOS,
        "docs/" + path_template.format("asrs"): ASR_RECORDS,
        "captions/model/10s/si/silent.json": {"30/120": "A desk."},
    }
    write_json_files(directory, files)
    examples, [error] = read_examples(f"{directory}/docs/subset_data/test.json")
    assert list(examples) == ["spoken", "silent"] and "test.json: lost: the id is not in" in error
    assert get_starts(examples["spoken"]) == [(5, "First"), (41, "Later")]
    assert examples["spoken"].recording.transcript == [Segment(1, 2, "So then"), Segment(2, 3, "we go.")]
    silent = examples["silent"].recording
    assert (silent.transcript, silent.captions) == ([], [Caption(25, "A desk.")])


def test_vidchapters_requires_captions_option_with_several_sets(tmp_path):
    captions = {f"captions/model/{method}/si/silent.json": {"1/2": method} for method in ("10s", "shots")}
    write_json_files(tmp_path, {"docs/chapters.json": VIDEOS, "docs/asrs.json": ASR_RECORDS, **captions})
    with pytest.raises(UsageError, match="--captions"):
        read_examples(tmp_path)
    examples, _ = read_examples(tmp_path, captions=f"{tmp_path}/captions/model/shots")
    assert examples["silent"].recording.captions == [Caption(50, "shots")]


def test_dataset_reads_real_vidchapters_files(shared_data_directory):
    examples, errors = read_examples(shared_data_directory / "samples/vidchapters")
    assert (len(examples), errors) == (20, [])
    assert get_starts(examples["FD0xQqQmHZM"])[1] == (7, "Debug Mode VS Release Mode")
    assert examples["FD0xQqQmHZM"].captions[1].time == 60.5


def test_dataset_reads_embedded_and_sidecar_chapters_from_media_directory(directory, tmp_path_factory):
    media_path = write_media(tmp_path_factory.mktemp("media") / "plain.mp3", generate_silence(40))
    for name in ("show/inside", "listed", "listed.2", "described", "bare"):
        storage.write_bytes(f"{directory}/{name}.mp3", media_path.read_bytes())
    embed_chapters(
        str(media_path), [Chapter(0, 15, "One"), Chapter(15, 40, "Two")], f"{directory}/show/inside.mp3"
    )
    sidecar_texts = {
        "show/inside.en.srt": SRT_TEXT,
        "listed.chapters.txt": "0:00 Three\n0:20 Four\n",
        "listed.2.txt": "0:00 Five\n0:25 Six\n",
        "described.info.json": json.dumps(
            {"chapters": [{"start_time": 0, "end_time": 40, "title": "Seven"}]}
        ),
        "bare.vtt": "WEBVTT\n\n00:01.000 --> 00:04.000\nWelcome.\n\n00:09.000 --> 00:12.000\nTo the show.\n",
    }
    for name, text in sidecar_texts.items():
        storage.write_bytes(f"{directory}/{name}", text.encode())
    examples, [error] = read_examples(directory)
    assert {id: get_starts(example) for id, example in examples.items()} == {
        "show/inside.mp3": [(0, "One"), (15, "Two")],
        "listed.mp3": [(0, "Three"), (20, "Four")],
        "listed.2.mp3": [(0, "Five"), (25, "Six")],
        "described.mp3": [(0, "Seven")],
    }
    assert error == f"{directory}/bare.mp3: no embedded chapters and no chapter sidecar file"
    assert [id for id, example in examples.items() if example.transcript] == ["show/inside.mp3"]
    assert examples["show/inside.mp3"].source == "show"
