"""Retrain the light models. An interrupted run resumes from the checkpoints in its directory."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from chaptering.core.console import run_app
from chaptering.models.light import WEIGHTS_DIRECTORY

_TITLES_PER_HOUR = 6.8  # Usable for training, in most shows.

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def retrain_models(
    dataset: Annotated[
        str, typer.Argument(metavar="DATASET", help="A dataset of transcripts with their chapters.")
    ],
    output_directory: Annotated[
        Path, typer.Argument(metavar="DIRECTORY", help="For checkpoints, and for the new weights/.")
    ],
    fresh: Annotated[bool, typer.Option("--fresh", help="Do not start from the shipped weights.")] = False,
    taggers: Annotated[int, typer.Option(min=0, help="Taggers to add; 0 keeps the shipped ones.")] = 3,
    tagger_epochs: Annotated[int, typer.Option(min=1)] = 3,
    hours_per_show: Annotated[
        float, typer.Option("--hours-a-show", min=0.01, help="The taggers' maximum per show.")
    ] = 130,
    titles_per_show: Annotated[
        int, typer.Option("--titles-a-show", min=0, help="0 keeps the shipped title model.")
    ] = 800,
    title_epochs: Annotated[int, typer.Option(min=1)] = 1,
) -> None:
    """Train the light preset's models further. To use them, copy DIRECTORY/weights over the package's."""
    from chaptering.datasets.chapter_dataset import read_dataset
    from chaptering.models.light.salience import Salience
    from chaptering.models.light.tagger import Ensemble
    from chaptering.training.light.boundaries import train_boundaries
    from chaptering.training.light.corpus import balance_by_show
    from chaptering.training.light.salience import train_salience
    from chaptering.training.light.text_classifiers import train_text_classifiers
    from chaptering.training.light.title_examples import build_title_examples
    from chaptering.training.light.titles import build_title_training_settings, train_titles

    examples = list(read_dataset(dataset))
    weights_directory = output_directory / "weights"
    shutil.copytree(WEIGHTS_DIRECTORY, weights_directory, copy_function=shutil.copyfile, dirs_exist_ok=True)
    if fresh:
        train_text_classifiers(examples, weights_directory)
    if taggers:
        base = None if fresh else Ensemble.load(WEIGHTS_DIRECTORY / "boundaries.safetensors")
        tagger_examples = balance_by_show(examples, hours_per_show)
        ensemble = train_boundaries(
            tagger_examples, taggers, tagger_epochs, output_directory / "taggers", base
        )
        ensemble.save(str(weights_directory / "boundaries.safetensors"))
    if titles_per_show:
        hours = titles_per_show / _TITLES_PER_HOUR
        # AMI's titles come from a fixed list.
        titled_examples = [example for example in balance_by_show(examples, hours) if example.source != "ami"]
        if fresh:
            train_salience(titled_examples).save(weights_directory / "salience.safetensors")
        pairs = build_title_examples(
            titled_examples, Salience.load(weights_directory / "salience.safetensors"), titles_per_show
        )
        print(f"training the title model on {len(pairs)} titles", flush=True)
        training = build_title_training_settings(
            title_epochs, None if fresh else WEIGHTS_DIRECTORY / "titles"
        )
        train_titles(pairs, training, output_directory / "titles", weights_directory / "titles")
    print(f"the new weights are in {weights_directory}")


if __name__ == "__main__":
    run_app(app, "python -m chaptering.training.light")
