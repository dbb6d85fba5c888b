"""Our decoding loop and adapter loading, against transformers and peft, on a tiny Llama."""

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

from chaptering import SetupError, load_settings, storage
from chaptering.core.settings import RuntimeSettings, WriterSettings
from chaptering.engines.kernels.generation import ATTENTION_IMPLEMENTATION, generate
from chaptering.engines.llm.base import GenerationRequest, fetch_adapter, load_language_model, tokenize_chat
from chaptering.engines.llm.transformers_llm import TransformersModel
from tests.engines.adapters import SMALL_LLM, write_adapter


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    directory, tokenizer = tmp_path_factory.mktemp("llama"), AutoTokenizer.from_pretrained(SMALL_LLM)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2}
    torch.manual_seed(0)
    config = LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=2, initializer_range=0.2, **sizes)
    AutoModelForCausalLM.from_config(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return str(directory)


def load_engine(llama):
    return load_language_model(
        WriterSettings(engine="transformers", model=llama), RuntimeSettings(precision="fp32")
    )


def test_generate_matches_peft_with_released_adapter_layout(llama, tmp_path):
    directory = load_settings("chapter-llama").writer.adapter_folder
    write_adapter(tmp_path / directory, 0, llama)
    engine = load_engine(llama)
    completion = engine.generate(
        GenerationRequest("Chapters, please.", 12, fetch_adapter(str(tmp_path), directory))
    )

    prompt = torch.tensor([tokenize_chat(engine.tokenizer, "Chapters, please.")])
    reference = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(llama), tmp_path / directory)
    token_ids = reference.generate(prompt, max_new_tokens=12, do_sample=False)[0, prompt.shape[1] :]
    assert completion.text == engine.tokenizer.decode(token_ids, skip_special_tokens=True)
    assert completion != engine.generate(GenerationRequest("Chapters, please.", 12))


@pytest.mark.parametrize(
    "lora_options", [{}, {"use_dora": True}, {"modules_to_save": ["lm_head", "down_proj"]}]
)
def test_adapter_output_matches_fp32_with_packed_weights(llama, tmp_path, lora_options):
    torch.manual_seed(0)
    tuned = get_peft_model(AutoModelForCausalLM.from_pretrained(llama), LoraConfig(**lora_options))
    for weight in tuned.parameters():
        if weight.requires_grad:
            weight.data += 0.3 * torch.randn_like(weight)
    tuned.save_pretrained(tmp_path / "tuned")
    requests = [
        GenerationRequest("Hello.", 6, path)
        for path in (write_adapter(tmp_path / "lora", 0, llama), tmp_path / "tuned", None)
    ]

    def generate_completions(precision):
        parts = AutoModelForCausalLM.from_pretrained(llama), AutoTokenizer.from_pretrained(llama)
        return list(
            map(TransformersModel(*parts, 1, RuntimeSettings(precision=precision)).generate, requests)
        )

    expected = generate_completions("fp32")
    assert generate_completions("auto") == expected and len(set(expected)) == 3


@pytest.mark.parametrize("lengths", [(30, 29, 28, 27, 26), (90, 4)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])  # Each has its own layout of the cache.
def test_batched_generate_matches_transformers(llama, lengths, dtype):
    model = AutoModelForCausalLM.from_pretrained(llama, dtype=dtype)
    prompts = [list(range(100 * length, 101 * length)) for length in lengths]
    token_limits = [3 + row for row in range(len(prompts))]
    expected = [
        model.generate(torch.tensor([prompt]), max_new_tokens=limit, do_sample=False)[
            0, len(prompt) :
        ].tolist()
        for prompt, limit in zip(prompts, token_limits, strict=True)
    ]
    model.set_attn_implementation(ATTENTION_IMPLEMENTATION)
    assert generate(model, prompts, token_limits, set()) == expected


def test_fetch_adapter_from_s3_matches_local_adapter(tmp_path, llama, bucket):
    local = write_adapter(tmp_path / "adapter", 1, llama)
    for path in local.iterdir():
        storage.write_bytes(f"{bucket}/run/{path.name}", path.read_bytes())
    requests = [
        GenerationRequest("Hello.", 5, adapter) for adapter in (local, fetch_adapter(f"{bucket}/run", None))
    ]
    assert load_engine(llama).generate(requests[0]) == load_engine(llama).generate(requests[1])


def test_missing_or_incompatible_adapter_raises_setup_error(llama, tmp_path):
    with pytest.raises(SetupError, match=r"adapter_config\.json is missing"):
        fetch_adapter(str(tmp_path), None)
    with pytest.raises(SetupError, match="is incompatible with"):
        load_engine(llama).generate(GenerationRequest("Hello.", 5, write_adapter(tmp_path / "other", 0)))
