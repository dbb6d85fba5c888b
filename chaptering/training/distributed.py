"""Runs the training loop on Ray Train workers with Ray Data input. Import it inside `open_ray_session`."""

import math
import sys
from collections.abc import Sequence
from functools import partial

import ray.train
from ray.data import Dataset

from chaptering import storage
from chaptering.training.checkpoints import CheckpointStore, TrainingState
from chaptering.training.data_order import (
    OrderedExamples,
    PromptCompletion,
    compute_digest,
    expand_row_to_epochs,
)
from chaptering.training.launch import WorkerPlan, launch_workers
from chaptering.training.settings import TrainingSettings


def train_on_ray(
    pairs: Dataset,
    training: TrainingSettings,
    output: str,
    workers: WorkerPlan,
    validation: Sequence[PromptCompletion] = (),
    deadline: float = math.inf,
) -> TrainingState:
    """Train on the `prompt` and `answer` columns of `pairs`, until done or `time.time()` passes `deadline`.

    Ray's streaming split assigns rows to whichever worker is idle, which a resumed run cannot reproduce. So
    the rows are sorted into the order of `shuffle_pairs`, and every worker reads all of them.
    """
    output = storage.make_absolute(output)
    if workers.count > 1 and not workers.gpu:  # Workers cannot exchange tensors that are on a Mac's GPU.
        training = training.model_copy(
            update={"runtime": training.runtime.model_copy(update={"device": "cpu"})}
        )
    sorted_rows = pairs.flat_map(partial(expand_row_to_epochs, training)).sort("sort_key").materialize()
    sort_keys = sorted(row["sort_key"] for row in sorted_rows.iter_rows())
    count, version = len(sort_keys), compute_digest(sort_keys)
    # Reject another run's checkpoint before the workers start.
    CheckpointStore.from_settings(OrderedExamples((), count, version), training, output, workers.count).load()

    def train_on_worker() -> TrainingState:
        from chaptering.training.loop import run_training_loop  # Only workers need the model's libraries.

        rows = ray.train.get_dataset_shard("train").iter_rows()
        examples = OrderedExamples(
            (PromptCompletion(row["prompt"], row["completion"]) for row in rows), count, version
        )
        return run_training_loop(examples, training, output, validation, deadline, _report_state)

    return launch_workers(train_on_worker, output, workers, {"train": sorted_rows})


def _report_state(state: TrainingState) -> None:
    validation = state.validation.get(state.step)
    ray.train.report({"step": state.step, "loss": state.losses[-1], "validation_loss": validation})
    if ray.train.get_context().get_world_rank() == 0:
        sys.stderr.write(f"{state}\n")  # Ray Train turns `print` into a log record.
