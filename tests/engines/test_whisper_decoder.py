import socket

import pytest
import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor

from chaptering.core.settings import RuntimeSettings
from chaptering.engines.asr.whisper_decoder import WhisperDecoder
from chaptering.engines.loading import load_from_hub, load_pretrained_model

MODEL_NAME = "openai/whisper-tiny"
FP32 = RuntimeSettings(device="cpu", precision="fp32")


@pytest.fixture(scope="module")
def model():
    return load_pretrained_model(WhisperForConditionalGeneration, MODEL_NAME, FP32)


@torch.inference_mode()
def test_decoder_logits_match_transformers_in_fp32(model):
    torch.manual_seed(0)
    encoder_states = torch.randn(2, 200, model.config.d_model)
    token_ids = torch.randint(50_000, (2, 10))
    expected = model(encoder_outputs=(encoder_states,), decoder_input_ids=token_ids).logits
    decoder = WhisperDecoder(model, encoder_states, capacity=10)
    for start, stop in [(0, 4), (4, 7), (7, 8), (8, 9), (9, 10)]:
        actual = decoder.decode_step(token_ids[:, start:stop])
        torch.testing.assert_close(actual, expected[:, stop - 1], atol=1e-3, rtol=1e-4)


def test_cached_model_loads_without_network(model, monkeypatch):
    monkeypatch.setattr(socket.socket, "send", lambda *_: pytest.fail("a request was sent"))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a connection was opened"))
    assert load_pretrained_model(WhisperForConditionalGeneration, MODEL_NAME, FP32).name_or_path == MODEL_NAME
    assert load_from_hub(WhisperProcessor.from_pretrained, MODEL_NAME).tokenizer.encode("Hello.")
