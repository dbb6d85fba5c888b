"""Reads a manifest: a table of inputs in CSV, JSON Lines or Parquet."""

import csv
import io
import json
import math
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from posixpath import dirname
from typing import Any, NamedTuple

from pydantic import ConfigDict, TypeAdapter

from chaptering import storage
from chaptering.core.errors import UsageError
from chaptering.core.options import Options
from chaptering.core.redaction import redact_credentials
from chaptering.datasets.language_tags import parse_language_tag
from chaptering.formats.parsing import (
    add_error_context,
    normalize_document,
    wrap_input_errors,
)

MANIFEST_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")

_SOURCE_COLUMNS = ("source", "path", "uri", "url", "s3uri", "media", "video", "file", "filename", "filepath")
_OPTION_COLUMNS = {
    name.replace("_", ""): name for name in ("language", "chapters", "min_length", "context", "glossary")
}
# Parquet has dates, decimals, bytes and NaN, and JSON has none of them.
_METADATA_ADAPTER = TypeAdapter(
    dict[str, Any], config=ConfigDict(ser_json_bytes="base64", ser_json_inf_nan="null")
)
_NO_SOURCE_MESSAGE = "no column names the inputs; call one `source`, or give `bucket` and `key`"
_MAX_HEADER_ROWS = 20  # The header is searched for in this many leading rows.

Records = Iterator[tuple[str, dict[str, Any]]]  # Each record's line or row label, and its fields.


class Row(NamedTuple):
    id: str
    source: str
    transcript: str | None
    options: dict[str, Any] | None = None  # Fields of `Options`.
    metadata: dict[str, Any] | None = None  # The other columns that are not empty.


def read_manifest(location: str) -> list[Row]:
    """Return the distinct rows of the manifest at `location`, with absolute sources."""
    readers = {".parquet": _read_parquet, ".jsonl": _read_json_lines, ".ndjson": _read_json_lines}
    rows: dict[str, Row] = {}
    directory = dirname(location.partition("?")[0] if storage.is_url(location) else location)
    with wrap_input_errors(location):
        for record_label, fields in readers.get(storage.get_suffix(location), _read_delimited)(location):
            with add_error_context(record_label):
                row = _parse_row(fields, directory)
                if (first_row := rows.setdefault(row.id, row)) != row:
                    raise ValueError(
                        f"the id {row.id!r} is taken by an earlier row for {first_row.source}; "
                        "give each row its own `id`"
                    )
    return list(rows.values())


@lru_cache
def _normalize_column_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _has_source_column(columns: Sequence[str]) -> bool:
    names = set(map(_normalize_column_name, columns))
    return bool(names & set(_SOURCE_COLUMNS)) or {"bucket", "key"} <= names


def _is_empty(value: Any) -> bool:
    return value in (None, "") or (isinstance(value, float) and math.isnan(value))  # pandas writes NaN.


def _parse_row(record: dict[str, Any], directory: str) -> Row:
    cells = {name: value for name, value in record.items() if not _is_empty(value)}
    fields = {_normalize_column_name(name): value for name, value in cells.items()}
    if "bucket" in fields and "key" in fields:
        source = f"s3://{fields.pop('bucket')}/{fields.pop('key')}"
    elif source_column := next((name for name in _SOURCE_COLUMNS if name in fields), None):
        source = fields.pop(source_column)
    else:
        raise ValueError("it names no input" if _has_source_column(list(record)) else _NO_SOURCE_MESSAGE)
    transcript, id = fields.pop("transcript", None), fields.pop("id", None)
    options = {option: fields.pop(column) for column, option in _OPTION_COLUMNS.items() if column in fields}
    metadata = {name: value for name, value in cells.items() if _normalize_column_name(name) in fields}
    location = _resolve_location(source, directory)
    root = "" if storage.is_remote(location) else directory + "/"
    default_id = storage.strip_scheme(location).removeprefix(root).lstrip("/")
    return Row(
        default_id if id is None else str(id),
        location,
        transcript and _resolve_location(transcript, directory),
        _parse_options(options) if options else None,
        _METADATA_ADAPTER.dump_python(metadata, mode="json") if metadata else None,
    )


def _parse_options(values: dict[str, Any]) -> dict[str, Any]:
    """Validate the option cells `values` of one row, and return them as fields of `Options`."""
    if isinstance(language := values.get("language"), str):
        values["language"] = parse_language_tag(language) or language
    if isinstance(glossary := values.get("glossary"), str):
        terms = re.split(r"[;\n]" if ";" in glossary else r"[,\n]", glossary)
        values["glossary"] = [term.strip() for term in terms if term.strip()]
    try:
        return Options.parse(values).model_dump(mode="json", exclude_unset=True)
    except UsageError as error:
        raise ValueError(f"{error}; if that column is not an option, rename it") from None


def _resolve_location(path: Any, directory: str) -> str:
    """Validate `path` and return it as an absolute location, resolved against `directory` if relative."""
    if not isinstance(path, str) or "\0" in path or not storage.is_supported(path):
        description = repr(redact_credentials(str(path))[:60])
        raise ValueError(f"{description} is neither a path nor an s3://, http:// or https:// location")
    if storage.is_remote(path) and not storage.is_url(path) and redact_credentials(path) != path:
        raise ValueError(f"{redact_credentials(path)!r} contains credentials; expected s3://BUCKET/KEY")
    return storage.make_absolute(storage.resolve_relative(path, directory))


def _read_delimited(location: str) -> Records:
    text = normalize_document(storage.read_text(location))
    try:
        for delimiter in ",;\t":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            rows = ([cell.strip() for cell in row] for row in reader)
            if header := next(filter(_has_source_column, islice(rows, _MAX_HEADER_ROWS)), None):
                for row in rows:
                    if any(row[len(header) :]):
                        raise ValueError(f"line {reader.line_num}: too many cells; quote any `{delimiter}`")
                    if any(row) and row != header:
                        yield f"line {reader.line_num}", dict.fromkeys(header) | dict(zip(header, row))  # noqa: B905
                return
    except csv.Error as error:
        raise ValueError(f"not valid CSV: {error}") from None
    raise ValueError(_NO_SOURCE_MESSAGE)


def _read_json_lines(location: str) -> Records:
    for row_number, line in enumerate(normalize_document(storage.read_text(location)).split("\n"), 1):
        if line.strip():
            try:
                fields = json.loads(line)
            except json.JSONDecodeError as error:
                raise ValueError(f"line {row_number}: not valid JSON: {error.msg}") from None
            yield f"line {row_number}", fields if isinstance(fields, dict) else {"source": fields}


def _read_parquet(location: str) -> Records:
    from pyarrow.parquet import ParquetFile

    with storage.open_read(location) as file:
        table = ParquetFile(file)
        if not _has_source_column(table.schema_arrow.names):
            raise ValueError(_NO_SOURCE_MESSAGE)
        records = (fields for batch in table.iter_batches() for fields in batch.to_pylist())
        for row_number, fields in enumerate(records, 1):
            yield f"row {row_number}", fields
