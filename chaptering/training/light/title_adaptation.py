"""Adapts the title model to the titles of a back catalog."""

import random
import tempfile
from collections.abc import Sequence
from pathlib import Path

from chaptering import storage
from chaptering.core.settings import RuntimeSettings
from chaptering.datasets.example import Example
from chaptering.models.light.adapters import TITLE_FILES, TITLES_DIRECTORY
from chaptering.models.light.titles import SHIPPED_ADAPTER, load_salience
from chaptering.training.data_order import PromptCompletion
from chaptering.training.light.title_examples import build_title_examples
from chaptering.training.light.titles import build_title_training_settings, export_adapter
from chaptering.training.loop import train_adapter

_HELD_BACK_FRACTION = 0.2
_MIN_TRAINING_TITLES = 16
_MAX_TRAINING_TITLES, _MAX_HELD_BACK_TITLES = 400, 80  # Each takes about half a CPU second.


def adapt_titles(examples: Sequence[Example], output: str, runtime: RuntimeSettings, seed: int) -> str:
    """Train the shipped adapter further on the English titles of `examples`, and return a line of report.

    The result is stored in `output`/titles only if it lowers the loss on held-back episodes.
    """
    episodes = random.Random(seed).sample(examples, len(examples))
    held_back_count = max(1, round(_HELD_BACK_FRACTION * len(episodes)))
    pairs = _collect_pairs(episodes[held_back_count:], _MAX_TRAINING_TITLES)
    validation = _collect_pairs(episodes[:held_back_count], _MAX_HELD_BACK_TITLES)
    if len(pairs) < _MIN_TRAINING_TITLES or not validation:
        _delete_adapter(output)
        return (
            f"Titles: adapting needs {_MIN_TRAINING_TITLES} training titles and 1 held-back title in English "
            f"that use their chapters' words; found {len(pairs)} and {len(validation)}; "
            "keeping the shipped model"
        )
    training = build_title_training_settings(1, SHIPPED_ADAPTER).model_copy(update={"runtime": runtime})
    with tempfile.TemporaryDirectory() as run_directory:
        state = train_adapter(pairs, training, run_directory, validation)
        base_loss, adapted_loss = state.validation[0], state.validation[state.step]
        if is_better := adapted_loss < base_loss:
            export_adapter(Path(run_directory), storage.join(output, TITLES_DIRECTORY))
        else:
            _delete_adapter(output)
    choice = "using the adapted model" if is_better else "keeping the shipped model"
    return (
        f"Titles: loss on held-back episodes is {base_loss:.2f} before and {adapted_loss:.2f} after; {choice}"
    )


def _collect_pairs(episodes: Sequence[Example], max_count: int) -> list[PromptCompletion]:
    return build_title_examples(episodes, load_salience(), max_count)[:max_count]


def _delete_adapter(output: str) -> None:
    """Delete the files that an earlier run stored in `output`."""
    for name in TITLE_FILES:
        storage.delete(storage.join(output, name))
