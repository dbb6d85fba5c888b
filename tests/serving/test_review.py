"""The routes for a finished job: edits, exports and highlights."""

import io

import pytest
from PIL import Image

from chaptering.core.recording import Highlights, Segment, Span
from chaptering.datasets.chapter_dataset import read_dataset
from chaptering.formats.chapters import FORMATS, parse_results, read_chapters
from chaptering.media.probe import probe_media
from chaptering.stages.highlight import HighlightStage
from chaptering.stages.transcribe import TranscribeStage
from tests.media import synthetic
from tests.serving.harness import TRANSCRIPT, assert_error_response

EDIT = [
    {"start": 0, "title": "Brot & <Salz>"},
    {"start": 44, "title": "黒い穴"},
    {"start": 100, "title": "Rest"},
]


def get_markers(chapters):
    return [{"start": round(chapter.start), "title": chapter.title} for chapter in chapters]


@pytest.fixture
def edited_job_path(client, video_job_path):
    assert client.put(video_job_path + "/chapters", json={"chapters": EDIT}).json()["edited"]
    return video_job_path


def test_export_includes_edits_in_every_format(client, edited_job_path):
    for name, format in FORMATS.items():
        response = client.get(edited_job_path + "/chapters", params={"format": name})
        [result] = parse_results(response.content.decode(), name, media=probe_media(str(synthetic.DEMO)))
        assert get_markers(result.chapters) == EDIT, name
        assert response.headers["Content-Disposition"].endswith(
            (f"demo.chapters{format.suffix}", f"demo.{name}.chapters{format.suffix}")
        )
    assert "< or >" in client.get(edited_job_path + "/chapters?format=youtube").headers["Chaptering-Warnings"]


def test_embedded_copy_contains_latest_edits(client, store, edited_job_path, tmp_path):
    for chapters in (EDIT, EDIT[:2]):
        client.put(edited_job_path + "/chapters", json={"chapters": chapters})
        (copy_path := tmp_path / "copy.mp4").write_bytes(client.get(edited_job_path + "/embedded").content)
        assert get_markers(read_chapters(str(copy_path)).chapters) == chapters
    assert len(list(store.glob(f"files/{edited_job_path[-40:]}/embedded-*"))) == 1


def test_dataset_export_includes_edits(client, edited_job_path, tmp_path):
    (path := tmp_path / "edited.jsonl").write_bytes(client.get(edited_job_path + "/dataset").content)
    [example] = read_dataset(str(path))
    assert get_markers(example.chapters) == EDIT
    assert [cue.model_dump() for cue in example.transcript] == TRANSCRIPT["transcript"]
    assert edited_job_path[-40:] not in path.read_text()


@pytest.mark.parametrize(
    ("chapters", "cause"),
    [
        (EDIT[1:], "must start at 0"),
        ([EDIT[0], EDIT[2], EDIT[1]], "must ascend"),
        ([EDIT[0], {"start": 300, "title": "Late"}], "before the end at 257.4 s"),
        ([{"start": 0, "title": " \n"}], "needs a title"),
        ([], "at least 1"),
    ],
)
def test_invalid_edit_leaves_job_unchanged(client, chapters, cause):
    initial_job = client.wait_for_success(job_path := client.submit())
    assert_error_response(client.put(job_path + "/chapters", json={"chapters": chapters}), 422, cause)
    assert client.get(job_path).json() == initial_job


def test_edit_is_rejected_above_body_limit(client, video_job_path):
    assert_error_response(
        client.put(video_job_path + "/chapters", json={"chapters": EDIT * 10_000}), 413, "the limit of 1 MB"
    )


def test_edit_is_rejected_for_stale_revision(client):
    revision = client.wait_for_success(job_path := client.submit())["revision"]
    for _ in range(2):
        assert (
            client.put(job_path + "/chapters", json={"chapters": EDIT, "revision": revision}).status_code
            == 200
        )
    assert_error_response(
        client.put(job_path + "/chapters", json={"chapters": EDIT[:1], "revision": revision}),
        409,
        "elsewhere",
    )


def test_rerun_reuses_transcript(client, monkeypatch):
    transcribed_ids = []

    def transcribe(stage, recording, on_progress):
        transcribed_ids.append(recording.id)
        recording.transcript = [Segment(**cue) for cue in TRANSCRIPT["transcript"]]

    monkeypatch.setattr(TranscribeStage, "process", transcribe)
    job_path = client.submit(synthetic.DEMO)
    assert len(client.chapters(job_path)) == 3
    client.post(job_path + "/rerun", json={"chapters": 7})
    assert (len(client.chapters(job_path)), transcribed_ids) == (7, ["demo.mp4"])
    assert client.get(job_path + "/transcript").json()["transcript"] == TRANSCRIPT["transcript"]
    assert_error_response(client.post(job_path + "/rerun", json={"chapters": 99}), 422, "do not fit")
    assert_error_response(client.post(job_path + "/rerun", json={"language": "de"}), 422, "needs a new job")


def test_thumbnail_is_downscaled_video_frame(client, video_job_path):
    response = client.get(video_job_path + "/thumbnail", params={"start": 44, "end": 100})
    assert Image.open(io.BytesIO(response.content)).size == (320, 180)
    assert_error_response(
        client.get(video_job_path + "/thumbnail", params={"start": 300, "end": 310}), 422, "within the video"
    )


def test_highlights_create_reel_and_keep_edits(client, edited_job_path, monkeypatch, tmp_path):
    def select_highlights(stage, recording, on_progress):
        recording.highlights = Highlights([Span(10, 11, 1), Span(50, 51, 1)], [], [], [], [], [])

    monkeypatch.setattr(HighlightStage, "process", select_highlights)
    assert_error_response(client.get(edited_job_path + "/reel"), 404, "no highlights")
    assert client.post(edited_job_path + "/highlights", json={"length": 2}).status_code == 202
    job = client.wait_for_success(edited_job_path)
    assert [span["start"] for span in job["highlights"]] == [10, 50]
    assert (job["edited"], job["result"]["chapters"][1]["title"]) == (True, EDIT[1]["title"])
    (reel := tmp_path / "reel.mp4").write_bytes(client.get(edited_job_path + "/reel").content)
    assert probe_media(str(reel)).duration == pytest.approx(2, abs=0.3)


def test_job_keeps_chapters_when_highlights_fail(client, monkeypatch):
    monkeypatch.setattr(HighlightStage, "process", lambda *_: 1 / 0)
    ended_job = client.wait_for_end(
        client.submit(synthetic.DEMO, synthetic.DEMO_TRANSCRIPT, highlights="true")
    )
    assert (ended_job["status"], len(ended_job["result"]["chapters"])) == ("failed", 3)


def test_edit_keeps_chapter_url_and_image(client):
    client.wait_for_success(job_path := client.submit())
    links = {"url": "https://example.com/?a=1&b=<2>", "image": "https://example.com/cover.png"}
    assert client.put(job_path + "/chapters", json={"chapters": [EDIT[0] | links, EDIT[1]]}).ok
    first, second = client.get(job_path + "/chapters").json()["chapters"]
    assert first == EDIT[0] | links | {"end": 44}
    assert not links.keys() & second.keys()


@pytest.mark.parametrize(("options", "has_speech"), [({}, True), ({"audio_track": 0}, False)])
def test_reel_uses_speech_track_unless_another_is_requested(
    client, monkeypatch, tmp_path, options, has_speech
):
    def select_highlights(stage, recording, on_progress):
        recording.highlights = Highlights([Span(1, 5, 1)], [], [], [], [], [])

    def transcribe(stage, recording, on_progress):
        recording.transcript = [Segment(**TRANSCRIPT["transcript"][0])]

    monkeypatch.setattr(HighlightStage, "process", select_highlights)
    monkeypatch.setattr(TranscribeStage, "process", transcribe)
    video_path = synthetic.write_media(
        tmp_path / "obs.mkv",
        synthetic.generate_silence(12),
        [(second, synthetic.create_gray_image(90)) for second in range(12)],
        extra_audio_tracks=[synthetic.read_demo_speech(0, 12)],
    )
    client.wait_for_success(job_path := client.submit(video_path, highlights="true", **options))
    (reel_path := tmp_path / "reel.mp4").write_bytes(client.get(job_path + "/reel").content)
    assert (abs(synthetic.decode_audio(reel_path)).max() > 0.01) == has_speech


def test_each_format_has_distinct_file_name_and_no_command_line_advice(client):
    client.wait_for_success(job_path := client.submit())
    headers = [client.get(job_path + "/chapters", params={"format": name}).headers for name in FORMATS]
    assert len({header["Content-Disposition"] for header in headers}) == len(FORMATS)
    assert not any("--" in header.get("Chaptering-Warnings", "") for header in headers)


def test_edit_and_rerun_keep_children(client):
    def get_children():
        return [
            [(child["start"], child["end"], child["title"]) for child in chapter.get("children", [])]
            for chapter in client.chapters(job_path)
        ]

    client.wait_for_success(job_path := client.submit())
    children = [{"start": start, "title": title} for start, title in [(44, "A"), (60, "B"), (80, "C")]]
    client.put(
        job_path + "/chapters", json={"chapters": [EDIT[0], EDIT[1] | {"children": children}, EDIT[2]]}
    )
    client.put(job_path + "/chapters", json={"chapters": [EDIT[0], EDIT[1] | {"start": 47}, EDIT[2]]})
    expected = [[], [(47, 60, "A"), (60, 80, "B"), (80, 100, "C")], []]
    assert get_children() == expected
    assert client.put(job_path + "/chapters", json={"chapters": client.chapters(job_path)}).ok
    assert client.post(job_path + "/rerun", json={"chapters": 3}).ok
    assert get_children() == expected


def test_light_models_suggest_titles_and_starts(client):
    client.wait_for_success(job_path := client.submit(starts=[0, 44, 100]))
    titles = client.get(job_path + "/suggestions/titles", params={"start": 44}).json()["titles"]
    assert len(titles) > 1 and any("hole" in title.lower() for title in titles)
    starts = client.get(job_path + "/suggestions/starts").json()["starts"]
    assert starts and set(starts) <= {cue["start"] for cue in TRANSCRIPT["transcript"]} - {0, 44, 100}
    assert_error_response(client.get(job_path + "/suggestions/titles?start=7"), 422, "no chapter starts")
