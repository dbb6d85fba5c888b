"""Tests the highlight stage and command. All but the last test use a fake captioner that maps colors to
text.
"""

import json
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from chaptering import Options, Pipeline, SetupError, load_settings
from chaptering.core.recording import ChapterMarker, build_chapters
from chaptering.execution.pipeline import create_recording
from chaptering.media.probe import probe_media
from chaptering.models.highlights import inference
from chaptering.models.highlights.config import Design
from chaptering.models.highlights.summarizer import Summarizer
from chaptering.stages.highlight import HighlightStage
from chaptering.stages.transcribe import TranscribeStage
from tests.media import synthetic

CAPTIONS_BY_COLOR = {
    (0, 0, 0): "a black screen with a white logo",
    (200, 0, 0): "there is a man doing a trick on a motorcycle",
    (0, 200, 0): "arafed woman sitting at a desk talking to the camera",
}
COLORS = list(CAPTIONS_BY_COLOR)
SENTENCES = [
    {"start": start, "end": start + 4, "text": f"It is {start} seconds in."} for start in range(3, 55, 5)
]


@pytest.fixture
def generated_captions(monkeypatch):
    """Install the fake captioner, and return the list of captions that it generates."""
    captions = []

    def caption_image(image):
        captions.append(
            CAPTIONS_BY_COLOR[
                min(CAPTIONS_BY_COLOR, key=lambda color: np.abs(np.mean(image, (0, 1)) - color).sum())
            ]
        )
        return captions[-1]

    engine = SimpleNamespace(map=lambda images: map(caption_image, images))
    monkeypatch.setattr(inference, "load_captioner", lambda *settings: engine)
    return captions


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """A one-minute video: a logo, a talk, a stunt from 30 s to 45 s, and the talk again."""
    directory = tmp_path_factory.mktemp("video")
    (directory / "transcript.json").write_text(json.dumps({"duration": 60, "transcript": SENTENCES}))
    frames = [(time, Image.new("RGB", (64, 48), COLORS[[0, 2, 1, 2][time // 15]])) for time in range(60)]
    return synthetic.write_media(directory / "stunt.mp4", synthetic.generate_music(60), frames, frame_rate=1)


def get_transcript_path(video):
    return video.with_name("transcript.json")


def test_highlights_command_writes_reel_plot_and_json(cli, video, generated_captions, tmp_path):
    reel, plot_path = tmp_path / "reel.mp4", tmp_path / "levels.svg"
    process = cli(
        "highlights",
        video,
        "--transcript",
        get_transcript_path(video),
        "-o",
        reel,
        "--picture",
        plot_path,
        "-f",
        "json",
    )
    assert (process.returncode, process.stderr) == (0, "")
    highlights = json.loads(process.stdout)
    assert highlights["schema_version"] == 1 and sorted(generated_captions) == sorted(
        CAPTIONS_BY_COLOR.values()
    )
    assert [shot["start"] for shot in highlights["shots"]] == [0, 15, 30, 45]
    [segment] = highlights["segments"]
    assert 30 < segment["start"] < segment["end"] < 45
    assert any(segment["start"] < span["start"] < span["end"] < segment["end"] for span in SENTENCES)
    info = probe_media(str(reel))
    assert info.has_audio and info.duration == pytest.approx(segment["end"] - segment["start"], abs=0.15)
    assert info.duration <= 0.15 * 60
    for level in ("events", "shots", "frames"):
        assert [span["start"] for span in highlights[level]] + [60] == [0] + [
            span["end"] for span in highlights[level]
        ]
        assert len(ElementTree.parse(plot_path).find(f".//*[@class='{level}']")) == len(highlights[level])


def test_highlights_command_truncates_and_warns_when_no_sentence_fits(
    cli, video, generated_captions, tmp_path
):
    process = cli(
        "highlights",
        video,
        "--transcript",
        get_transcript_path(video),
        "--length",
        1.5,
        "-o",
        tmp_path / "h.json",
    )
    [segment] = json.loads((tmp_path / "h.json").read_text())["segments"]
    assert segment["end"] - segment["start"] == 1.5 and "cut short" in process.stderr and not process.stdout


def test_pipeline_writes_chapters_only_for_spread_reel(video, generated_captions, monkeypatch):
    def write_chapters(stage, recording, on_progress):
        recording.chapters = build_chapters([ChapterMarker(start, "Part") for start in (0, 20, 45)], 60)

    monkeypatch.setattr("chaptering.stages.write.WriteStage.process", write_chapters)
    all_options = [
        Options.parse({"highlights": {"length": 16, "spread": spread}}) for spread in (False, True)
    ]
    plain, spread = Pipeline(reels_only=True).run(
        create_recording(video, options, get_transcript_path(video)) for options in all_options
    )
    assert list(plain.seconds) == ["load", "transcribe", "highlight"] and plain.chapters is None
    for chapter in spread.chapters:
        assert any(
            span.start < chapter.end - 3 and span.end > chapter.start + 3
            for span in spread.highlights.segments
        )
    assert not HighlightStage(load_settings()).should_run(create_recording(video, Options()))


def test_highlight_stage_respects_caption_limit(tmp_path, generated_captions):
    frames = [(time, synthetic.create_gray_image(time * 37 % 256)) for time in range(0, 240, 2)]
    video = synthetic.write_media(tmp_path / "busy.mp4", None, frames, frame_rate=1)
    assert len(Pipeline(reels_only=True).highlight(video).captions) == len(generated_captions) == 10


def test_highlight_stage_rejects_weights_with_other_feature_size(video, tmp_path):
    (weights := tmp_path / "googlenet.safetensors").write_bytes(Summarizer(1024, Design()).to_bytes())
    settings = load_settings().with_overrides(highlighter={"weights": str(weights)})
    with pytest.raises(SetupError, match="not trained on captions"):
        Pipeline(settings, reels_only=True).highlight(video, get_transcript_path(video))


def test_highlights_command_rejects_audio_before_transcription(cli, video, tmp_path, monkeypatch):
    monkeypatch.setattr(TranscribeStage, "process", lambda *arguments: 1 / 0)
    for source in (
        synthetic.write_media(tmp_path / "talk.wav", synthetic.generate_music(1)),
        get_transcript_path(video),
    ):
        process = cli("highlights", source, "-o", tmp_path / "reel.mp4")
        assert process.returncode == 1 and not (tmp_path / "reel.mp4").exists()
        assert (
            process.stderr == f"error: {source}: has no video, and highlights are selected from its frames\n"
        )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["-o", "reel.gif"], "end a reel's name in"),
        (["-o", "stunt.mp4"], "would replace the input"),
        (["-o", "transcript.json", "--transcript", "transcript.json"], "would replace the input"),
        (["--picture", "levels.png"], "in .svg"),
        (["--format", "xml"], "choose from text, json"),
        (["--length", "0"], "length"),
        (["--length", "nan"], "length"),
    ],
)
def test_highlights_command_rejects_invalid_options(cli, video, monkeypatch, options, cause):
    monkeypatch.chdir(video.parent)
    process = cli("highlights", video, *options)
    assert process.returncode == 2 and cause in process.stderr


@pytest.mark.system
def test_highlight_stage_captions_slide_with_real_model(tmp_path):
    from chaptering.media.frames import read_frames

    [(_, slide)] = read_frames(str(synthetic.DEMO), [5], 320)
    video = synthetic.write_media(
        tmp_path / "slide.mp4", None, [(time, slide) for time in range(20)], frame_rate=1
    )
    highlights = Pipeline(reels_only=True).highlight(video, length=5)
    [caption], [segment] = highlights.captions, highlights.segments
    assert any(map(str.isalpha, caption.text)) and segment.end - segment.start == 5
