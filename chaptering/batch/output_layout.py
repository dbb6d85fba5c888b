"""The locations of the files under DEST."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from chaptering import storage
from chaptering.batch.exports import EMBEDDED, EXPORT_SUFFIXES
from chaptering.execution.stage_outputs import compute_fingerprint
from chaptering.media import MEDIA_SUFFIXES

HIGHLIGHTS = "highlights"  # The kind of derived file that is not an export format.

_OUTPUT_PATH_PATTERN = re.compile(r"(?:chapters|errors|exports|highlights|stages)/|report\.json$")
_EMBEDDED_PATH_PATTERN = re.compile(f"exports/{EMBEDDED}/")
_STAGE_OUTPUT_PATTERN = re.compile(r"(.*/)stages/\w+/[0-9a-f]{32}\.json")
# Ids that could escape the directory, collide with another id's file, or be invalid as a path or S3 key.
_UNSAFE_ID_PATTERN = re.compile(r"(?:^|/)(?:\.|/|$)|\.json/|^renamed/|[\\\x00-\x1f\ud800-\udfff]")
_MAX_NAME_BYTES, _MAX_PATH_BYTES = 240, 800


def get_file_name(id: str) -> str:
    """Return `id` if it is a safe path, or else a hashed name. Every record contains its original id."""
    path = id.encode(errors="replace")
    is_too_long = len(path) > _MAX_PATH_BYTES or max(map(len, path.split(b"/"))) > _MAX_NAME_BYTES
    return "renamed/" + compute_fingerprint(id) if is_too_long or _UNSAFE_ID_PATTERN.search(id) else id


def get_text_name(file_name: str) -> str:
    """Return the name of the text record of the result with `file_name`."""
    return f"{compute_fingerprint(file_name)}.json"


def encode_text(text: str) -> bytes:
    """Encode `text` as UTF-8. Undecodable bytes of a file name become JSON escapes."""
    return text.encode(errors="backslashreplace")


def encode_json(fields: dict[str, Any]) -> bytes:
    return encode_text(json.dumps(fields, ensure_ascii=False) + "\n")


def exclude_batch_outputs(files: list[storage.Entry], output_location: str) -> list[storage.Entry]:
    """Return `files` without the outputs of the batch at `output_location`, or of any other batch."""
    roots = {match[1] for file in files if (match := _STAGE_OUTPUT_PATTERN.fullmatch(file.location))}
    roots.add(storage.join(output_location, ""))

    def is_output(location: str) -> bool:
        is_media = storage.get_suffix(location) in MEDIA_SUFFIXES
        pattern = _EMBEDDED_PATH_PATTERN if is_media else _OUTPUT_PATH_PATTERN
        return any(location.startswith(root) and pattern.match(location, len(root)) for root in roots)

    return [file for file in files if not is_output(file.location)]


@dataclass(frozen=True)
class OutputLayout:
    root: str

    def __truediv__(self, name: str) -> str:
        return storage.join(self.root, name)

    def locate_result(self, id: str) -> str:
        return self / f"chapters/{get_file_name(id)}.json"

    def locate_error(self, id: str) -> str:
        return self / f"errors/{get_file_name(id)}.json"

    def locate_highlights(self, id: str) -> str:
        return self / f"highlights/{get_file_name(id)}.json"

    def locate_export(self, id: str, kind: str) -> str:
        return self / f"exports/{kind.partition('.')[0]}/{get_file_name(id)}{EXPORT_SUFFIXES[kind]}"

    def locate_derived_file(self, id: str, kind: str) -> str:
        """Return the location of a file derived from the result. `kind` is an export or `HIGHLIGHTS`."""
        return self.locate_highlights(id) if kind == HIGHLIGHTS else self.locate_export(id, kind)

    def locate_provenance(self, id: str) -> str:
        return self / f"stages/provenance/{compute_fingerprint(id)}.json"

    def locate_text(self, id: str) -> str:
        return storage.join(self.text_directory, get_text_name(get_file_name(id)))

    def list_records(self, directory: str) -> set[str]:
        """Return the file name of each id that has a JSON file in `directory`."""
        names = (file.name for file in storage.list_files(self / directory))
        return {name.removesuffix(".json") for name in names if name.endswith(".json")}

    def list_derived_kinds(self) -> dict[str, tuple[str, ...]]:
        """Return the kinds of derived file that exist, by the file name of their id."""
        kinds: dict[str, tuple[str, ...]] = defaultdict(tuple)
        for file in storage.list_files(self / "exports"):
            directory, _, name = file.name.partition("/")
            kind = directory + storage.get_suffix(name) if directory == EMBEDDED else directory
            if kind in EXPORT_SUFFIXES and name.endswith(EXPORT_SUFFIXES[kind]):
                kinds[name.removesuffix(EXPORT_SUFFIXES[kind])] += (kind,)
        for name in self.list_records(HIGHLIGHTS):
            kinds[name] += (HIGHLIGHTS,)
        return kinds

    def locate_stage_output(self, stage: str, key: str) -> str:
        return self / f"stages/{stage}/{key}.json"

    def locate_marker(self, name: str = "") -> str:
        """Return the location of a completion marker, an empty file that is written last."""
        return self / f"stages/settled/{name}"

    @property
    def text_directory(self) -> str:
        return self / "stages/text"

    @property
    def report(self) -> str:
        return self / "report.json"

    @property
    def table(self) -> str:
        return self / "chapters.parquet"
