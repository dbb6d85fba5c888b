"""The locks that the WhisperX engine holds at each step, with a mock in place of WhisperX."""

import runpy
import sys
from dataclasses import make_dataclass
from unittest.mock import MagicMock

import numpy as np
import torch

from chaptering.core.recording import Segment
from chaptering.core.settings import RuntimeSettings, SpeechSettings
from chaptering.engines import model_files
from chaptering.engines.asr.base import TranscriptionRequest
from chaptering.engines.asr.vad import FRAME_SECONDS, SAMPLES_PER_FRAME, SpeechChunk
from chaptering.engines.registry import CONSTRUCTION_LOCK, INFERENCE_LOCKS
from tests.engines.test_loading import is_locked


def test_whisperx_loads_aligner_once_outside_inference_lock(monkeypatch):
    library, lock_states = MagicMock(), []

    def create_step(name, result):
        def run_step(*_):
            with INFERENCE_LOCKS["cpu"]:  # Waits for the batcher's thread to release it.
                pass
            lock_states.append((name, is_locked(CONSTRUCTION_LOCK), is_locked(INFERENCE_LOCKS["cpu"])))
            return result

        return run_step

    for name in ("whisperx", "whisperx.log_utils", "whisperx.vads", "faster_whisper.tokenizer", "torchaudio"):
        monkeypatch.setitem(sys.modules, name, library)
    library.asr.load_model.return_value.options = make_dataclass("Options", ["hotwords"])(None)
    monkeypatch.setattr(model_files, "resolve_model_directory", create_step("download", "directory"))
    library.pipelines.__all__ = []
    library.alignment.load_align_model = create_step("construct", ("model", "metadata"))
    library.alignment.align = create_step("align", {"segments": [{"start": 0, "end": 0.8, "text": "Hello."}]})
    library.audio.log_mel_spectrogram.return_value = torch.zeros(1)
    model = library.asr.load_model.return_value.model
    model.model.is_multilingual = False
    model.generate_segment_batched = lambda features, *_: {"text": ["Hello."] * len(features)}

    load_engine = runpy.run_module("chaptering.engines.asr.whisperx")["load_engine"]
    engine = load_engine(SpeechSettings(engine="whisperx", aligner="aligner"), RuntimeSettings(device="cpu"))
    chunk = SpeechChunk(np.zeros((50, SAMPLES_PER_FRAME)), np.arange(50) * FRAME_SECONDS, np.ones(50))
    for _ in range(2):
        [result] = engine.map([TranscriptionRequest(chunk)])
        assert result.words == [Segment(0, 0.8, "Hello.")]
    assert lock_states == [
        ("download", False, False),
        ("construct", True, False),
        *[("align", False, True)] * 2,
    ]
