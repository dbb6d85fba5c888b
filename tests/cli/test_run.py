"""`chaptering run` and the Python interface, with the default models."""

import json
import shutil

import pytest

import chaptering
from chaptering import storage
from chaptering.core.result import Result
from chaptering.formats.chapters import read_chapters
from tests.assertions import assert_valid_chapters
from tests.media import synthetic
from tests.media.synthetic import DEMO, DEMO_CHAPTERS, DEMO_TRANSCRIPT

TOPICS = [
    ("starter",),
    ("star",),
    ("tire",),
    ("hive",),
    ("interest",),
    ("roman",),
]
SHORT_TRANSCRIPT = "[0:00] We bake sourdough bread today.\n[0:06] The dough must rise overnight.\n"


def parse_results(process):
    return [Result.from_dict(json.loads(line)) for line in process.stdout.splitlines()]


@pytest.fixture
def short_transcript(tmp_path):
    (tmp_path / "short.txt").write_text(SHORT_TRANSCRIPT)
    return tmp_path / "short.txt"


def test_chapter_finds_demo_topics():
    result = chaptering.chapter(DEMO)
    assert_valid_chapters(result.chapters, result.duration)
    reference_chapters = read_chapters(str(DEMO_CHAPTERS), result.duration).chapters
    matched = [
        any(
            abs(chapter.start - reference.start) < 5 and any(word in chapter.title.lower() for word in words)
            for chapter in result.chapters
        )
        for reference, words in zip(reference_chapters, TOPICS, strict=True)
    ]
    assert sum(matched) >= 5, result.chapters
    assert (result.language, result.fallbacks) == ("en", [])
    assert result.made_by["speech"] == "openai/whisper-base"


def test_run_reports_each_invalid_input_and_keeps_result_order(cli, tmp_path, short_transcript):
    contents = {"empty.mp4": b"", "cut.mp4": DEMO.read_bytes()[:300_000], "notes.mp3": b"no media" * 99}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    invalid_paths = [tmp_path / name for name in (*contents, "missing.mkv")] + [tmp_path]
    other = shutil.copy(short_transcript, tmp_path / "other.txt")
    process = cli("run", short_transcript, *invalid_paths, other, "--format", "json")
    assert process.returncode == 1
    assert [result.id for result in parse_results(process)] == ["short.txt", "other.txt"]
    assert [line.split(": ")[1] for line in process.stderr.splitlines()] == list(map(str, invalid_paths))


def test_run_uses_path_as_id_for_duplicate_names(cli, tmp_path, short_transcript):
    (tmp_path / "b").mkdir()
    same_name_path = shutil.copy(short_transcript, tmp_path / "b")
    assert [
        result.id for result in parse_results(cli("run", short_transcript, same_name_path, "-f", "json"))
    ] == [str(short_transcript), same_name_path]


def test_run_reads_and_writes_s3(cli, bucket):
    storage.write_bytes(f"{bucket}/a b#1.mp4", DEMO.read_bytes())
    storage.write_bytes(f"{bucket}/a.json", DEMO_TRANSCRIPT.read_bytes())
    flags = ["--transcript", f"{bucket}/a.json", "--chapters", 2, "--min-length", 100]
    assert cli("run", f"{bucket}/a b#1.mp4", *flags, "--output", f"{bucket}/out.json").returncode == 0
    result = read_chapters(f"{bucket}/out.json")
    assert len(result.chapters) == 2
    assert_valid_chapters(result.chapters, result.duration, min_length=100)


def test_chapter_writes_titles_for_requested_starts():
    chapters = chaptering.chapter(DEMO_TRANSCRIPT, starts=[0, 44.5]).chapters
    assert [chapter.start for chapter in chapters] == [0, 44.5]
    assert any(word in chapters[0].title.lower() for word in ("bread", "sourdough"))


def test_run_keeps_source_unchanged_with_embed_and_thumbnails(cli, chat_server, tmp_path):
    video = shutil.copy(DEMO, tmp_path / "Talk.MP4")
    (tmp_path / "speech.yaml").write_text("writer: {prompt: {inputs: speech}}")
    flags = ["--transcript", DEMO_TRANSCRIPT, "--config", tmp_path / "speech.yaml", *chat_server().flags]
    stdout = cli("run", video, *flags, "--embed", "--thumbnails", tmp_path / "thumbnails").stdout
    assert cli("export", tmp_path / "Talk.chapters.MP4").stdout == stdout
    assert sorted(path.name for path in (tmp_path / "thumbnails").iterdir()) == [
        "001.jpg",
        "002.jpg",
        "003.jpg",
    ]
    assert video.read_bytes() == DEMO.read_bytes()

    cli("run", video, *flags, "--embed", "--output", tmp_path / "copy.mp4")
    cli("run", video, *flags, "--embed", "--in-place")
    assert cli("export", tmp_path / "copy.mp4").stdout == cli("export", video).stdout == stdout


def test_run_rejects_embed_for_unsupported_container(cli, tmp_path):
    process = cli(
        "run", synthetic.write_media(tmp_path / "a.wav", synthetic.read_demo_speech(0, 5)), "--embed"
    )
    assert (process.returncode, process.stdout) == (1, "")
    assert "chapters go only into" in process.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--format", "docx"], "docx"),
        (["--model", "huge"], "no preset"),
        (["--chapters", "0"], "chapters"),
        (["--starts", "2:00,1:00"], "ascend"),
        (["--starts", "soon"], "--starts"),
        (["--llm-url", "http://127.0.0.1:9/v1"], "needs --llm"),
        (["--in-place"], "add --embed"),
        (["--output", DEMO], "add --embed"),
        (["--embed", "--output", DEMO], "--in-place"),
        ([DEMO, "--transcript", DEMO_TRANSCRIPT], "one input"),
    ],
)
def test_run_exits_with_status_2_on_usage_error(cli, arguments, cause):
    process = cli("run", DEMO, *arguments)
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (2, "", 1)
    assert cause in process.stderr


def test_run_reports_missing_gpu_for_preset(cli, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    process = cli("run", DEMO, "--model", "chapter-llama")
    assert (process.returncode, process.stderr.count("\n")) == (1, 1)
    assert "a CUDA GPU" in process.stderr


def test_chapter_raises_input_error_for_missing_file(tmp_path):
    with pytest.raises(chaptering.InputError, match=r"missing\.mp4: no such file"):
        chaptering.chapter(tmp_path / "missing.mp4")
