"""Names for the outputs of several recordings in one directory, which stay the same between runs."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from chaptering import storage
from chaptering.core.errors import ErrorCode, InputError

_RECORD_DIRECTORY = ".chaptering"
_SCHEMA_VERSION = 1


class OutputDirectory:
    """Gives each source a name that no other source has, in this run or an earlier one.

    The record `.chaptering/NAME.json` holds the SHA-256 of the source's location and of each file written.
    """

    def __init__(self, location: str, source_paths: Mapping[str, str], keep_extension: bool = False) -> None:
        """`source_paths` maps each source's unique key to the path that its name derives from."""
        self.location = location
        candidates = {key: _list_names(key, path, keep_extension) for key, path in source_paths.items()}
        counts = Counter(name for names in candidates.values() for name in set(map(str.casefold, names)))
        self.names = {key: self._select_name(key, names, counts) for key, names in candidates.items()}

    def is_generated(self, key: str, file_name: str) -> bool:
        """Return whether the existing file `file_name` was written for `key`, and is unchanged since."""
        content = storage.read_bytes(storage.join(self.location, file_name))
        return self._read_record(self.names[key]).get("files", {}).get(file_name) == _compute_digest(content)

    def write_files(self, key: str, contents: Mapping[str, bytes]) -> None:
        """Write `contents`, by file name, and record that the name belongs to `key`."""
        name, source_digest = self.names[key], _compute_digest(key)
        record = self._read_record(name)
        if record.get("source", source_digest) != source_digest:
            cause = f"a concurrent run wrote another input's output as {name}; run again"
            raise InputError(self.location, cause, ErrorCode.ID_CONFLICT)
        digests = record.get("files", {})
        for file_name, content in contents.items():
            storage.write_output(storage.join(self.location, file_name), content)
            digests[file_name] = _compute_digest(content)
        record = {"schema_version": _SCHEMA_VERSION, "source": source_digest, "files": digests}
        storage.write_bytes(self._locate_record(name), json.dumps(record).encode())

    def _select_name(self, key: str, names: list[str], counts: Counter[str]) -> str:
        owners = {name: self._read_record(name).get("source") for name in names}
        previous_names = [name for name in names if owners[name] == _compute_digest(key)]
        unused_names = [name for name in names if not owners[name] and counts[name.casefold()] == 1]
        return [*previous_names, *unused_names, names[-1]][0]

    def _locate_record(self, name: str) -> str:
        return storage.join(self.location, _RECORD_DIRECTORY, f"{name.casefold()}.json")

    def _read_record(self, name: str) -> dict[str, Any]:
        location = self._locate_record(name)
        try:
            return json.loads(storage.read_bytes(location)) if storage.is_visible(location) else {}
        except ValueError:
            raise InputError(location, "the record is not valid JSON; delete it") from None


def _list_names(key: str, source_path: str, keep_extension: bool) -> list[str]:
    """Return candidate names in order of preference: `audio`, `e1-audio`, `audio.srt`, `audio-1f2e3d4c`."""
    path = PurePosixPath(source_path)
    base = path.name if keep_extension else path.stem
    names = [base, f"{path.parent.name}-{base}".lstrip(".-"), path.name]
    names = [name for name in dict.fromkeys(names) if 0 < len(name.encode(errors="replace")) <= 230]
    return [*names, f"{base[:50]}-{_compute_digest(key)[:8]}"]


def _compute_digest(content: str | bytes) -> str:
    return hashlib.sha256(
        content.encode(errors="backslashreplace") if isinstance(content, str) else content
    ).hexdigest()
