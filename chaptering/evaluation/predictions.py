"""Pairs each recording's reference chapters with predictions from files or from a pipeline."""

import json
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

from chaptering import storage
from chaptering.core.errors import InputError
from chaptering.core.options import MAX_CHAPTERS, Options
from chaptering.core.recording import Chapter, Recording
from chaptering.core.settings import Settings
from chaptering.datasets.example import (
    ErrorHandler,
    Example,
    Record,
    Starts,
    build_chapters_from_starts,
    handle_record_errors,
)
from chaptering.datasets.files import list_visible_files
from chaptering.datasets.jsonl import is_json_lines, read_objects


@dataclass(frozen=True)
class PredictionPair:
    id: str
    source: str | None
    duration: float
    reference: list[Chapter]
    predicted: list[Chapter]  # Empty if the prediction is missing.
    fallbacks: Sequence[str] = ()

    @classmethod
    def from_example(
        cls, example: Example, predicted: list[Chapter], fallbacks: Sequence[str] = ()
    ) -> "PredictionPair":
        return cls(example.id, example.source, example.duration, example.chapters, predicted, fallbacks)


class Prediction(Record):
    id: str
    chapters: Starts
    fallbacks: list[str] = []  # noqa: RUF012


def run_pipeline(
    examples: Iterable[Example], settings: Settings, use_reference_starts: bool, on_error: ErrorHandler
) -> Iterator[PredictionPair]:
    """Predict the chapters of `examples`. With `use_reference_starts`, only titles are predicted."""
    from chaptering.execution.pipeline import Pipeline

    pending_pairs: deque[PredictionPair] = deque()

    def iter_recordings() -> Iterator[Recording]:
        for example in examples:
            starts = sorted({chapter.start for chapter in example.chapters if chapter.start < chapter.end})[
                :MAX_CHAPTERS
            ]
            pending_pairs.append(PredictionPair.from_example(example, []))
            yield replace(
                example.recording,
                options=Options(starts=tuple(starts) or (0,) if use_reference_starts else None),
            )

    for recording in Pipeline(settings).run(iter_recordings()):
        if failure := recording.failure:
            error = failure.to_error(recording.source)
            if not isinstance(error, InputError):  # An outage must not be scored as a model error.
                raise error
            on_error(error)
        yield replace(
            pending_pairs.popleft(), predicted=recording.chapters or [], fallbacks=recording.fallbacks
        )


def match_predictions(
    examples: Iterable[Example], location: str, on_error: ErrorHandler
) -> Iterator[PredictionPair]:
    """Match `examples` by id with the predictions at `location`.

    `batch` and `run` use the file name as the id, so a prediction's id may have an additional suffix.
    """
    predictions = _read_predictions(location, on_error)
    predictions_by_stem: dict[str, list[Prediction]] = {}
    for id, prediction in predictions.items():
        predictions_by_stem.setdefault(id.removesuffix(PurePosixPath(id).suffix), []).append(prediction)
    for example in examples:
        match [predictions[example.id]] if example.id in predictions else predictions_by_stem.get(example.id):
            case [prediction]:
                yield PredictionPair.from_example(
                    example,
                    build_chapters_from_starts(prediction.chapters, example.duration),
                    prediction.fallbacks,
                )
            case _:
                yield PredictionPair.from_example(example, [])


def save_predictions(pairs: Iterable[PredictionPair], location: str) -> None:
    records = (
        {
            "schema_version": 1,
            "id": pair.id,
            "chapters": [chapter.to_dict() for chapter in pair.predicted],
            "fallbacks": pair.fallbacks,
        }
        for pair in pairs
    )
    storage.write_bytes(location, "".join(json.dumps(record) + "\n" for record in records).encode())


def _read_predictions(location: str, on_error: ErrorHandler) -> dict[str, Prediction]:
    predictions: dict[str, Prediction] = {}
    for record_location, fields in _read_records(location, on_error):
        with handle_record_errors(record_location, on_error):
            prediction = Prediction.model_validate(fields)
            if predictions.setdefault(prediction.id, prediction) is not prediction:
                raise InputError(record_location, f"duplicate prediction for id {prediction.id!r}")
    return predictions


def _read_records(location: str, on_error: ErrorHandler) -> Iterator[tuple[str, Any]]:
    if storage.stat(location):
        yield from read_objects(location, on_error)
    elif results := [
        file for file in storage.list_files(storage.join(location, "chapters")) if file.name.endswith(".json")
    ]:
        for file in results:
            with handle_record_errors(file.location, on_error):
                yield file.location, json.loads(storage.read_text(file.location))
    elif files := [file for file in list_visible_files(location) if is_json_lines(file.name)]:
        for file in files:
            yield from read_objects(file.location, on_error)
    else:
        raise InputError(location, "no predictions found: expected JSON Lines, or a batch's chapters/*.json")
