import numpy as np
import pytest
import torch
from peft import AutoPeftModelForCausalLM
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from transformers import AutoModelForCausalLM, AutoTokenizer

from chaptering.core.errors import ChapteringError, UsageError
from chaptering.training import lora_training_model
from chaptering.training.data_order import PromptCompletion
from chaptering.training.loop import train_adapter
from chaptering.training.lora_training_model import LoraTrainingModel
from chaptering.training.settings import TrainingSettings
from tests.training.tiny_models import read_losses_file, save_tiny_t5

PAIRS = [
    PromptCompletion(f"Talk {'on and ' * index}on.", f"00:00:0{index} - Part {index}") for index in range(7)
]


class SimulatedCrash(BaseException):
    pass


def simulate_crash(state):
    raise SimulatedCrash


@pytest.fixture(scope="module")
def training(llama_directory):
    runtime = {"device": "cpu", "precision": "fp32"}
    return TrainingSettings(
        model=llama_directory, runtime=runtime, learning_rate=0.01, batch_size=2, epochs=2, checkpoint_steps=3
    )


@pytest.fixture(scope="module")
def uninterrupted_run(training, tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    return train_adapter(PAIRS, training, str(directory), PAIRS[:2]), directory


def compute_reference_loss(model, directory, pair):
    """Return transformers' own loss on `pair`, with the prompt's labels masked."""
    tokenizer = AutoTokenizer.from_pretrained(directory)
    messages = [{"role": "user", "content": pair.prompt}, {"role": "assistant", "content": pair.completion}]
    prompt = tokenizer.apply_chat_template(messages[:1], add_generation_prompt=True, tokenize=False)
    conversation = tokenizer.apply_chat_template(messages, tokenize=False).removesuffix("\n")
    tokens = torch.tensor([tokenizer.encode(conversation)])
    labels = tokens.clone()
    labels[0, : len(tokenizer.encode(prompt))] = -100
    return model(tokens, labels=labels).loss.item()


def test_training_defaults_match_paper(llama_directory):
    training = TrainingSettings(model=llama_directory)
    lora = LoraTrainingModel(training).peft_model.peft_config["default"]
    assert (lora.r, lora.lora_alpha, lora.lora_dropout) == (8, 32, 0.04)
    assert set(lora.target_modules) == {"q_proj", "v_proj"}
    assert (training.batch_size, training.epochs, training.weight_decay) == (1, 1, 0)
    assert {training.learning_rate * training.get_rate_factor(step, 50) for step in range(50)} == {1e-4}


def test_loss_and_logits_cover_only_completion_and_eos(training):
    lora_model, pair, lengths = LoraTrainingModel(training), PAIRS[6], []
    lora_model.peft_model.lm_head.register_forward_hook(lambda _, __, logits: lengths.append(logits.shape[1]))
    loss = lora_model([pair])
    base = AutoModelForCausalLM.from_pretrained(training.model)
    assert loss.item() == pytest.approx(compute_reference_loss(base, training.model, pair), abs=1e-5)
    assert lengths == [len(AutoTokenizer.from_pretrained(training.model).encode(pair.completion)) + 1]


def test_saved_adapter_reproduces_validation_loss_in_peft(training, uninterrupted_run):
    state, directory = uninterrupted_run
    model = AutoPeftModelForCausalLM.from_pretrained(directory)
    loss = sum(compute_reference_loss(model, training.model, pair) for pair in PAIRS[:2]) / 2
    assert state.validation[7] == pytest.approx(loss, abs=1e-4)
    assert state.validation[7] < state.validation[0]


def test_training_resumes_from_s3_with_identical_losses(training, uninterrupted_run, bucket):
    with pytest.raises(SimulatedCrash):
        train_adapter(PAIRS, training, bucket, PAIRS[:2], on_checkpoint=simulate_crash)
    assert len(read_losses_file(bucket)["losses"]) == 3
    steps = []
    resumed = train_adapter(
        PAIRS[::-1], training, bucket, PAIRS[:2], on_checkpoint=lambda state: steps.append(state.step)
    )
    assert steps == [6, 7]
    assert resumed.losses == pytest.approx(uninterrupted_run[0].losses, abs=1e-6)
    assert resumed.validation == pytest.approx(uninterrupted_run[0].validation, abs=1e-6)


def test_learning_rate_schedule_continues_after_resume(training, tmp_path):
    scheduled = training.model_copy(update={"schedule": "linear", "warmup_steps": 2, "clip_norm": 0.1})
    expected = train_adapter(PAIRS, scheduled, str(tmp_path / "uninterrupted"))
    with pytest.raises(SimulatedCrash):
        train_adapter(PAIRS, scheduled, str(tmp_path), on_checkpoint=simulate_crash)
    assert train_adapter(PAIRS, scheduled, str(tmp_path)).losses == pytest.approx(expected.losses, abs=1e-6)
    assert [scheduled.get_rate_factor(step, 7) for step in (0, 1, 2, 6)] == pytest.approx([0.5, 1, 1, 0.2])


def test_training_starts_from_compatible_adapter_only(training, uninterrupted_run, tmp_path):
    state, directory = uninterrupted_run
    warm_start_settings = training.model_copy(update={"start_from": str(directory)})
    warm_start_state = train_adapter(PAIRS, warm_start_settings, str(tmp_path), PAIRS[:2], max_seconds=0)
    assert warm_start_state.validation[0] == pytest.approx(state.validation[7])
    for change, cause in ({"alpha": 8}, "alpha 32"), ({"modules": ("q_proj",)}, "other modules"):
        with pytest.raises(UsageError, match=cause):
            LoraTrainingModel(warm_start_settings.model_copy(update=change))


def test_training_saves_adapter_at_deadline(training, tmp_path):
    assert [train_adapter(PAIRS, training, str(tmp_path), max_seconds=0).step for _ in range(2)] == [1, 2]
    assert (tmp_path / "adapter_model.safetensors").exists()


def test_activation_checkpointing_preserves_losses(training, uninterrupted_run, tmp_path, monkeypatch):
    monkeypatch.setattr(lora_training_model, "_MAX_STORED_ACTIVATIONS", 50 * 2 * 16)  # Only the longer pairs.
    assert train_adapter(PAIRS, training, str(tmp_path)).losses == pytest.approx(
        uninterrupted_run[0].losses, abs=1e-5
    )


def test_tensorboard_reads_saved_events(uninterrupted_run):
    state, directory = uninterrupted_run
    events = EventAccumulator(str(directory / "tensorboard")).Reload()
    assert [event.value for event in events.Scalars("loss/train")] == pytest.approx(state.losses)
    assert [event.step for event in events.Scalars("loss/validation")] == [0, 3, 6, 7]


def test_training_rejects_checkpoint_of_different_run(training, uninterrupted_run):
    with pytest.raises(UsageError, match="differs in rank, data"):
        train_adapter(PAIRS[1:], training.model_copy(update={"rank": 4}), str(uninterrupted_run[1]))


def test_training_rejects_empty_dataset(tmp_path):
    with pytest.raises(ChapteringError, match="nothing to train on"):
        train_adapter([], TrainingSettings(model="never loaded"), str(tmp_path))


def test_training_raises_without_adapter_on_divergence(training, tmp_path):
    with pytest.raises(UsageError, match="lower the learning rate"):
        train_adapter(PAIRS, training.model_copy(update={"learning_rate": 1e37}), str(tmp_path))
    assert not list(tmp_path.glob("adapter*"))


def test_seq2seq_loss_is_invariant_to_padding(training, tmp_path):
    lora_model = LoraTrainingModel(training.model_copy(update={"model": save_tiny_t5(tmp_path)}))
    lora_model.set_train_mode(False)
    pairs = [
        PAIRS[0],
        PromptCompletion("A much longer prompt than that", "And an answer of many, many more words too"),
    ]
    [micro_batch] = lora_model.split_batch(pairs)
    batched_loss = lora_model(micro_batch)
    individual_losses = [lora_model([pair]).item() for pair in pairs]
    tokens = [len(AutoTokenizer.from_pretrained(tmp_path).encode(pair.completion)) for pair in pairs]
    assert batched_loss.item() == pytest.approx(2 * np.average(individual_losses, weights=tokens), abs=1e-4)
    assert not lora_model.split_batch([])
