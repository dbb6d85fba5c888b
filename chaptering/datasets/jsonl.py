"""Streams plain or gzipped JSON Lines."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator
from typing import Any

from chaptering import storage
from chaptering.core.errors import InputError
from chaptering.core.redaction import strip_secrets
from chaptering.datasets.example import ErrorHandler, handle_record_errors

_SUFFIXES = (".jsonl", ".jsonl.gz", ".ndjson", ".ndjson.gz")


def is_json_lines(location: str) -> bool:
    return strip_secrets(location).lower().endswith(_SUFFIXES)


def read_objects(location: str, on_error: ErrorHandler) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each line's location, as `file:line`, and its JSON object."""
    for index, (line_location, line) in enumerate(_read_lines(location, on_error)):
        if index == 0 and (line == "{" or line.startswith("[")):
            on_error(InputError(location, "not JSON Lines: expected one object on each line"))
            return
        with handle_record_errors(line_location, on_error):
            try:
                line.encode()
            except UnicodeEncodeError:
                raise InputError(line_location, "not UTF-8 text") from None
            fields = json.loads(line)
            if not isinstance(fields, dict):
                raise InputError(line_location, "expected a JSON object")
            yield line_location, fields


def _read_lines(location: str, on_error: ErrorHandler) -> Iterator[tuple[str, str]]:
    line_number = 0
    with storage.open_read(location) as file:
        stream: Any = gzip.GzipFile(fileobj=file) if storage.get_suffix(location) == ".gz" else file
        try:
            encoding = json.detect_encoding(stream.peek(4)[:4])
            for line_number, line in enumerate(io.TextIOWrapper(stream, encoding, "surrogateescape"), 1):
                if line := line.strip().removeprefix("\ufeff"):
                    yield f"{location}:{line_number}", line
        except (gzip.BadGzipFile, EOFError, zlib.error, UnicodeError) as error:
            on_error(
                InputError(f"{location}:{line_number + 1}", f"the file is corrupt from this line on: {error}")
            )
