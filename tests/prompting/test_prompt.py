import json
import re

import pytest

from chaptering.core.options import Options
from chaptering.core.recording import Caption, ChapterMarker, Recording, Segment
from chaptering.core.settings import PromptSettings
from chaptering.prompting.prompt import (
    Window,
    build_completion_pattern,
    build_lines,
    build_prompt,
    build_target,
)
from tests.conftest import ROOT

CASES = json.loads((ROOT / "tests/reference/prompt_cases.json").read_text())
DURATION = CASES["inputs"]["chapters"]["duration"]
MARKERS = [
    ChapterMarker(float(start), title) for start, title in CASES["inputs"]["chapters"]["chapters"].items()
]


def build_case_prompt(prompt_settings, options=None, start=0):
    speech = CASES["inputs"]["asr"]
    frames = {tuple(map(int, key.split("/"))): text for key, text in CASES["inputs"]["captions"].items()}
    recording = Recording(
        "bread",
        "bread",
        duration=DURATION,
        transcript=list(map(Segment, speech["start"], speech["end"], speech["text"])),
        captions=[Caption(DURATION * frame / total, text) for (frame, total), text in frames.items()],
    )
    lines = [line for line in build_lines(recording, prompt_settings) if line.time >= start]
    return build_prompt(Window(start, DURATION, lines), prompt_settings, options)


@pytest.mark.parametrize(
    ("inputs", "case"), [("speech", "asr"), ("captions", "captions"), ("both", "captions_asr")]
)
def test_build_prompt_matches_paper(inputs, case):
    assert build_case_prompt(PromptSettings(inputs=inputs)) == CASES["user_message"][case]


def test_build_target_matches_paper():
    assert build_target(MARKERS, PromptSettings()) == CASES["target"]


def test_build_prompt_uses_times_relative_to_window():
    text = build_case_prompt(PromptSettings(), start=60)
    assert "duration 00:01:05" in text
    assert text.endswith("ASR 00:00:01: First, mix the flour.\nCaption 00:00:01: A bowl of flour.")


def test_build_prompt_omits_prefixes_when_disabled():
    assert build_case_prompt(PromptSettings(prefixes=False)) == re.sub(
        "(?m)^(ASR|Caption) ", "", build_case_prompt(PromptSettings())
    )


def test_build_prompt_adds_end_times_to_speech_only():
    assert build_case_prompt(PromptSettings(end_times=True)).endswith(
        "ASR 00:01:01 - 00:01:04: First, mix the flour.\nCaption 00:01:01: A bowl of flour."
    )


def test_build_target_omits_titles_when_disabled():
    prompt_settings = PromptSettings(titles=False)
    assert "format 'hh:mm:ss'." in build_case_prompt(prompt_settings)
    assert build_target(MARKERS, prompt_settings) == "00:00:00\n00:01:01"
    assert re.fullmatch(
        build_completion_pattern(prompt_settings, Options()), build_target(MARKERS, prompt_settings)
    )
    assert not re.fullmatch(build_completion_pattern(prompt_settings, Options()), CASES["target"])


@pytest.mark.parametrize(
    ("options", "instruction"),
    [
        ({"chapters": 4}, "exactly 4 chapters"),
        ({"min_length": 45}, "at least 45 seconds"),
        ({"starts": (0, 61)}, "times: 00:00:00, 00:01:01"),
        ({"titles": ("Hello", "Flour")}, "\n- Hello\n- Flour\n"),
        ({"summaries": True}, "'Summary:'"),
        ({"title_language": "Dutch"}, "language: Dutch"),
        ({"style": "Ask questions."}, "Ask questions."),
        ({"glossary": ("Poolish", "Levain")}, "Poolish, Levain"),
    ],
)
def test_build_prompt_adds_instruction_for_each_option(options, instruction):
    assert (
        instruction
        in build_case_prompt(PromptSettings(), Options(**options)).partition("Here is the transcript")[0]
    )
