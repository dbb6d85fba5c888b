"""A worker's reads and writes under DEST."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TypeVar

from chaptering import storage
from chaptering.batch.chapter_text import TextRecord
from chaptering.batch.config import BatchConfig
from chaptering.batch.existing_chapters import EXISTING_WRITER
from chaptering.batch.exports import EMBEDDED, TRANSCRIPT_EXPORTS, write_embedded_copy
from chaptering.batch.markers import FAILED_SUFFIX, format_done_marker
from chaptering.batch.output_layout import HIGHLIGHTS, OutputLayout, encode_json, encode_text
from chaptering.batch.plan import Task
from chaptering.batch.provenance import Provenance, read_provenance
from chaptering.core.errors import ErrorCode, InputError, SetupError
from chaptering.core.recording import Recording
from chaptering.core.redaction import strip_secrets
from chaptering.core.result import Result
from chaptering.execution.pipeline import build_result
from chaptering.execution.retry import call_with_retry
from chaptering.execution.revisions import Revisions, is_outdated
from chaptering.execution.stage_outputs import dump_stage_output, parse_stage_output
from chaptering.formats.chapters import FORMATS, format_chapters
from chaptering.formats.transcripts import Transcript, format_transcript
from chaptering.stages.base import Stage
from chaptering.stages.highlight import format_highlights_json

Value = TypeVar("Value")
Files = dict[str, bytes | Path]  # By location, the content or a temporary file that has it.

ERROR_SCHEMA_VERSION = 1


class OutputStore:
    def __init__(self, job: BatchConfig) -> None:
        self._job = job
        self._layout = OutputLayout(job.output_location)

    def read_provenance(self, task: Task) -> Provenance | None:
        if not (task.has_result or task.has_error):
            return None
        return self._call_storage(lambda: read_provenance(self._layout, task.input.id))

    def restore_stage_output(
        self, stage: Stage, key: str, recording: Recording, revisions: Revisions
    ) -> Revisions | None:
        """Set the fields of `recording` from the stored output of `stage`, and return its model revisions.

        Returns None if the output is missing, damaged, or from other revisions than `revisions`.
        """
        location = self._layout.locate_stage_output(stage.name, key)
        content = self._call_storage(lambda: storage.read_bytes(location) if storage.stat(location) else b"")
        if not (output := parse_stage_output(stage, content)):
            return None
        fields, stored_revisions = output
        is_legacy_fallback = stored_revisions is None and fields["fallbacks"] != recording.fallbacks
        if stage.name == "write" and is_legacy_fallback and self._job.retries_legacy_fallbacks:
            return None
        if is_outdated(stored_revisions or {}, revisions):
            return None
        vars(recording).update(fields)
        recording.media = recording.media and recording.source  # The input may have moved since.
        return stored_revisions or {}

    def save_stage_output(self, stage: Stage, key: str, recording: Recording, revisions: Revisions) -> None:
        recording = replace(recording, media=recording.media and strip_secrets(recording.media))
        content = encode_json(dump_stage_output(stage, recording, revisions))
        self._call_storage(
            lambda: storage.write_bytes(self._layout.locate_stage_output(stage.name, key), content)
        )

    def build_output_files(
        self,
        task: Task,
        recording: Recording,
        is_same_content: bool,
        has_existing_chapters: bool,
        temporary_directory: Path,
    ) -> Files:
        """Return the result of `recording` and then its derived files, including those of earlier runs.

        `is_same_content` says that the stored files are from the same version of the input.
        """
        result, id = build_result(recording, self._job.settings), recording.id
        if has_existing_chapters:
            result = replace(result, made_by=result.made_by | {"writer": EXISTING_WRITER})
        kinds = sorted({*self._job.export_formats, *task.derived_kinds})
        copies: Files = {}
        if recording.media and (self._job.embed or any(kind.startswith(EMBEDDED) for kind in kinds)):
            try:
                path = write_embedded_copy(recording, temporary_directory)
                copies[self._layout.locate_export(id, EMBEDDED + path.suffix)] = path
            except InputError as error:
                result = replace(result, fallbacks=[*result.fallbacks, f"no embedded copy: {error.cause}"])
        files: Files = {
            self._layout.locate_text(id): TextRecord.from_recording(recording).model_dump_json().encode(),
            self._layout.locate_result(id): encode_json(result.to_dict()),
        }
        for kind, text in _format_exports(result, recording, kinds):
            files[self._layout.locate_export(id, kind)] = encode_text(text)
        files |= copies
        if recording.highlights:
            files[self._layout.locate_highlights(id)] = encode_text(format_highlights_json(recording) + "\n")
        elif HIGHLIGHTS in task.derived_kinds and is_same_content:
            files |= self._read_matching_highlights(recording)
        return files

    def write_success(self, task: Task, provenance: Provenance, revisions: Revisions, files: Files) -> None:
        """Write `files` and then the marker, so that a crash leaves no file that contradicts the result."""
        id = task.input.id
        outdated_locations = [
            *map(self._layout.locate_marker, task.existing_markers),
            *self._list_derived_files(task),
        ]
        marker = self._layout.locate_marker(format_done_marker(task.marker, revisions))
        records: Files = {self._layout.locate_provenance(id): encode_json(asdict(provenance))}
        self._replace_files(
            [*outdated_locations, self._layout.locate_error(id)], records | files | {marker: b""}
        )

    def write_failure(self, task: Task, provenance: Provenance | None, recording: Recording) -> None:
        """Write the error record. An earlier result stays, with its derived files and its marker."""
        assert recording.failure
        id, failure = recording.id, recording.failure
        record = {"schema_version": ERROR_SCHEMA_VERSION, "id": id, "source": strip_secrets(recording.source)}
        record |= {"metadata": recording.metadata} if recording.metadata else {}
        files = {self._layout.locate_error(id): encode_json(record | asdict(failure))}
        markers = [
            name for name in task.existing_markers if name.endswith(FAILED_SUFFIX) or not task.has_result
        ]
        outdated_locations = [self._layout.locate_marker(name) for name in markers]
        if not task.has_result:
            outdated_locations += self._list_derived_files(task)
            if provenance:
                files[self._layout.locate_provenance(id)] = encode_json(asdict(provenance))
        # Without a marker the next run retries: an outage ends, and a conflicting result may be deleted.
        if not failure.transient and failure.code != ErrorCode.ID_CONFLICT:
            files[self._layout.locate_marker(task.marker + FAILED_SUFFIX)] = b""
        self._replace_files(outdated_locations, files)

    def clear_error(self, task: Task) -> None:
        markers = [
            self._layout.locate_marker(name) for name in task.existing_markers if name.endswith(FAILED_SUFFIX)
        ]
        self._replace_files([*markers, self._layout.locate_error(task.input.id)], {})

    def _list_derived_files(self, task: Task) -> list[str]:
        return [self._layout.locate_derived_file(task.input.id, kind) for kind in task.derived_kinds]

    def _read_matching_highlights(self, recording: Recording) -> dict[str, bytes]:
        """Return an earlier run's highlights file by location, unless it was chosen for other chapters."""
        location = self._layout.locate_highlights(recording.id)
        starts = [chapter.start for chapter in recording.chapters or ()]
        with suppress(InputError, ValueError, KeyError, TypeError):
            record = json.loads(storage.read_bytes(location))
            if record["duration"] == recording.duration and record["chapter_starts"] in ([], starts):
                return {location: encode_json(record | {"source": strip_secrets(recording.source)})}
        return {}

    def _replace_files(self, outdated_locations: list[str], files: Mapping[str, bytes | Path]) -> None:
        def delete_and_write() -> None:
            for location in outdated_locations:
                storage.delete(location)
            for location, content in files.items():
                if isinstance(content, bytes):
                    storage.write_bytes(location, content)
                else:
                    with storage.atomic_write(location) as path:
                        shutil.copyfile(content, path)

        self._call_storage(delete_and_write)

    def _call_storage(self, operation: Callable[[], Value]) -> Value:
        """Call `operation` with retries. An error in DEST is not the input's, so it stops the job."""
        try:
            return call_with_retry(operation, self._job.retry_timeout_seconds)
        except InputError as error:
            raise SetupError(str(error)) from error


def _format_exports(result: Result, recording: Recording, kinds: list[str]) -> Iterator[tuple[str, str]]:
    """Yield each of `kinds` that is a chapter or transcript format, with `result` in that format."""
    media = None
    if recording.media and any(FORMATS[kind].has_frames for kind in kinds if kind in FORMATS):
        from chaptering.media.probe import probe_media

        media = probe_media(recording.media)
    transcript = Transcript(recording.transcript or [], result.duration, result.language)
    for kind in kinds:
        if kind in FORMATS:
            yield kind, format_chapters(result, kind, media)
        elif kind in TRANSCRIPT_EXPORTS:
            yield kind, format_transcript(transcript, TRANSCRIPT_EXPORTS[kind])
