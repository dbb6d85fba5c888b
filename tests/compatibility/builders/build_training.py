"""Builds a tiny base model, an interrupted training run and a finished adapter with release 0.1.0.

The base model has a relative path, so that no file holds a local one.
"""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import torch
from chaptering.evaluation.example import Example
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

import chaptering
from chaptering.training.finetune import Finetuning
from chaptering.training.loop import train
from chaptering.training.settings import Training
from chaptering.training.windows import pairs_of
from tests.media import build

BASE_MODEL = "base-model"
CHAPTERS = [{"start": 0, "title": "Starter"}, {"start": 24, "title": "Dough"}]


def save_base_model():
    """Each line of the completion is one token, so that a few steps teach it to the adapter."""
    vocabulary = {byte: index for index, byte in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}
    backend = Tokenizer(models.BPE(vocabulary, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<end>", pad_token="<end>")
    tokenizer.add_tokens(["<assistant>", "00:00:00 - Starter\n", "00:00:24 - Dough"])
    tokenizer.chat_template = "{{ messages[0].content }}<assistant>"
    tokenizer.save_pretrained(BASE_MODEL)
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=8192,
        initializer_range=0.3,
        eos_token_id=tokenizer.eos_token_id,
    )
    torch.manual_seed(0)
    LlamaForCausalLM(config).save_pretrained(BASE_MODEL)


def interrupt_training(progress):
    raise KeyboardInterrupt


os.chdir(sys.argv[1])
save_base_model()
transcript = {"duration": 40, "transcript": build.sentences()[:6]}
Path("transcript.json").write_text(json.dumps(transcript))
settings = chaptering.load_settings().changed(
    runtime={"device": "cpu", "precision": "fp32"},
    writer={"engine": "transformers", "model": BASE_MODEL, "prompt": {"inputs": "speech"}},
)
example = Example.model_validate({"id": "talk", "chapters": CHAPTERS} | transcript)
pairs = pairs_of(example, settings.writer.prompt, 4000, lambda texts: [len(text) for text in texts])
arguments = {
    "model": BASE_MODEL,
    "runtime": settings.runtime.model_dump(),
    "rank": 4,
    "modules": "all-linear",
    "learning_rate": 0.01,
    "schedule": "cosine",
    "epochs": 40,
    "checkpoint_steps": 5,
}
with suppress(KeyboardInterrupt):
    train(pairs, Training(**arguments), "interrupted", pairs, report=interrupt_training)
progress = train(pairs, Training(**arguments), "adapter", pairs)
Finetuning._saved(SimpleNamespace(output="adapter"), settings, progress)
for path in [Path("adapter/checkpoint.pt"), *Path("adapter/tensorboard").iterdir()]:
    path.unlink()  # `interrupted` has these.
result = chaptering.chapter("transcript.json", config="adapter/settings.yaml")
assert [chapter.title for chapter in result.chapters] == ["Starter", "Dough"], result
Path("inputs.json").write_text(json.dumps({"arguments": arguments, "pairs": pairs}, indent=1))
