"""Runs the training loop, in one process or on each worker of a torch process group."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from itertools import islice

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.lr_scheduler import LambdaLR

from chaptering.core.errors import UsageError
from chaptering.training.checkpoints import CheckpointStore, TrainingState
from chaptering.training.data_order import OrderedExamples, PromptCompletion, shuffle_pairs
from chaptering.training.lora_training_model import LoraTrainingModel
from chaptering.training.settings import TrainingSettings


def train_adapter(
    pairs: Sequence[PromptCompletion],
    training: TrainingSettings,
    output: str,
    validation: Sequence[PromptCompletion] = (),
    max_seconds: float = math.inf,
    on_checkpoint: Callable[[TrainingState], None] = lambda state: None,
) -> TrainingState:
    """Train in this process for at most about `max_seconds`, resuming from any checkpoint in `output`.

    `on_checkpoint` is called after each checkpoint.
    """
    examples = shuffle_pairs(pairs, training)
    return run_training_loop(examples, training, output, validation, time.time() + max_seconds, on_checkpoint)


def run_training_loop(
    examples: OrderedExamples,
    training: TrainingSettings,
    output: str,
    validation: Sequence[PromptCompletion],
    deadline: float,
    on_checkpoint: Callable[[TrainingState], None],
) -> TrainingState:
    """Train until `examples` are exhausted or `time.time()` passes `deadline`.

    Every worker receives all of `examples`, and processes its shard of each global batch.
    """
    rank, world_size = _get_rank_and_world_size()
    global_batch_size = training.batch_size * world_size
    store = CheckpointStore.from_settings(examples, training, output, world_size)
    state, tensors = store.load() or (TrainingState(math.ceil(examples.count / global_batch_size)), None)
    model = LoraTrainingModel(training)
    optimizer = torch.optim.AdamW(
        model.adapter_weights.values(), training.learning_rate, weight_decay=training.weight_decay
    )
    if tensors:
        model.peft_model.load_state_dict(tensors["weights"], strict=False)
        # The stored parameter groups have a scheduled learning rate, and the scheduler needs the initial one.
        optimizer.load_state_dict(optimizer.state_dict() | {"state": tensors["optimizer"]["state"]})
    elif validation:
        state.validation[0] = _compute_validation_loss(model, validation, training.batch_size)
    first_step = saved_step = state.step
    scheduler = LambdaLR(optimizer, lambda index: training.get_rate_factor(first_step + index, state.steps))
    replica = _replicate_model(model) if world_size > 1 else model

    pairs = islice(examples.pairs, first_step * global_batch_size, None)
    is_past_deadline = False
    while not (state.is_finished or is_past_deadline):
        _train_step(model, replica, optimizer, list(islice(pairs, global_batch_size)), training, state)
        scheduler.step()
        is_past_deadline = bool(_all_reduce_scalar(model, time.time() > deadline))
        should_checkpoint = state.is_finished or state.step % training.checkpoint_steps == 0
        if should_checkpoint and validation:
            state.validation[state.step] = _compute_validation_loss(model, validation, training.batch_size)
        if should_checkpoint or is_past_deadline:
            if rank == 0:
                weights = {name: weight.detach() for name, weight in model.adapter_weights.items()}
                store.save(state, {"weights": weights, "optimizer": optimizer.state_dict()}, saved_step)
            saved_step = state.step
            on_checkpoint(state)
    if rank == 0:
        store.save_adapter(model)
    return state


def _replicate_model(model: LoraTrainingModel) -> DistributedDataParallel:
    # Every worker builds identical weights. Adapters on a vision tower or an idle expert get no gradient.
    return DistributedDataParallel(model, init_sync=False, find_unused_parameters=True)


def _train_step(
    model: LoraTrainingModel,
    replica: nn.Module,
    optimizer: torch.optim.Optimizer,
    batch: list[PromptCompletion],
    training: TrainingSettings,
    state: TrainingState,
) -> None:
    """Update `model` with the global `batch` through its data-parallel `replica`, and advance `state`."""
    rank, world_size = _get_rank_and_world_size()
    start_time, initial_token_count = time.perf_counter(), model.token_count
    model.set_train_mode(True)
    optimizer.zero_grad()
    # A worker with an empty shard must still join the all-reduce, so it runs one pair with a weight of 0.
    shard = batch[rank::world_size]
    micro_batches, shard_weight = model.split_batch(shard or batch[:1]), float(bool(shard))
    total_loss = 0.0
    for index, micro_batch in enumerate(micro_batches, 1):
        should_sync = index == len(micro_batches)
        with nullcontext() if should_sync else getattr(replica, "no_sync", nullcontext)():
            loss = shard_weight * replica(micro_batch, state.step)
            (loss * world_size / len(batch)).backward()  # DistributedDataParallel averages over workers.
        total_loss += loss.item()
    weights = list(model.adapter_weights.values())
    gradient_norm = nn.utils.get_total_norm([weight.grad for weight in weights if weight.grad is not None])
    if not gradient_norm.isfinite():
        raise UsageError(
            f"training diverged at step {state.step + 1} with learning_rate={training.learning_rate:g}; "
            "lower the learning rate"
        )
    if training.clip_norm:
        nn.utils.clip_grads_with_norm_(weights, training.clip_norm, gradient_norm)
    optimizer.step()
    state.losses.append(_all_reduce_scalar(model, total_loss) / len(batch))
    state.tokens += round(_all_reduce_scalar(model, shard_weight * (model.token_count - initial_token_count)))
    state.seconds += time.perf_counter() - start_time


@torch.no_grad()
def _compute_validation_loss(
    model: LoraTrainingModel, pairs: Sequence[PromptCompletion], batch_size: int
) -> float:
    rank, world_size = _get_rank_and_world_size()
    model.set_train_mode(False)
    shard = pairs[rank::world_size]
    batches = (shard[offset : offset + batch_size] for offset in range(0, len(shard), batch_size))
    losses = (model(micro_batch).item() for batch in batches for micro_batch in model.split_batch(batch))
    return _all_reduce_scalar(model, sum(losses)) / len(pairs)


def _get_rank_and_world_size() -> tuple[int, int]:
    return (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)


def _all_reduce_scalar(model: LoraTrainingModel, value: float) -> float:
    """Return the sum of `value` over all workers."""
    total = torch.tensor(float(value), device=model.peft_model.device)
    if _get_rank_and_world_size()[1] > 1:
        distributed.all_reduce(total)
    return total.item()
