"""Fine-tunes one model, or the paper's two-model recipe, and writes the adapters and their settings file."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any

import yaml

from chaptering import storage
from chaptering.core.errors import ChapteringError, UsageError
from chaptering.core.redaction import redact_credentials
from chaptering.core.settings import Settings, WriterSettings
from chaptering.datasets.chapter_dataset import ChapterDataset
from chaptering.datasets.example import ErrorHandler, Example
from chaptering.execution.ray_session import configure_ray_data, open_ray_session
from chaptering.training.checkpoints import TrainingState
from chaptering.training.data_order import PromptCompletion
from chaptering.training.sampling import (
    MAX_VALIDATION_RECORDINGS,
    ExampleMetadata,
    balance_by_show,
    select_validation_set,
    split_in_halves,
)
from chaptering.training.settings import TrainingSettings

if TYPE_CHECKING:
    from ray.data import Dataset

    from chaptering.training.launch import WorkerPlan

SETTINGS_FILE = "settings.yaml"
_SELECTOR_DIRECTORY = "selector"


@dataclass(frozen=True)
class Finetuning:
    data: ChapterDataset
    output: str
    settings: Settings  # Its writer is the model to adapt.
    training: TrainingSettings
    on_error: ErrorHandler
    log: Callable[[str], None]
    validation: ChapterDataset | None = None
    limit: int | None = None
    recipe: bool = False
    workers: int | None = None
    minutes: float = math.inf

    def run(self) -> TrainingState:
        """Train until done or for `minutes`. Repeating the call resumes from the last checkpoint."""
        deadline = time.time() + 60 * self.minutes
        train_items, val_items = self._split_dataset()
        if self.recipe and (len(train_items) < 2 or not any(item.has_media for item in train_items)):
            raise UsageError(
                f"--recipe needs at least 2 recordings (found {len(train_items)}), "
                "with `media` to take frames from"
            )
        with open_ray_session():
            from chaptering.training.preparation import load_tokenizer

            # Fail on missing GPUs or an unusable model before hours of transcription.
            self._plan_workers()
            load_tokenizer(self.training.model)
            configure_ray_data()
            if self.recipe:
                return self._train_recipe(train_items, val_items, deadline)
            settings = self.settings
            if settings.writer.prompt.inputs == "both" and not any(item.has_captions for item in train_items):
                settings = settings.with_overrides(writer={"prompt": {"inputs": "speech"}})
            examples = self._load_examples(train_items, val_items)
            state = self._train_writer(
                settings.writer, examples, train_items, val_items, self.output, deadline
            )
            write_settings(settings.with_overrides(writer={"adapter": "."}), self.output)
            return state

    def _train_recipe(
        self, train_items: list[ExampleMetadata], val_items: list[ExampleMetadata], deadline: float
    ) -> TrainingState:
        selector_items, writer_items = split_in_halves(train_items)
        selector = self.settings.writer.model_dump()
        selector["prompt"] |= {"inputs": "speech"}
        directory = storage.join(self.output, _SELECTOR_DIRECTORY)
        settings = self.settings.with_overrides(
            selector=selector | {"adapter": directory, "adapter_folder": None}
        )

        self.log("Training the frame selector on transcripts only")
        examples = self._load_examples(selector_items, val_items)
        state = self._train_writer(
            settings.selector, examples, selector_items, val_items, directory, deadline
        )
        if not state.is_finished:
            return state
        self.log("Captioning the selected frames of the other recordings")
        examples = self._run_stages(self._load_examples(writer_items, val_items), settings, "caption")
        self.log("Training the final model")
        state = self._train_writer(settings.writer, examples, writer_items, val_items, self.output, deadline)
        settings = settings.with_overrides(
            selector={"adapter": f"./{_SELECTOR_DIRECTORY}"}, writer={"adapter": "."}
        )
        write_settings(settings, self.output)
        return state

    def _split_dataset(self) -> tuple[list[ExampleMetadata], list[ExampleMetadata]]:
        """Return the training recordings and the validation recordings, which are disjoint."""
        train_items = self._read_metadata(self.data)
        val_items = (
            self._read_metadata(self.validation)
            if self.validation
            else select_validation_set(train_items[: self.limit])
        )
        validation_ids = {item.id for item in val_items}
        train_items = [item for item in train_items[: self.limit] if item.id not in validation_ids]
        if not train_items:
            raise ChapteringError(f"{self.data.location}: every recording is in the validation set too")
        return train_items, val_items[:MAX_VALIDATION_RECORDINGS]

    def _read_metadata(self, data: ChapterDataset) -> list[ExampleMetadata]:
        return balance_by_show(
            map(ExampleMetadata.from_example, data.read(self.on_error)), self.training.seed
        )

    def _load_examples(
        self, train_items: list[ExampleMetadata], val_items: list[ExampleMetadata]
    ) -> "Dataset":
        from chaptering.training.preparation import build_ray_dataset

        examples = build_ray_dataset(
            chain(
                self._read_examples(self.data, train_items), self._read_examples(self.validation, val_items)
            )
        )
        if any(item.needs_transcript for item in train_items + val_items):
            return self._run_stages(examples, self.settings, "transcribe")
        return examples

    def _read_examples(self, data: ChapterDataset | None, items: list[ExampleMetadata]) -> Iterator[Example]:
        requested_ids = {item.id for item in items}
        for example in (
            (data or self.data).read(on_error=lambda reported_error: None) if requested_ids else ()
        ):
            if example.id in requested_ids:
                # The recipe captions the selector's frames, so it discards the dataset's captions.
                yield (
                    example.model_copy(update={"captions": None})
                    if self.recipe and example.media
                    else example
                )

    def _run_stages(self, examples: "Dataset", settings: Settings, until: str) -> "Dataset":
        from chaptering.training.preparation import run_stages

        directory = storage.join(self.output, "prepared")
        return run_stages(examples, settings, until, directory, self._plan_workers(), self.on_error)

    def _train_writer(
        self,
        writer: WriterSettings,
        examples: "Dataset",
        train_items: list[ExampleMetadata],
        val_items: list[ExampleMetadata],
        directory: str,
        deadline: float,
    ) -> TrainingState:
        from chaptering.training.distributed import train_on_ray
        from chaptering.training.preparation import build_pair_dataset

        pairs = build_pair_dataset(examples, writer, self.on_error)
        validation_ids = {item.id for item in val_items}
        validation, trained_ids = [], set()
        for row in pairs.iter_rows():
            if row["id"] in validation_ids:
                validation.append(PromptCompletion(row["prompt"], row["completion"]))
            else:
                trained_ids.add(row["id"])
        if not trained_ids:
            raise ChapteringError(f"{self.data.location}: no recording has both titles and input text")
        skipped_note = f", skipping {len(train_items) - len(trained_ids)} invalid or silent" * (
            len(trained_ids) < len(train_items)
        )
        self.log(f"Training on {len(trained_ids)} recordings{skipped_note}; validating on {len(val_items)}")
        storage.write_bytes(
            storage.join(directory, "recordings.txt"), "\n".join(sorted(trained_ids)).encode()
        )
        pairs = pairs.filter(lambda row: row["id"] not in validation_ids)
        return train_on_ray(
            pairs, self.training, directory, self._plan_workers(), sorted(validation), deadline
        )

    def _plan_workers(self) -> "WorkerPlan":
        from chaptering.training.launch import plan_workers

        return plan_workers(self.training.runtime, self.workers)


def write_settings(settings: Settings, output: str) -> None:
    """Write `settings`, without credentials, to the settings file in the directory `output`."""
    values: dict[str, Any] = settings.model_dump(mode="json", exclude_none=True)
    if settings.selector.url:
        values["selector"]["url"] = redact_credentials(settings.selector.url)
    storage.write_bytes(storage.join(output, SETTINGS_FILE), yaml.safe_dump(values, sort_keys=False).encode())
