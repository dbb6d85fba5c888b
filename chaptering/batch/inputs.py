"""Discovery of the inputs in a directory, S3 prefix or manifest, and of their sidecar transcripts."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import islice
from posixpath import splitext
from typing import Any

from chaptering import storage
from chaptering.batch.config import BatchConfig
from chaptering.batch.output_layout import exclude_batch_outputs
from chaptering.core.errors import InputError
from chaptering.core.options import Options
from chaptering.core.redaction import strip_secrets
from chaptering.datasets.manifest import MANIFEST_SUFFIXES, read_manifest
from chaptering.datasets.sidecars import CHAPTER_SUFFIXES, SidecarIndex, SidecarKind, select_transcript
from chaptering.execution.stage_outputs import compute_fingerprint
from chaptering.formats.transcripts import TRANSCRIPT_SUFFIXES
from chaptering.media import MEDIA_SUFFIXES
from chaptering.storage import Entry

_HIDDEN_PATH_PATTERN = re.compile(r"(?:^|/)\.(?!\.?/)")


@dataclass(frozen=True, slots=True)
class Input:
    id: str
    source: str
    transcript: str | None
    size: int
    version: str  # Changes when the file or its transcript is replaced.
    transcript_is_sidecar: bool = False  # It was discovered by its file name, not given in a manifest.
    options: dict[str, Any] | None = None  # The fields of `Options` that override the job's.
    metadata: dict[str, Any] | None = None
    chapters: str | None = None  # With `keep_existing`, its chapter sidecar.
    chapters_version: str | None = None

    def merge_options(self, job_options: Options) -> Options:
        if not self.options:
            return job_options
        return Options.parse(job_options.model_dump(exclude_defaults=True) | self.options)

    def compute_key(self) -> str:
        """Return the fingerprint of the location and version. A new signature on a URL does not change it."""
        source, transcript = strip_secrets(self.source), self.transcript and strip_secrets(self.transcript)
        # URLs that differ only in their query may be different files of the same size and time.
        has_url = storage.is_url(source) or storage.is_url(transcript or "")
        return compute_fingerprint(source, transcript, self.version, *[self.id] * has_url)


def find_inputs(job: BatchConfig) -> list[Input]:
    """Return the inputs of `job` after its `include` and `limit`, or raise `InputError` if none."""
    included_inputs = (input for input in _iter_inputs(job) if is_included(job, input.id))
    if selected_inputs := list(islice(included_inputs, job.limit)):
        return selected_inputs
    cause = "nothing here matches --include" if job.include else "no video, audio or transcript is here"
    raise InputError(job.source, cause)


def is_included(job: BatchConfig, id: str) -> bool:
    """Return whether `id` matches a glob in `job.include`, ignoring case. No globs match every id."""
    return not job.include or any(fnmatchcase(id.lower(), glob.lower()) for glob in job.include)


def _iter_inputs(job: BatchConfig) -> Iterable[Input]:
    if job.inputs is not None:
        return job.inputs
    # A role that may read only `videos/*` is denied a HEAD request for `videos`.
    suffix = storage.get_suffix(job.source)
    if suffix not in {*MANIFEST_SUFFIXES, *MEDIA_SUFFIXES, *TRANSCRIPT_SUFFIXES} or not storage.stat(
        job.source
    ):
        return _iter_directory_inputs(job)
    if suffix not in MANIFEST_SUFFIXES:
        raise InputError(job.source, "expected a directory, or a manifest in CSV, JSON Lines or Parquet")
    return _iter_manifest_inputs(job)


def _iter_directory_inputs(job: BatchConfig) -> Iterator[Input]:
    files = [file for file in storage.list_files(job.source) if not _HIDDEN_PATH_PATTERN.search(file.name)]
    files = exclude_batch_outputs(files, job.output_location)
    texts = {file.location: file for file in files if _get_suffix(file) in TRANSCRIPT_SUFFIXES}
    media_files = [file for file in files if _get_suffix(file) in MEDIA_SUFFIXES]
    chapter_files = _get_chapter_files(job, files)
    index = SidecarIndex((file.location for file in media_files), texts | chapter_files)
    originals = [file for file in media_files if file.location not in index.derived_media]
    standalone_texts = [texts[location] for location in index.standalone_texts if location in texts]
    for file in sorted(originals + standalone_texts, key=lambda file: file.name):
        sidecar = _find_transcript(index, file.location, job.options.language)
        input = _build_input(file.name, file, texts[sidecar] if sidecar else None, is_sidecar=bool(sidecar))
        yield _add_chapter_sidecar(input, index, chapter_files)


def _iter_manifest_inputs(job: BatchConfig) -> Iterator[Input]:
    rows = read_manifest(job.source)
    locations = {location for row in rows for location in (row.source, row.transcript) if location}
    files = {file.location: file for file in storage.list_with_sidecars(locations)}
    texts = {location: file for location, file in files.items() if _get_suffix(file) in TRANSCRIPT_SUFFIXES}
    chapter_files = _get_chapter_files(job, files.values())
    index = SidecarIndex(
        (row.source for row in rows if splitext(row.source)[1].lower() not in TRANSCRIPT_SUFFIXES),
        texts | chapter_files,
    )

    def get_entry(location: str) -> Entry:
        """Return a placeholder for an unlisted file, so that a worker writes its error record."""
        return files.get(location) or Entry(location, "", 0, "unlisted")

    for row in rows:
        language = (row.options or {}).get("language", job.options.language)
        sidecar = None if row.transcript else _find_transcript(index, row.source, language)
        transcript = row.transcript or sidecar
        input = _build_input(
            row.id, get_entry(row.source), get_entry(transcript) if transcript else None, bool(sidecar)
        )
        if row.options or row.metadata:
            input = replace(input, options=row.options, metadata=row.metadata)
        yield _add_chapter_sidecar(input, index, chapter_files)


def _get_chapter_files(job: BatchConfig, files: Iterable[Entry]) -> dict[str, Entry]:
    """Return those of `files` that may be chapter sidecars to keep, by location."""
    return {
        file.location: file for file in files if job.keep_existing and _get_suffix(file) in CHAPTER_SUFFIXES
    }


def _add_chapter_sidecar(input: Input, index: SidecarIndex, chapter_files: Mapping[str, Entry]) -> Input:
    for sidecar in index.get_sidecars(input.source) if chapter_files else ():
        if sidecar.kind is SidecarKind.CHAPTERS and (file := chapter_files.get(sidecar.location)):
            return replace(input, chapters=file.location, chapters_version=f"{file.size} {file.version}")
    return input


def _find_transcript(index: SidecarIndex, media_location: str, language: str | None) -> str | None:
    # A .txt sidecar may be a list of chapters, which would parse as a transcript.
    candidates = [
        sidecar
        for sidecar in index.get_sidecars(media_location)
        if sidecar.suffix in TRANSCRIPT_SUFFIXES and sidecar.suffix != ".txt"
    ]
    transcript = select_transcript(candidates, language)
    return transcript.location if transcript else None


def _build_input(id: str, file: Entry, transcript: Entry | None, is_sidecar: bool) -> Input:
    version = " ".join(f"{entry.size} {entry.version}" for entry in (file, transcript) if entry)
    transcript_location = transcript.location if transcript else None
    return Input(id, file.location, transcript_location, file.size, version, is_sidecar)


def _get_suffix(file: Entry) -> str:
    return splitext(file.name)[1].lower()
