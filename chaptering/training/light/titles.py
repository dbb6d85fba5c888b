"""Trains the title model's LoRA adapter."""

from collections.abc import Sequence
from pathlib import Path

from safetensors.torch import load_file, save

from chaptering import storage
from chaptering.models.light import TITLE_BASE_MODEL
from chaptering.training.data_order import PromptCompletion
from chaptering.training.loop import train_adapter
from chaptering.training.settings import TrainingSettings

# A frozen encoder needs no backward pass, which would nearly double the training time.
_MODULES = (
    "0.SelfAttention.v",
    "0.SelfAttention.o",
    "1.EncDecAttention.q",
    "1.EncDecAttention.k",
    "1.EncDecAttention.o",
    "2.DenseReluDense.wo",
)


def train_titles(
    pairs: Sequence[PromptCompletion], training: TrainingSettings, run_directory: Path, output_directory: Path
) -> None:
    train_adapter(
        pairs, training, str(run_directory), on_checkpoint=lambda progress: print(progress, flush=True)
    )
    export_adapter(run_directory, str(output_directory))


def export_adapter(run_directory: Path, output: str) -> None:
    """Copy the adapter in `run_directory` to the directory or S3 prefix `output`, in fp16."""
    config_name, weights_name = "adapter_config.json", "adapter_model.safetensors"
    weights = {name: tensor.half() for name, tensor in load_file(run_directory / weights_name).items()}
    storage.write_bytes(storage.join(output, config_name), (run_directory / config_name).read_bytes())
    storage.write_bytes(storage.join(output, weights_name), save(weights, metadata={"version": "1"}))


def build_title_training_settings(epochs: int, start_from: Path | None) -> TrainingSettings:
    return TrainingSettings(
        model=TITLE_BASE_MODEL,
        start_from=str(start_from) if start_from else None,
        modules=tuple(f"decoder.block.{block}.layer.{module}" for block in range(12) for module in _MODULES),
        rank=12,
        alpha=24,
        dropout=0,
        learning_rate=6e-4 if start_from else 8e-4,
        schedule="linear",
        warmup_steps=10,
        clip_norm=1,
        batch_size=8,
        epochs=epochs,
        checkpoint_steps=50,
    )
