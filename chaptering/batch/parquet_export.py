"""The Parquet table that has one row for each chapter under DEST."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

import pyarrow as pa
from pyarrow.parquet import ParquetFile, ParquetWriter

from chaptering import storage
from chaptering.batch.chapter_text import TextRecord
from chaptering.batch.output_layout import OutputLayout, encode_json, encode_text, get_text_name
from chaptering.core.errors import InputError
from chaptering.core.result import Result
from chaptering.execution.retry import call_with_retry
from chaptering.execution.stage_outputs import compute_fingerprint

Item = TypeVar("Item")
Value = TypeVar("Value")

SCHEMA = pa.schema(
    {"id": pa.string(), "source": pa.string(), "duration": pa.float64(), "language": pa.string()}
    | {"number": pa.int32(), "start": pa.float64(), "end": pa.float64()}
    | {"title": pa.string(), "summary": pa.string()}
    | {"revision": pa.string()}  # Of the result's file, so that the next run reads only those that changed.
    | {"fallback_count": pa.int32()}  # Of the whole result.
    | {"text": pa.string(), "metadata": pa.string(), "made_by": pa.string()}  # The last two are JSON.
    | {"processed_at": pa.timestamp("us", "UTC")},
    metadata={"schema_version": "1"},
)
_THREAD_COUNT = 32
_FILES_PER_GROUP = 500  # With their text, about 30 MB.
_ROWS_PER_BATCH = 8192


def map_with_retry(
    operation: Callable[[Item], Value], items: Sequence[Item], retry_timeout_seconds: float
) -> Iterator[list[Value]]:
    """Apply `operation` to `items` on threads, retrying transient errors, and yield groups of results."""
    with ThreadPoolExecutor(_THREAD_COUNT) as executor:
        for offset in range(0, len(items), _FILES_PER_GROUP):
            group = items[offset : offset + _FILES_PER_GROUP]
            yield list(
                executor.map(
                    lambda item: call_with_retry(lambda: operation(item), retry_timeout_seconds), group
                )
            )


def write_table(layout: OutputLayout, retry_timeout_seconds: float) -> Counter[int]:
    """Update the table from `chapters/`, and return the number of results for each `fallback_count`."""
    result_locations = _list_result_locations(layout)
    fallback_counts = dict(_read_fallback_counts(layout.table))
    if fallback_counts and fallback_counts.keys() == result_locations.keys():
        return Counter(fallback_counts.values())
    fallback_counts = {}
    with storage.atomic_write(layout.table) as path, ParquetWriter(path, SCHEMA, compression="zstd") as table:

        def write_rows(rows: pa.RecordBatch) -> None:
            table.write_batch(rows)
            fallback_counts.update(_get_fallback_counts(rows))

        for batch in _iter_existing_batches(layout.table):
            revisions = batch["revision"].to_pylist()
            write_rows(batch.filter([revision in result_locations for revision in revisions]))
        unread_items = [item for item in result_locations.items() if item[0] not in fallback_counts]
        for group in map_with_retry(
            lambda item: _read_rows(item[0], *item[1]), unread_items, retry_timeout_seconds
        ):
            write_rows(pa.RecordBatch.from_pylist([row for rows in group for row in rows], SCHEMA))
    return Counter(fallback_counts.values())


def _list_result_locations(layout: OutputLayout) -> dict[str, tuple[str, str | None]]:
    """Return the locations of each result and of its text record, by the revision of the two files."""
    texts = {file.name: file for file in storage.list_files(layout.text_directory)}
    locations = {}
    for file in storage.list_files(layout / "chapters"):
        if file.name.endswith(".json"):
            text = texts.get(get_text_name(file.name.removesuffix(".json")))
            revision = compute_fingerprint(
                file.name, file.size, file.version, *([text.version] if text else [])
            )
            locations[revision] = (file.location, text.location if text else None)
    return locations


def _get_fallback_counts(rows: pa.RecordBatch) -> Iterator[tuple[str, int]]:
    return zip(rows["revision"].to_pylist(), rows["fallback_count"].to_pylist(), strict=True)


def _read_fallback_counts(location: str) -> Iterator[tuple[str, int]]:
    for batch in _iter_existing_batches(location, ["revision", "fallback_count"]):
        yield from _get_fallback_counts(batch)


def _iter_existing_batches(location: str, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
    if storage.stat(location):
        with storage.open_read(location) as file, suppress(pa.ArrowInvalid):
            if (table := ParquetFile(file)).schema_arrow.equals(SCHEMA):
                yield from table.iter_batches(_ROWS_PER_BATCH, columns=columns)


def _read_rows(revision: str, result_location: str, text_location: str | None) -> list[dict[str, Any]]:
    try:
        result = Result.from_dict(json.loads(storage.read_bytes(result_location)))
    except (InputError, ValueError, KeyError, TypeError, AttributeError):  # Deleted, or not a result.
        return []
    text_record = None
    with suppress(InputError, ValueError):
        if text_location:
            text_record = TextRecord.model_validate_json(storage.read_bytes(text_location))
    result_fields = {
        "id": encode_text(result.id),
        "source": encode_text(result.source),
        "duration": result.duration,
        "language": result.language,
        "revision": revision,
        "fallback_count": len(result.fallbacks),
        "metadata": encode_json(result.metadata).rstrip() if result.metadata else None,
        "made_by": encode_json(result.made_by).rstrip(),
        "processed_at": text_record and text_record.processed_at,
    }
    return [
        result_fields
        | {
            "number": number,
            "start": chapter.start,
            "end": chapter.end,
            "title": chapter.title,
            "summary": chapter.summary,
            "text": text_record and text_record.get_text(chapter),
        }
        for number, chapter in enumerate(result.chapters, 1)
    ]
