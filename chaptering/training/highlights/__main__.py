"""`python -m chaptering.training.highlights`: train a highlights model, or benchmark a recipe."""

import json
from pathlib import PurePosixPath
from typing import Annotated

from typer import Argument, Option, Typer, echo

from chaptering import storage
from chaptering.core.console import run_app
from chaptering.training.highlights.benchmark import Benchmark, format_benchmark_summary, run_on_workers
from chaptering.training.highlights.dataset import read_videos
from chaptering.training.highlights.metrics import F1Reduction
from chaptering.training.highlights.recipes import PRESETS, load_recipe

app = Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

Dataset = Annotated[str, Argument(help="An h5 file in the layout of SumMe and TVSum, local or s3://.")]
Output = Annotated[str, Option("--output", "-o", metavar="DIRECTORY", help="Local or s3://.")]
RecipeName = Annotated[str, Option("--recipe", metavar="NAME", help=f"{', '.join(PRESETS)}, or a YAML file.")]


@app.command()
def train(
    dataset: Dataset, output: Output, recipe: RecipeName = "small", seed: Annotated[int, Option(min=0)] = 0
) -> None:
    """Train one model on every video, and print the location of its weights."""
    loaded_recipe, dataset = load_recipe(recipe), storage.make_absolute(dataset)
    weights_location = storage.join(storage.make_absolute(output), "hisum.safetensors")
    read_videos(dataset)  # Validate the dataset before a worker starts.

    def train_on_worker(rank: int, world_size: int, device: str) -> None:
        from chaptering.training.highlights.trainer import train_summarizer

        storage.write_bytes(
            weights_location,
            train_summarizer(read_videos(dataset), loaded_recipe, seed, device).cpu().to_bytes(),
        )

    run_on_workers(train_on_worker, output, 1)
    echo(weights_location)


@app.command()
def evaluate(
    dataset: Dataset,
    output: Output,
    splits: Annotated[
        str | None, Option(metavar="FILE", help="JSON folds; by default, every fifth video.")
    ] = None,
    recipe: RecipeName = "small",
    seeds: Annotated[int, Option(min=1, help="Trials on each fold.")] = 5,
    against: Annotated[
        F1Reduction | None,
        Option(help="How to reduce the annotators' F1 scores; best if the file name contains SumMe."),
    ] = None,
    levels: Annotated[bool, Option("--levels", help="Also train models with fewer levels.")] = False,
    design: Annotated[bool, Option("--design", help="Score validation videos, to choose a recipe.")] = False,
    workers: Annotated[int | None, Option(min=1, metavar="N", help="By default, one for each GPU.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with each fold's scores.")] = False,
) -> None:
    """Train and score a recipe on each fold with each seed. Finished trials are stored, so a run resumes."""
    against = against or ("best" if "summe" in PurePosixPath(dataset).name.lower() else "mean")
    locations = (
        storage.make_absolute(dataset),
        splits and storage.make_absolute(splits),
        storage.make_absolute(output),
    )
    benchmark = Benchmark(*locations, load_recipe(recipe), against, seeds, levels, design)
    fold_count = len(benchmark.load_folds())
    if trials := benchmark.find_missing_trials(fold_count):
        run_on_workers(
            lambda rank, world_size, device: benchmark.run_trials(trials[rank::world_size], device),
            output,
            workers,
        )
    summary = benchmark.summarize_trials(fold_count)
    echo(json.dumps(summary) if as_json else format_benchmark_summary(summary))


if __name__ == "__main__":
    run_app(app, "python -m chaptering.training.highlights")
