"""Which recording an id's stored files came from. It distinguishes a moved input from a different one."""

import hashlib
import io
import json
from contextlib import suppress
from dataclasses import replace
from posixpath import splitext
from typing import Literal

from pydantic.dataclasses import dataclass

from chaptering import storage
from chaptering.batch.config import BatchConfig
from chaptering.batch.inputs import Input
from chaptering.batch.output_layout import OutputLayout
from chaptering.batch.plan import Task
from chaptering.core.errors import ErrorCode, InputError, SetupError
from chaptering.core.redaction import strip_secrets
from chaptering.execution.stage_outputs import compute_fingerprint
from chaptering.formats.transcripts import TRANSCRIPT_SUFFIXES

_SAMPLE_BYTES = 32 * 1024


@dataclass(frozen=True)
class Provenance:
    batch_source: str  # The SOURCE of the run that listed the input.
    source: str
    input_key: str  # The fingerprint of the input's location and version.
    root_key: str  # Stage keys are chained from this: the `input_key` before the input first moved.
    content_digest: str
    transcript_digest: str | None
    schema_version: Literal[1] = 1


def read_provenance(layout: OutputLayout, id: str) -> Provenance | None:
    """Return None if there is no valid record, as for every result of release 0.1.0."""
    location = layout.locate_provenance(id)
    try:
        return Provenance(**json.loads(storage.read_bytes(location))) if storage.stat(location) else None
    except (ValueError, TypeError):
        return None


def identify_input(job: BatchConfig, task: Task, previous: Provenance | None) -> Provenance:
    """Describe the input of `task`, keeping the `root_key` of `previous` if the input has only moved.

    Raises `InputError` if its id has the result of a different recording. A file that was replaced at
    the same location is a new version of the same recording.
    """
    input, batch_source, source = task.input, strip_secrets(job.source), strip_secrets(task.input.source)
    if previous and previous.input_key == task.key:
        return replace(previous, batch_source=batch_source)
    content_digest = compute_digest(input.source)
    transcript_digest = None
    with suppress(InputError):  # The load stage decides whether an unreadable transcript is a failure.
        transcript_digest = input.transcript and compute_digest(input.transcript)
    current = Provenance(batch_source, source, task.key, task.key, content_digest, transcript_digest)
    if previous is None:
        return replace(current, root_key=_find_legacy_root_key(job, task, content_digest) or task.key)
    if previous.source == source:
        return current
    if (previous.content_digest, previous.transcript_digest) == (content_digest, transcript_digest):
        return replace(current, root_key=previous.root_key)
    if task.has_result and previous.content_digest != content_digest and not job.inputs:
        raise _build_conflict_error(input, previous.source, "a different recording")
    return current


def compute_digest(location: str) -> str:
    """Hash a transcript whole. For media, hash its size and samples of its start, middle and end."""
    with storage.open_read(location) as file:
        size = file.seek(0, io.SEEK_END)
        digest = hashlib.blake2b(str(size).encode(), digest_size=16)
        is_sampled = size > 3 * _SAMPLE_BYTES and storage.get_suffix(location) not in TRANSCRIPT_SUFFIXES
        for offset in (0, size // 2, size - _SAMPLE_BYTES) if is_sampled else (0,):
            file.seek(offset)
            digest.update(file.read(_SAMPLE_BYTES if is_sampled else size))
    return digest.hexdigest()


def _find_legacy_root_key(job: BatchConfig, task: Task, content_digest: str) -> str | None:
    """Return the key of a moved input's stage outputs, for a result that has no provenance record.

    The input is the same recording if it has the size and modification time or ETag that it had, or
    if the file at its former location has the same content. Otherwise this raises `InputError`.
    """
    layout, input = OutputLayout(job.output_location), task.input
    try:
        result = json.loads(storage.read_bytes(layout.locate_result(input.id))) if task.has_result else {}
        old_source, languages = str(result["source"]), {job.options.language, result["language"], None}
    except (ValueError, KeyError, TypeError):  # There is no result to protect.
        return None
    if old_source == strip_secrets(input.source):
        return None
    old_transcript, stem = input.transcript, splitext(input.source)[0]
    if old_transcript and old_transcript.startswith(stem):
        old_transcript = splitext(old_source)[0] + old_transcript.removeprefix(stem)

    root_key = compute_fingerprint(old_source, old_transcript, input.version)
    for language in languages:
        load_key = compute_fingerprint(
            root_key, compute_fingerprint(1, "load", {"language": language})
        )  # As in 0.1.0.
        if storage.stat(layout.locate_stage_output("load", load_key)):
            return root_key

    if not (old_file := _stat_former_location(old_source)):
        raise _build_conflict_error(input, old_source, "a recording that is no longer there to compare with")
    if compute_digest(old_source) != content_digest:
        raise _build_conflict_error(input, old_source, "a different recording")
    old_files = [old_file]
    if old_transcript and input.transcript:
        old_sidecar = _stat_former_location(old_transcript)
        if not old_sidecar or compute_digest(old_transcript) != compute_digest(input.transcript):
            return None
        old_files.append(old_sidecar)
    return compute_fingerprint(
        old_source, old_transcript, " ".join(f"{file.size} {file.version}" for file in old_files)
    )


def _stat_former_location(location: str) -> storage.Entry | None:
    """A deleted bucket or revoked access affects only the inputs that were there, so it stops no job."""
    try:
        return storage.stat(location)
    except (InputError, SetupError):
        return None


def _build_conflict_error(input: Input, old_source: str, description: str) -> InputError:
    directory = old_source.removesuffix(input.id)  # The report then groups the conflicts as one cause.
    cause = (
        f"its id has the result of {description}, from {directory}; "
        "use another DEST, or delete chapters/<id>.json to replace that result"
    )
    return InputError(input.source, cause, ErrorCode.ID_CONFLICT)
