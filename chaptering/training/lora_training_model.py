"""Wraps a frozen model with a LoRA adapter, and computes its loss on completion tokens."""

from collections.abc import Sequence
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model, set_peft_model_state_dict
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from chaptering.core.errors import UsageError
from chaptering.engines.kernels.quantization import quantize_model
from chaptering.engines.llm.base import fetch_adapter, tokenize_chat
from chaptering.engines.loading import load_from_hub, load_pretrained_model, resolve_dtype
from chaptering.engines.title_generator import INT8_LAYERS
from chaptering.training.activation_checkpointing import set_activation_checkpointing
from chaptering.training.data_order import PromptCompletion, compute_digest
from chaptering.training.settings import TrainingSettings

_IGNORE_INDEX = -100
# Tokens x layers x width, at about 50 bytes each. Above this, activation checkpointing is enabled.
_MAX_STORED_ACTIVATIONS = 100_000_000


class LoraTrainingModel(nn.Module):
    def __init__(self, training: TrainingSettings) -> None:
        super().__init__()
        runtime = training.runtime
        if resolve_dtype(runtime) == torch.float16:  # Its gradients underflow.
            runtime = runtime.model_copy(update={"precision": "fp32"})
        self._config = load_from_hub(AutoConfig.from_pretrained, training.model)
        self._tokenizer = load_from_hub(AutoTokenizer.from_pretrained, training.model)
        architecture = AutoModelForSeq2SeqLM if self._config.is_encoder_decoder else AutoModelForCausalLM
        base_model = load_pretrained_model(architecture, training.model, runtime)
        lora_config = LoraConfig(
            task_type="SEQ_2_SEQ_LM" if self._config.is_encoder_decoder else "CAUSAL_LM",
            r=training.rank,
            lora_alpha=training.alpha,
            lora_dropout=training.dropout,
            target_modules=list(training.modules)
            if isinstance(training.modules, tuple)
            else training.modules,
        )
        torch.manual_seed(training.seed)
        try:
            self.peft_model = get_peft_model(base_model, lora_config)
        except ValueError as error:
            raise UsageError(f"cannot adapt {training.model}: {error}") from error
        if training.start_from:
            self._load_initial_adapter(training.start_from, training)
        self.adapter_weights = {
            name: value for name, value in self.peft_model.named_parameters() if value.requires_grad
        }
        if self._config.is_encoder_decoder and not any(".encoder." in name for name in self.adapter_weights):
            # Inference quantizes the encoder too, and no gradient flows through it.
            quantize_model(base_model.get_encoder(), runtime, INT8_LAYERS)
        self._seed = training.seed
        self.token_count = 0
        # T5 has dropout of its own, which halves the speed on a CPU. It is disabled with the adapter's.
        self._disables_dropout = self._config.is_encoder_decoder and not training.dropout

    def set_train_mode(self, enabled: bool) -> None:
        self.peft_model.train(enabled and not self._disables_dropout)

    def split_batch(self, pairs: Sequence[PromptCompletion]) -> list[Sequence[PromptCompletion]]:
        """Split `pairs` into micro-batches. A causal model's prompts are too long and uneven to pad."""
        return [pairs] if pairs and self._config.is_encoder_decoder else [[pair] for pair in pairs]

    def forward(self, micro_batch: Sequence[PromptCompletion], step: int = 0) -> Tensor:
        """Return the mean loss per completion token of `micro_batch`, times its number of pairs."""
        # Seeding by content makes dropout reproducible on any worker, and after a resume.
        torch.manual_seed(int(compute_digest(self._seed, step, micro_batch), 16))
        if self._config.is_encoder_decoder:
            return self._compute_seq2seq_loss(micro_batch)
        return self._compute_causal_loss(micro_batch[0])

    def save_adapter(self, directory: Path) -> None:
        self.peft_model.save_pretrained(directory, save_embedding_layers=False)

    def _load_initial_adapter(self, adapter: str, training: TrainingSettings) -> None:
        directory = fetch_adapter(adapter, None)
        adapter_config = LoraConfig.from_pretrained(directory)
        if (adapter_config.r, adapter_config.lora_alpha) != (training.rank, training.alpha):
            raise UsageError(
                f"to start from {adapter}, "
                f"use its rank {adapter_config.r} and alpha {adapter_config.lora_alpha}"
            )
        mismatch_error = UsageError(f"{adapter} was trained on another model or other modules")
        try:
            load_result = set_peft_model_state_dict(
                self.peft_model, load_file(directory / "adapter_model.safetensors")
            )
        except RuntimeError as error:
            raise mismatch_error from error
        if load_result.unexpected_keys:
            raise mismatch_error

    def _compute_causal_loss(self, pair: PromptCompletion) -> Tensor:
        completion_ids = [
            *self._tokenizer.encode(pair.completion, add_special_tokens=False),
            self._tokenizer.eos_token_id,
        ]
        token_ids = torch.tensor(
            tokenize_chat(self._tokenizer, pair.prompt) + completion_ids, device=self.peft_model.device
        )
        self.token_count += len(token_ids)
        self._configure_checkpointing(len(token_ids))
        logits = self.peft_model(
            input_ids=token_ids[None, :-1], logits_to_keep=len(completion_ids), use_cache=False
        ).logits
        return cross_entropy(logits[0].float(), token_ids[-len(completion_ids) :])

    def _compute_seq2seq_loss(self, pairs: Sequence[PromptCompletion]) -> Tensor:
        prompts, completions = (
            self._tokenizer(list(texts), padding=True, return_tensors="pt").to(self.peft_model.device)
            for texts in zip(*pairs, strict=True)
        )
        self.token_count += int(prompts.attention_mask.sum() + completions.attention_mask.sum())
        labels = completions.input_ids.masked_fill(completions.attention_mask == 0, _IGNORE_INDEX)
        decoder_input_ids = self.peft_model.prepare_decoder_input_ids_from_labels(labels)
        logits = self.peft_model(
            prompts.input_ids, prompts.attention_mask, decoder_input_ids=decoder_input_ids, use_cache=False
        ).logits
        # Tokens are weighted equally. Weighting completions equally would favor the shortest.
        return len(pairs) * cross_entropy(logits.flatten(0, 1).float(), labels.flatten())

    def _configure_checkpointing(self, token_count: int) -> None:
        text_config = self._config.get_text_config()
        activation_count = token_count * text_config.num_hidden_layers * text_config.hidden_size
        set_activation_checkpointing(self.peft_model, activation_count > _MAX_STORED_ACTIVATIONS)
