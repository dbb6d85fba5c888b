"""Adapt the light models to a back catalog under Ray Train, and write their settings file."""

from collections.abc import Callable, Sequence
from functools import partial

from chaptering import storage
from chaptering.core.errors import InputError, UsageError
from chaptering.core.settings import Settings
from chaptering.datasets.chapter_dataset import ChapterDataset
from chaptering.datasets.example import ErrorHandler, Example
from chaptering.execution.ray_session import configure_ray_data, open_ray_session
from chaptering.models.light.adapters import BOUNDARIES_FILE, list_adapter_files
from chaptering.training.checkpoints import CHECKPOINT_FILE
from chaptering.training.finetune import write_settings
from chaptering.training.sampling import ExampleMetadata, balance_by_show

MIN_EPISODES = 5
DEFAULT_MAX_EPISODES = 100


def adapt_light_models(
    dataset: ChapterDataset,
    output: str,
    settings: Settings,
    on_error: ErrorHandler,
    log: Callable[[str], None],
    limit: int | None = None,
    seed: int = 0,
) -> None:
    """Write to `output` the weights that improve on the shipped ones, and a settings file that uses them."""
    if storage.stat(storage.join(output, CHECKPOINT_FILE)):
        raise UsageError(f"{output} holds an LLM's training run; choose another output")
    items = balance_by_show(map(ExampleMetadata.from_example, dataset.read(on_error)), seed)[
        : limit or DEFAULT_MAX_EPISODES
    ]
    _validate_episode_count(len(items), dataset)
    selected_ids = {item.id for item in items}
    examples = [
        example for example in dataset.read(lambda reported_error: None) if example.id in selected_ids
    ]
    with open_ray_session():
        from chaptering.training.launch import launch_workers, plan_workers
        from chaptering.training.preparation import build_ray_dataset, run_stages

        configure_ray_data()
        workers = plan_workers(settings.runtime, 1)
        if any(item.needs_transcript for item in items):
            log("Transcribing the episodes that have no transcript")
            directory = storage.join(output, "prepared")
            rows = run_stages(
                build_ray_dataset(examples), settings, "transcribe", directory, workers, on_error
            )
            examples = [Example.model_validate_json(row["example"]) for row in rows.iter_rows()]
        examples = sorted(
            (example for example in examples if example.recording.has_speech), key=lambda example: example.id
        )
        _validate_episode_count(len(examples), dataset)
        hours = sum(example.duration for example in examples) / 3600
        log(f"Adapting to {len(examples)} episodes, {hours:.1f} hours")
        for line in launch_workers(partial(adapt_weights, examples, output, settings, seed), output, workers):
            log(line)
    write_settings(
        settings.with_overrides(writer={"adapter": "." if list_adapter_files(output) else None}), output
    )


def adapt_weights(examples: Sequence[Example], output: str, settings: Settings, seed: int) -> list[str]:
    """Adapt each model, store those that improve in `output`, and return a line of report for each."""
    from chaptering.models.light.boundaries import load_boundary_model
    from chaptering.training.light.boundary_adaptation import adapt_boundaries
    from chaptering.training.light.title_adaptation import adapt_titles

    model, base_f1, adapted_f1 = adapt_boundaries(load_boundary_model(settings.runtime, None), examples, seed)
    location = storage.join(output, BOUNDARIES_FILE)
    if adapted_f1 > base_f1:
        model.save(location)
    else:
        storage.delete(location)  # An earlier run's.
    choice = "using the adapted model" if adapted_f1 > base_f1 else "keeping the shipped model"
    return [
        f"Starts: F1 on held-back episodes is {base_f1:.1f} before and {adapted_f1:.1f} after; {choice}",
        adapt_titles(examples, output, settings.runtime, seed),
    ]


def _validate_episode_count(count: int, dataset: ChapterDataset) -> None:
    if count < MIN_EPISODES:
        raise InputError(
            dataset.location, f"adapting needs at least {MIN_EPISODES} episodes with speech; found {count}"
        )
