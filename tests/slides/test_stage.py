"""The slides stage through the pipeline and the command."""

import json

import pytest

from chaptering import Options, Pipeline, Recording, Result, load_settings
from chaptering.core.errors import InputError, UsageError
from chaptering.core.recording import ChapterMarker, Segment, Slide
from chaptering.execution.preflight import check_options
from chaptering.models.slides.deck import read_deck
from chaptering.stages import build_stages
from chaptering.stages.dependencies import lacks_captions
from chaptering.stages.writers.light import LightWriter
from tests.slides.videos import draw_slide, write_deck, write_video

PAGES = [("Binary trees", "Each node has two children"), ("Hash tables", "Keys map to their buckets")]
LLM = {"engine": "openai", "model": "name", "url": "http://127.0.0.1:9"}
SPEECH = [Segment(start, start + 5, "This sentence is long enough to count.") for start in range(0, 240, 5)]


@pytest.fixture(scope="module")
def silent_video(tmp_path_factory):
    path = tmp_path_factory.mktemp("slides") / "talk.mp4"
    return write_video(path, [(40, draw_slide(*lines)) for lines in PAGES])


def test_silent_video_is_chaptered_from_slides_without_captioner(cli, silent_video):
    document = json.loads(cli("run", silent_video, "--format", "json").stdout)
    chapters = [(chapter["start"], chapter["title"]) for chapter in document["chapters"]]
    assert chapters == [(0, "Binary trees"), (40, "Hash tables")]
    assert "slides" in document["made_by"] and "captioner" not in document["made_by"]
    assert Result.from_dict(document).slides == [Slide(0, 40, *PAGES[0]), Slide(40, 80, *PAGES[1])]


def test_deck_replaces_recognized_text(cli, silent_video, tmp_path):
    pages = [("Unused page", "Nothing in common"), ("Hash Tables!", PAGES[1][1]), PAGES[0]]
    deck = write_deck(tmp_path / "deck.pdf", pages, has_shadow=True)
    assert cli("run", silent_video, "--slides", deck).stdout == "0:00 Binary trees\n0:40 Hash Tables!\n"


def test_deck_of_another_talk_is_rejected(silent_video, tmp_path):
    deck = write_deck(tmp_path / "deck.pdf", [("Volcanoes", "Magma rises")])
    with pytest.raises(InputError, match="shows no page"):
        Pipeline().chapter(silent_video, slides=deck)


@pytest.mark.parametrize("content", [b"", b"PK\3\4 a presentation", b"%PDF-1.4\n1 0 obj"])
def test_unreadable_deck_is_rejected_before_video_is_opened(cli, tmp_path, content):
    (tmp_path / "deck.pdf").write_bytes(content)
    process = cli("run", tmp_path / "missing.mp4", "--slides", tmp_path / "deck.pdf")
    assert process.returncode and "deck.pdf: not a readable PDF" in process.stderr


def test_deck_without_text_is_rejected(tmp_path):
    draw_slide("Scanned").save(tmp_path / "deck.pdf")
    with pytest.raises(InputError, match="contains no text"):
        read_deck(str(tmp_path / "deck.pdf"))


def test_generic_missing_and_repeated_headings_are_completed_from_speech(monkeypatch):
    def generate_markers(self, recording, on_progress):
        return [ChapterMarker(start, f"Contour positive {start:.0f}") for start in recording.options.starts]

    monkeypatch.setattr(LightWriter, "generate_markers", generate_markers)
    headings = {0: "Logic", 60: "Example", 120: "", 180: "Logic"}
    slides = [
        Slide(start, start + 60, heading, "Use the contrapositive here")
        for start, heading in headings.items()
    ]
    options = Options(starts=tuple(headings))
    [recording] = Pipeline().run(
        [Recording("id", "id", options, duration=240, transcript=SPEECH, slides=slides)]
    )
    assert [chapter.title for chapter in recording.chapters] == [
        "Logic",
        "Example: Contrapositive 60",
        "Contrapositive 120",
        "Logic: Contrapositive 180",
    ]


@pytest.mark.parametrize(
    ("preset", "overrides", "reads_slides", "captions_frames"),
    [
        ("light", {}, True, False),
        ("light", {"slides": False}, False, False),
        ("light", {"writer": LLM}, True, False),
        ("light", {"writer": LLM, "frames": {"strategy": "midpoints"}}, True, True),
        ("small", {}, True, True),
        ("chapter-llama", {}, False, True),
    ],
)
def test_stages_required_for_narrated_video(preset, overrides, reads_slides, captions_frames):
    settings = load_settings(preset).with_overrides(**overrides)
    recording = Recording("id", "id", duration=240, has_video=True, transcript=SPEECH)
    assert (
        any(stage.name == "slides" and stage.should_run(recording) for stage in build_stages(settings))
        == reads_slides
    )
    assert lacks_captions(settings, recording) == captions_frames


def test_setting_that_light_writer_ignores_is_rejected():
    settings = load_settings().with_overrides(frames={"strategy": "shots"})
    with pytest.raises(UsageError, match=r"frames\.strategy"):
        check_options(Options(), settings)
    check_options(Options(), settings.with_overrides(writer=LLM))
    check_options(Options(), load_settings("small").with_overrides(writer={"engine": "light"}))
