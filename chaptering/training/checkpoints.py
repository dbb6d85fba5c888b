"""Stores a run's checkpoint, losses, TensorBoard events and adapter, locally or on S3."""

import io
import json
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from chaptering import storage
from chaptering.core.errors import ChapteringError, UsageError
from chaptering.training.data_order import OrderedExamples
from chaptering.training.settings import TrainingSettings

if TYPE_CHECKING:
    from chaptering.training.lora_training_model import LoraTrainingModel

_FORMAT_VERSION = 1
CHECKPOINT_FILE = "checkpoint.pt"


@dataclass
class TrainingState:
    """The progress of a run of `steps` steps. The field names are stored in checkpoints."""

    steps: int
    losses: list[float] = field(default_factory=list)  # One per completed step.
    validation: dict[int, float] = field(default_factory=dict)  # The validation loss by step.
    tokens: int = 0
    seconds: float = 0  # Spent on steps.

    @property
    def step(self) -> int:
        return len(self.losses)

    @property
    def is_finished(self) -> bool:
        return self.step == self.steps

    def __str__(self) -> str:
        recent_losses = self.losses[-20:]
        parts = [f"step {self.step} of {self.steps}"]
        parts += [f"loss {sum(recent_losses) / len(recent_losses):.3f}"] if recent_losses else []
        parts += [f"validation loss {self.validation[self.step]:.3f}"] if self.step in self.validation else []
        return ", ".join([*parts, f"{self.tokens:,} tokens in {self.seconds:.0f} s"])


@dataclass(frozen=True)
class CheckpointStore:
    directory: str
    identity: dict[str, Any]  # The values that must match for a run to resume.

    @classmethod
    def from_settings(
        cls, examples: OrderedExamples, training: TrainingSettings, directory: str, world_size: int
    ) -> Self:
        if not examples.count:
            raise ChapteringError("there is nothing to train on: the dataset has 0 examples")
        settings = training.model_dump(mode="json", exclude={"runtime", "checkpoint_steps"})
        return cls(
            directory, settings | {"batch_size": training.batch_size * world_size, "data": examples.version}
        )

    def load(self) -> tuple[TrainingState, dict[str, Any]] | None:
        """Return the last checkpoint's state and tensors, or None. Raises `UsageError` if it is another
        run's.
        """
        import torch

        location = storage.join(self.directory, CHECKPOINT_FILE)
        if not storage.stat(location):
            return None
        checkpoint = torch.load(
            io.BytesIO(storage.read_bytes(location)), map_location="cpu", weights_only=True
        )
        expected_identity = {"version": _FORMAT_VERSION, **self.identity}
        if changed_keys := [
            name for name, value in expected_identity.items() if checkpoint["identity"].get(name) != value
        ]:
            raise UsageError(
                f"{self.directory} contains a run that differs in {', '.join(changed_keys)}; "
                "repeat that run's command to resume it, or choose another output"
            )
        return TrainingState(**checkpoint["progress"]), checkpoint["tensors"]

    def save(self, state: TrainingState, tensors: dict[str, Any], previous_step: int) -> None:
        """Store `state` and `tensors`, with the events after `previous_step`.

        The checkpoint is one file that is written last and atomically, so a crash leaves a complete one.
        """
        import torch

        self._save_events(state, previous_step)
        record = json.dumps({"version": _FORMAT_VERSION, **asdict(state), "settings": self.identity})
        storage.write_bytes(storage.join(self.directory, "losses.json"), record.encode())
        identity = {"version": _FORMAT_VERSION, **self.identity}
        with (
            storage.atomic_write(storage.join(self.directory, CHECKPOINT_FILE)) as path,
            path.open("wb") as file,
        ):
            torch.save({"identity": identity, "progress": asdict(state), "tensors": tensors}, file)

    def save_adapter(self, model: "LoraTrainingModel") -> None:
        with tempfile.TemporaryDirectory() as directory:
            model.save_adapter(Path(directory))
            for path in Path(directory).glob("adapter_*"):
                storage.write_bytes(storage.join(self.directory, path.name), path.read_bytes())

    def _save_events(self, state: TrainingState, previous_step: int) -> None:
        """Write the losses after `previous_step` to a new event file, because S3 cannot append."""
        from tensorboardX import SummaryWriter

        with tempfile.TemporaryDirectory() as directory:
            with SummaryWriter(directory) as writer:
                for step, loss in enumerate(state.losses[previous_step:], previous_step + 1):
                    writer.add_scalar("loss/train", loss, step)
                for step, loss in state.validation.items():
                    if step > previous_step or previous_step == 0:
                        writer.add_scalar("loss/validation", loss, step)
            events = next(Path(directory).iterdir()).read_bytes()
        storage.write_bytes(
            storage.join(self.directory, "tensorboard", f"events.out.tfevents.{previous_step:09}"), events
        )
