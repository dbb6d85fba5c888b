"""Each model on a CUDA GPU, against the same model on the CPU or under transformers' own code."""

from difflib import SequenceMatcher

import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model
from scipy.stats import spearmanr
from transformers import AutoConfig, AutoModelForCausalLM

from chaptering import Options, Pipeline, load_settings
from chaptering.core.settings import CaptionerSettings, HighlighterSettings, RuntimeSettings
from chaptering.engines.captioning.base import load_captioner
from chaptering.engines.kernels.generation import ATTENTION_IMPLEMENTATION, generate
from chaptering.engines.text_encoder import load_text_encoder
from chaptering.engines.title_generator import load_title_generator
from chaptering.execution.pipeline import create_recording
from chaptering.models import highlights, light
from chaptering.stages.caption import decode_frames
from chaptering.training.data_order import PromptCompletion
from chaptering.training.highlights.dataset import read_videos
from chaptering.training.highlights.trainer import train_summarizer
from chaptering.training.loop import train_adapter
from chaptering.training.settings import TrainingSettings
from tests.assertions import assert_valid_chapters
from tests.highlights.test_training import QUICK_RECIPE, write_dataset
from tests.media import synthetic
from tests.stages.test_transcribe import split_words
from tests.training.tiny_models import save_tiny_llama, save_tiny_t5

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

CPU, CUDA_FP32 = (RuntimeSettings(device=device, precision="fp32") for device in ("cpu", "cuda"))
CUDA_AUTO = RuntimeSettings(device="cuda")
TEXTS = [sentence["text"] for sentence in synthetic.read_demo_sentences()[:6]]
PROMPTS = [list(range(length, 2 * length)) for length in (30, 9, 51, 28, 17)]
MAX_NEW_TOKENS = [20, 1, 4, 12, 2]


def create_tiny_model(family, **overrides):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "vocab_size": 200}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    tokens = {"pad_token_id": 0, "bos_token_id": None, "eos_token_id": None}
    config = AutoConfig.for_model(family, initializer_range=0.2, **sizes, **heads, **tokens, **overrides)
    return AutoModelForCausalLM.from_config(config).cuda().eval()


def assert_matches_transformers(model):
    expected = [
        model.generate(torch.tensor([prompt]).cuda(), max_new_tokens=limit)[0, len(prompt) :].tolist()
        for prompt, limit in zip(PROMPTS, MAX_NEW_TOKENS, strict=True)
    ]
    model.set_attn_implementation(ATTENTION_IMPLEMENTATION)
    assert generate(model, PROMPTS, MAX_NEW_TOKENS, set()) == expected


@pytest.mark.parametrize("family", ["llama", "mistral", "qwen2", "qwen3", "gemma3_text", "phi3", "mixtral"])
def test_batched_generate_matches_transformers(family):
    assert_matches_transformers(create_tiny_model(family))


def test_generate_matches_transformers_with_sliding_window():
    assert_matches_transformers(create_tiny_model("mistral", sliding_window=16))


def test_generate_matches_transformers_with_dynamic_rope():
    assert_matches_transformers(
        create_tiny_model("llama", rope_scaling={"rope_type": "dynamic", "factor": 2.0})
    )


@pytest.mark.parametrize("dora", [False, True])
def test_generate_matches_transformers_with_adapter(dora):
    lora = LoraConfig(init_lora_weights=False, use_dora=dora)
    assert_matches_transformers(get_peft_model(create_tiny_model("llama"), lora).eval())


def test_generate_releases_gpu_memory():
    model, reserved_bytes = create_tiny_model("llama"), []
    model.set_attn_implementation(ATTENTION_IMPLEMENTATION)
    for _ in range(20):
        generate(model, PROMPTS, MAX_NEW_TOKENS, set())
        reserved_bytes.append(torch.cuda.memory_reserved())
    assert reserved_bytes[-1] <= reserved_bytes[2]


@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_whisper_transcribes_words_with_timestamps(precision):
    settings = load_settings().with_overrides(
        speech={"model": "openai/whisper-tiny"}, runtime={"device": "cuda", "precision": precision}
    )
    [recording] = Pipeline(settings, "transcribe").run([create_recording(synthetic.DEMO, Options())])
    expected, actual = (
        (sentence["text"] for sentence in synthetic.read_demo_sentences()),
        (s.text for s in recording.transcript),
    )
    assert (
        SequenceMatcher(None, split_words(" ".join(expected)), split_words(" ".join(actual)), False).ratio()
        > 0.9
    )
    errors = [
        min(abs(s.start - sentence["start"]) for s in recording.transcript)
        for sentence in synthetic.read_demo_sentences()
    ]
    assert np.mean(np.less(errors, 1)) > 0.9


def test_text_encoder_matches_cpu():
    expected, actual = (
        load_text_encoder(highlights.TEXT_ENCODER_MODEL, runtime).embed(TEXTS) for runtime in (CPU, CUDA_AUTO)
    )
    assert (expected * actual).sum(1).min() > 0.99


def test_title_generator_matches_cpu():
    expected, actual, default_output = (
        load_title_generator(
            light.TITLE_BASE_MODEL, light.WEIGHTS_DIRECTORY / "titles", runtime
        ).generate_candidates(TEXTS)
        for runtime in (CPU, CUDA_FP32, CUDA_AUTO)
    )
    assert [candidates[0].text for candidates in actual] == [candidates[0].text for candidates in expected]
    assert all(default_output)


@pytest.mark.parametrize("captioner", [CaptionerSettings(max_new_tokens=8), HighlighterSettings().captioner])
def test_captioner_matches_cpu(captioner):
    frames = list(decode_frames(str(synthetic.DEMO), [1, 150], 512))
    expected, actual, default_output = (
        list(load_captioner(captioner, runtime).map(frames)) for runtime in (CPU, CUDA_FP32, CUDA_AUTO)
    )
    assert actual == expected and all(default_output)


@pytest.mark.parametrize("preset", ["light", "small"])
def test_pipeline_chapters_video_on_gpu(preset):
    repair = preset == "light"  # The untuned LLM's response may count as mostly fallback.
    settings = load_settings(preset).with_overrides(runtime=CUDA_AUTO.model_dump(), repair=repair)
    result = Pipeline(settings).chapter(synthetic.DEMO)
    if repair:
        assert_valid_chapters(result.chapters, result.duration)
    else:
        assert {"speech", "selector", "captioner", "writer"} <= result.made_by.keys()


@pytest.mark.parametrize("save", [save_tiny_llama, save_tiny_t5])
def test_resumed_training_matches_cpu_losses(save, tmp_path):
    pairs, model = [PromptCompletion(text, text[:20]) for text in TEXTS], save(tmp_path / "model")

    def compute_losses(runtime, name, **limit):
        training = TrainingSettings(model=model, runtime=runtime, dropout=0, learning_rate=0.01, batch_size=2)
        return train_adapter(pairs, training, str(tmp_path / name), pairs[:2], **limit).losses

    expected = compute_losses(CPU, "cpu")
    assert len(compute_losses(CUDA_FP32, "resumed", seconds=0)) == 1
    assert compute_losses(CUDA_FP32, "resumed") == pytest.approx(expected, abs=1e-3)
    assert compute_losses(CUDA_AUTO, "auto") == pytest.approx(expected, rel=0.05)


def test_highlight_training_converges_on_gpu(tmp_path):
    *train_videos, test_video = read_videos(write_dataset(tmp_path / "scenes.h5"))
    scores = train_summarizer(train_videos, QUICK_RECIPE, 0, "cuda").predict_scores(
        test_video.features, test_video.shots
    )
    assert spearmanr(scores, test_video.scores).statistic > 0.7
