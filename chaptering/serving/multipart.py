"""Parses a multipart form as a stream, writing its files to the store without buffering them."""

import hashlib
from collections.abc import Callable
from contextlib import ExitStack
from typing import BinaryIO

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.exceptions import HTTPException

from chaptering import storage
from chaptering.serving.store import translate_store_errors

_FILE_PARTS = ("file", "transcript")
_MAX_FIELD_BYTES = 100_000  # The total over all non-file fields.


class MultipartForm:
    """A streaming form parser. `get_location` maps a part name and a file name to a store location.

    With `hash_files`, `file_hashes` holds the SHA-256 of each file, by part.
    """

    def __init__(self, content_type: str, get_location: Callable[[str, str], str], hash_files: bool) -> None:
        self.fields: list[tuple[str, bytearray]] = []
        self.files: dict[str, tuple[str, str]] = {}  # By part: the file's name, and its location.
        self.file_hashes: dict[str, hashlib._Hash] = {}
        self._hash_files = hash_files
        self._part_name = ""
        self._get_location = get_location
        self._header = bytearray()
        self._disposition = b""
        self._field_bytes = 0
        self._file: BinaryIO | None = None
        self._open_files = ExitStack()
        self._is_complete = False
        if not (boundary := parse_options_header(content_type)[1].get(b"boundary")):
            raise HTTPException(400, "the multipart Content-Type names no boundary")
        try:
            self._parser = MultipartParser(
                boundary,
                {
                    "on_header_field": lambda data, start, end: self._header.extend(data[start:end]),
                    "on_header_value": self._on_header_value,
                    "on_header_end": self._header.clear,
                    "on_headers_finished": self._begin_part,
                    "on_part_data": self._on_data,
                    "on_end": lambda: setattr(self, "_is_complete", True),
                },
            )
        except FormParserError as error:
            raise HTTPException(400, f"not a valid form: {error}") from error

    @translate_store_errors()
    def write(self, chunk: bytes) -> None:
        try:
            self._parser.write(chunk)
        except FormParserError as error:
            raise HTTPException(400, f"not a valid form: {error}") from error

    @translate_store_errors()
    def finish(self) -> None:
        """Commit the uploaded files to the store."""
        if not self._is_complete:
            raise HTTPException(400, "the form ends before its last boundary, so the upload is incomplete")
        self._open_files.close()

    def discard(self, error: BaseException) -> None:
        self._open_files.__exit__(type(error), error, None)

    def _on_header_value(self, data: bytes, start: int, end: int) -> None:
        if self._header.lower() == b"content-disposition":
            self._disposition += data[start:end]

    def _begin_part(self) -> None:
        parameters = parse_options_header(self._disposition)[1]
        part_name, file_name = (
            parameters.get(parameter, b"").decode(errors="replace") for parameter in (b"name", b"filename")
        )
        self._disposition, self._file, self._part_name = b"", None, part_name
        if not file_name:
            self._count_field_bytes(len(part_name) + 1)
            self.fields.append((part_name, bytearray()))
        elif part_name not in _FILE_PARTS or part_name in self.files:
            raise HTTPException(422, "send one file as `file` and, if it has one, its `transcript`")
        else:
            self.files[part_name] = file_name, self._get_location(part_name, file_name)
            path = self._open_files.enter_context(storage.atomic_write(self.files[part_name][1]))
            self._file = self._open_files.enter_context(path.open("wb"))
            self.file_hashes[part_name] = hashlib.sha256()

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        if self._file:
            self._file.write(memoryview(data)[start:end])
            if self._hash_files:
                self.file_hashes[self._part_name].update(memoryview(data)[start:end])
        else:
            self._count_field_bytes(end - start)
            self.fields[-1][1].extend(data[start:end])

    def _count_field_bytes(self, byte_count: int) -> None:
        self._field_bytes += byte_count
        if self._field_bytes > _MAX_FIELD_BYTES:
            raise HTTPException(
                413, f"the form's fields exceed {_MAX_FIELD_BYTES} bytes; a file needs a file name"
            )
