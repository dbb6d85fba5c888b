import math
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from chaptering import storage
from chaptering.cli.arguments import Config, build_settings
from chaptering.cli.commands.evaluate import (
    Captions,
    MaxDuration,
    MinDuration,
    RecordErrorReporter,
    open_dataset,
)
from chaptering.cli.output import check_outputs
from chaptering.core.console import console
from chaptering.core.errors import UsageError
from chaptering.core.settings import Settings
from chaptering.training.settings import TrainingSettings

_DEFAULT_PRESET = "chapter-llama"


def _build_training_option(name: str, help: str) -> Any:
    default = TrainingSettings.model_fields[name].default
    return Option(help=help, show_default=default is not None and str(default), rich_help_panel="Training")


def train(
    dataset: Annotated[str, Argument(metavar="DATASET", help="Chaptered recordings, as for evaluate.")],
    output: Annotated[
        str, Option("--output", "-o", metavar="DIRECTORY", help="Local or s3://. A run resumes.")
    ],
    llm: Annotated[
        str | None, Option(metavar="NAME", help="The model to adapt; the paper's by default.")
    ] = None,
    model: Annotated[str | None, Option(metavar="PRESET", help="The preset whose writer to adapt.")] = None,
    config: Config = None,
    recipe: Annotated[
        bool, Option("--recipe", help="Train a frame selector, caption, train a writer.")
    ] = False,
    validation: Annotated[
        str | None, Option(metavar="DATASET", help="By default 1 in 19 is held out.")
    ] = None,
    limit: Annotated[
        int | None, Option(min=1, metavar="N", help="Use N, balanced by length and show.")
    ] = None,
    min_duration: MinDuration = None,
    max_duration: MaxDuration = None,
    captions: Captions = None,
    workers: Annotated[int | None, Option(min=1, metavar="N", help="By default, one for each GPU.")] = None,
    gpu: Annotated[bool, Option("--gpu", help="Request GPUs even if the cluster has none yet.")] = False,
    minutes: Annotated[float | None, Option(min=0, help="Save and stop after this long.")] = None,
    epochs: Annotated[int | None, _build_training_option("epochs", "Passes over the data.")] = None,
    batch_size: Annotated[
        int | None, _build_training_option("batch_size", "Examples per step on each worker.")
    ] = None,
    learning_rate: Annotated[
        float | None, _build_training_option("learning_rate", "AdamW's peak rate.")
    ] = None,
    schedule: Annotated[str | None, _build_training_option("schedule", "constant, linear or cosine.")] = None,
    warmup_steps: Annotated[
        int | None, _build_training_option("warmup_steps", "Steps to reach the peak rate.")
    ] = None,
    rank: Annotated[int | None, _build_training_option("rank", "LoRA's rank.")] = None,
    alpha: Annotated[int | None, _build_training_option("alpha", "LoRA's scale.")] = None,
    dropout: Annotated[float | None, _build_training_option("dropout", "LoRA's dropout.")] = None,
    modules: Annotated[
        str | None, _build_training_option("modules", "all-linear, or names such as q_proj,v_proj.")
    ] = None,
    start_from: Annotated[
        str | None, _build_training_option("start_from", "An adapter to initialize from.")
    ] = None,
    checkpoint_steps: Annotated[
        int | None, _build_training_option("checkpoint_steps", "Steps between checkpoints.")
    ] = None,
    seed: Annotated[
        int | None, _build_training_option("seed", "For the choice and order of the data.")
    ] = None,
) -> None:
    """Adapt the light models or fine-tune an LLM to chaptered recordings, under Ray Train."""
    values = {name: value for name, value in locals().items() if name in TrainingSettings.model_fields}
    from chaptering.training.finetune import SETTINGS_FILE, Finetuning

    settings = _build_base_settings(model, config, llm)
    check_outputs([storage.join(output, SETTINGS_FILE)], [dataset, validation, config])
    error_reporter = RecordErrorReporter()
    if settings.writer.engine == "light":
        from chaptering.training.light.adaptation import adapt_light_models

        values |= {
            "recipe": recipe or None,
            "gpu": gpu or None,
            "validation": validation,
            "workers": workers,
            "minutes": minutes,
        }
        if flags := [
            f"--{name.replace('_', '-')}"
            for name in values
            if name not in ("model", "seed") and values[name] is not None
        ]:
            raise UsageError(f"{', '.join(flags)}: only for an LLM, not for the light models")
        episodes = open_dataset(dataset, min_duration, max_duration, captions)
        adapt_light_models(
            episodes, storage.make_absolute(output), settings, error_reporter, console.print, limit, seed or 0
        )
        console.print("Finished. Give this file to --config:")
        print(storage.join(output, SETTINGS_FILE))
        raise Exit(1 if error_reporter.count else 0)
    runtime = settings.with_overrides(runtime={"device": "cuda"}).runtime if gpu else settings.runtime
    values |= {"model": settings.writer.model, "runtime": runtime}
    if modules and modules != "all-linear":
        values["modules"] = modules.replace(",", " ").split()
    if start_from and Path(start_from).exists():
        values["start_from"] = storage.make_absolute(start_from)
    progress = Finetuning(
        open_dataset(dataset, min_duration, max_duration, captions),
        storage.make_absolute(output),
        settings,
        TrainingSettings.parse({name: value for name, value in values.items() if value is not None}),
        error_reporter,
        console.print,
        open_dataset(validation, min_duration, max_duration, captions) if validation else None,
        limit,
        recipe,
        workers,
        math.inf if minutes is None else minutes,
    ).run()
    if progress.is_finished:
        console.print(f"Finished: {progress}. Give this file to --config:")
        print(storage.join(output, SETTINGS_FILE))
    else:
        console.print(f"Out of time at {progress}. Run the same command to resume.")
    raise Exit(1 if error_reporter.count else 0)


def _build_base_settings(preset: str | None, config: str | None, llm: str | None) -> Settings:
    settings = build_settings(preset or (None if config or llm else _DEFAULT_PRESET), config, llm, None)
    writer = settings.writer
    if writer.engine == "openai":
        raise UsageError(f"the {writer.engine} writer cannot be fine-tuned here; name a model with --llm")
    if writer.model and Path(writer.model).is_dir():
        return settings.with_overrides(writer={"model": str(Path(writer.model).resolve())})
    return settings
