"""Real WhisperX, in the environment that `make whisperx-environment` builds."""

import json
import os
import subprocess
import sys
from difflib import SequenceMatcher

import pytest
import yaml

from benchmarks import baselines
from tests.conftest import ROOT
from tests.media import synthetic

pytestmark = pytest.mark.acceptance

EXPECTED_SENTENCES = synthetic.read_demo_sentences()[:3]


@pytest.fixture
def run_command(tmp_path, chat_server):
    convert = "from benchmarks.baselines import converted_whisper; print(converted_whisper())"
    model = subprocess.check_output(
        [baselines.WHISPERX_PYTHON, "-c", convert], cwd=ROOT, text=True
    ).splitlines()[-1]
    speech = {
        "engine": "whisperx",
        "model": model,
        "aligner": baselines.ALIGNER,
        "python": baselines.WHISPERX_PYTHON,
    }
    (tmp_path / "whisperx.yaml").write_text(yaml.dump({"speech": speech, "writer": chat_server().writer()}))
    (tmp_path / "in").mkdir()
    synthetic.write_media(
        tmp_path / "in/bread.wav", synthetic.read_demo_speech(0, EXPECTED_SENTENCES[-1]["end"] + 0.2)
    )

    def run(python, *arguments):
        environment = os.environ | {"NLTK_DATA": baselines.create_untrained_punkt()}
        command = [python, "-m", "chaptering", *arguments, "--config", "whisperx.yaml"]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    return run


def assert_aligned(transcript):
    assert [s["start"] for s in transcript] == pytest.approx([s["start"] for s in EXPECTED_SENTENCES], abs=1)
    assert "yeast" in transcript[1]["text"]


def test_whisperx_aligns_transcript_in_process(run_command):
    assert_aligned(
        json.loads(run_command(baselines.WHISPERX_PYTHON, "transcribe", "in/bread.wav"))["transcript"]
    )


def test_whisperx_aligns_transcript_in_ray_actor_environment(run_command, tmp_path):
    run_command(sys.executable, "batch", "in", "out")
    result = json.loads((tmp_path / "out/chapters/bread.wav.json").read_text())
    assert result["made_by"]["speech"].endswith("ct2")
    assert (result["language"], result["fallbacks"]) == ("en", [])


def test_whisperx_transcript_matches_public_api(run_command, tmp_path):
    program = (
        "import sys, whisperx; from benchmarks.baselines import converted_whisper;"
        "model = whisperx.load_model(converted_whisper(), 'cpu', compute_type='int8');"
        "from faster_whisper import decode_audio;"
        "print(*(segment['text'] for segment in model.transcribe(decode_audio(sys.argv[1]))['segments']))"
    )
    command = [baselines.WHISPERX_PYTHON, "-c", program, tmp_path / "in/bread.wav"]
    expected = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()[-1]
    transcript = json.loads(run_command(baselines.WHISPERX_PYTHON, "transcribe", "in/bread.wav"))[
        "transcript"
    ]
    actual = " ".join(segment["text"] for segment in transcript)
    assert SequenceMatcher(None, expected, actual, autojunk=False).ratio() > 0.95  # The VAD models differ.
