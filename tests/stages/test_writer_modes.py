"""The paper's modes and the options of a writer, as they appear in the prompt and in the result."""

import gzip
import json

import pytest

from chaptering import Options, Pipeline, Recording, load_settings
from chaptering.core.recording import Caption
from chaptering.formats.transcripts import read_transcript
from tests.assertions import assert_valid_chapters
from tests.chat_server import is_title_prompt, respond_with_thirds
from tests.media.synthetic import DEMO, DEMO_TRANSCRIPT

SPEECH = "00:00:00: Sourdough bread"
CAPTION = "00:00:01: A slide"


def write_chapters(server, repair=True, **prompt):
    transcript = read_transcript(str(DEMO_TRANSCRIPT))
    recording = Recording(
        "demo",
        "demo",
        duration=transcript.duration,
        transcript=transcript.segments,
        captions=[Caption(1, "A slide")],
    )
    settings = load_settings().with_overrides(
        writer=server.writer(prompt=prompt, template="paper"), repair=repair
    )
    [recording] = Pipeline(settings).run([recording])
    return recording


@pytest.mark.parametrize(
    ("prompt", "present", "absent"),
    [
        ({}, [f"\nASR {SPEECH}", f"\nCaption {CAPTION}"], []),
        ({"inputs": "speech"}, [f"\n{SPEECH}"], [CAPTION]),
        ({"inputs": "captions"}, [f"\n{CAPTION}"], [SPEECH]),
        ({"prefixes": False}, [f"\n{SPEECH}", f"\n{CAPTION}"], ["\nASR"]),
        ({"end_times": True}, ["\nASR 00:00:00 - 00:00:05: Sourdough"], []),
    ],
)
def test_paper_prompt_contains_selected_inputs(chat_server, prompt, present, absent):
    server = chat_server()
    write_chapters(server, **prompt)
    assert [text for text in present + absent if text in server.prompts[0]] == present


def test_untitled_mode_numbers_chapters(chat_server):
    server = chat_server(lambda prompt: "00:00:00\n00:02:00")
    chapters = write_chapters(server, titles=False).chapters
    assert [(chapter.start, chapter.title) for chapter in chapters] == [(0, "Chapter 1"), (120, "Chapter 2")]
    assert "in the format 'hh:mm:ss'." in server.prompts[0]


def test_completion_is_unchanged_without_repair(chat_server):
    chapters = write_chapters(chat_server(lambda prompt: "0:30 - Same\n0:31 - Same"), repair=False).chapters
    assert [(chapter.start, chapter.title) for chapter in chapters] == [(30, "Same"), (31, "Same")]


def test_requested_start_that_model_omits_is_titled_separately(chat_server, cli):
    def script(prompt):
        return "0:00 - Black holes" if is_title_prompt(prompt) else "0:00 - Bread\n1:40 - Tires"

    process = cli("run", DEMO_TRANSCRIPT, "--starts", "0:00,0:44, 1:40", *chat_server(script).flags)
    assert process.stdout == "0:00 Bread\n0:44 Black holes\n1:40 Tires\n"


def test_requested_titles_get_starts_and_keep_their_spelling(chat_server, cli, tmp_path):
    (tmp_path / "titles.txt").write_bytes("Bread\r\n\r\nBlack Holes\r\nCafé\r\nBees\r\n".encode("utf-8-sig"))
    server = chat_server(lambda prompt: "0:00 - bread\n0:44 - Black holes.\n2:04 - Bees")
    process = cli("run", DEMO_TRANSCRIPT, "--titles", tmp_path / "titles.txt", *server.flags)
    assert process.stdout == "0:00 Bread\n0:44 Black Holes\n1:24 Café\n2:04 Bees\n"
    assert "no start was found for 'Café'" in process.stderr


def test_wording_options_reach_the_prompt(chat_server, cli):
    server = chat_server(
        lambda prompt: "0:00 - Brot\nSummary: Ein Satz.\n2:00 - Bienen\nSummary: Noch einer."
    )
    wording_flags = ["--title-language", "German", "--style", "One word each", "--glossary", "Via Appia"]
    process = cli("run", DEMO_TRANSCRIPT, "--summaries", "--format", "json", *wording_flags, *server.flags)
    assert [chapter["summary"] for chapter in json.loads(process.stdout)["chapters"]] == [
        "Ein Satz.",
        "Noch einer.",
    ]
    assert all(text in server.prompts[0] for text in wording_flags[1::2])


@pytest.mark.parametrize(
    "flags", [["--summaries"], ["--style", "x"], ["--title-language", "de"], ["--glossary", "x"]]
)
def test_light_writer_rejects_unsupported_options(cli, flags):
    process = cli("run", DEMO_TRANSCRIPT, *flags)
    assert (process.returncode, process.stdout) == (2, "")
    assert f"does not support {flags[0][2:]}" in process.stderr


TOPIC_CHANGES = [44, 100, 125, 181, 216]


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ({"strategy": "starts"}, [1, 60, 200]),
        ({"strategy": "around-starts"}, [1, 59, 61, 199, 201]),
        ({"strategy": "midpoints"}, [30, 130, 229]),
        ({"strategy": "shots"}, [1, 24, 44, 70, 100, 125, 147, 164, 181, 216, 239]),
        ({"strategy": "shot-midpoints"}, [12, 34, 57, 85, 112, 136, 155, 172, 199, 228, 248]),
        ({"strategy": "every", "seconds": 100}, [1, 100, 200]),
        ({"strategy": "evenly", "count": 2}, [64, 193]),
        ({"strategy": "every", "seconds": 1, "limit": 3}, [1, 129, 257]),
    ],
)
def test_frame_strategy_selects_expected_times(chat_server, frames, expected):
    writer = chat_server(lambda prompt: "0:00 - A\n1:00 - B\n3:20 - C").writer(template="paper")
    settings = load_settings().with_overrides(slides=False, frames=frames, selector=writer, writer=writer)
    demo = Recording("demo", str(DEMO), Options(), str(DEMO_TRANSCRIPT))
    [recording] = Pipeline(settings, until="select").run([demo])
    assert recording.frame_times == pytest.approx(expected, abs=1.1)


def test_light_selector_sends_no_llm_request(chat_server):
    server = chat_server()
    demo = Recording("demo", str(DEMO), Options(), str(DEMO_TRANSCRIPT))
    settings = load_settings().with_overrides(writer=server.writer(template="paper"))
    [recording] = Pipeline(settings, until="select").run([demo])
    assert sum(any(abs(time - cut) < 10 for time in recording.frame_times) for cut in TOPIC_CHANGES) >= 3
    assert server.requests == []


def test_frames_are_sampled_every_ten_seconds_without_speech(chat_server):
    settings = load_settings().with_overrides(writer=chat_server().writer(), slides=False)
    [recording] = Pipeline(settings, until="select").run([Recording("demo", str(DEMO), transcript=[])])
    assert recording.frame_times == [1, *range(10, 251, 10)]


def test_three_hours_are_covered_despite_one_empty_window(shared_data_directory, chat_server, tmp_path):
    with gzip.open(shared_data_directory / "chapters/train/lex_fridman.jsonl.gz") as lines:
        record = next(record for record in map(json.loads, lines) if record["duration"] > 3 * 3600)
    (tmp_path / "long.json").write_text(json.dumps(record))
    first_sentence = read_transcript(str(tmp_path / "long.json")).segments[0].text
    server = chat_server(lambda prompt: "" if first_sentence in prompt else respond_with_thirds(prompt))
    result = Pipeline(load_settings().with_overrides(writer=server.writer())).chapter(tmp_path / "long.json")

    assert_valid_chapters(result.chapters, record["duration"])
    assert len(result.fallbacks) == 1
    assert max(chapter.end - chapter.start for chapter in result.chapters) < 1800
    prompt_text = "".join(server.prompts)
    assert all(
        sentence.text in prompt_text for sentence in read_transcript(str(tmp_path / "long.json")).segments
    )


def test_last_three_chapter_lists_of_examples_reach_the_prompt(chat_server, cli, tmp_path):
    chapter_lists = [[{"start": 0, "title": "Hello"}, {"start": 60, "title": f"Guest {n}"}] for n in range(4)]
    records = [{"id": n, "duration": 600, "chapters": chapters} for n, chapters in enumerate(chapter_lists)]
    (tmp_path / "show.jsonl").write_text("\n".join(map(json.dumps, records)))
    server = chat_server()
    assert cli("run", DEMO_TRANSCRIPT, "--examples", tmp_path / "show.jsonl", *server.flags).returncode == 0
    assert [f"Guest {n}" in server.prompts[0] for n in range(4)] == [False, True, True, True]
    assert (
        "does not support examples"
        in cli("run", DEMO_TRANSCRIPT, "--examples", tmp_path / "show.jsonl").stderr
    )
