from copy import deepcopy

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import T5Config, T5ForConditionalGeneration

from chaptering.engines.title_generator import _merge_adapter


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 0), (torch.bfloat16, 0.02)])
def test_merge_adapter_matches_peft(tmp_path, dtype, tolerance):
    torch.manual_seed(0)
    config = T5Config(vocab_size=32, d_model=16, d_kv=4, d_ff=32, num_layers=1, num_heads=2)
    model = T5ForConditionalGeneration(config).to(dtype).requires_grad_(False)
    lora = LoraConfig(r=12, lora_alpha=24, target_modules=["q", "v", "wo"], init_lora_weights=False)
    get_peft_model(deepcopy(model), lora).save_pretrained(tmp_path)
    expected = PeftModel.from_pretrained(deepcopy(model), tmp_path).merge_and_unload()
    _merge_adapter(model, tmp_path)
    torch.testing.assert_close(model.state_dict(), expected.state_dict(), atol=tolerance, rtol=0)
