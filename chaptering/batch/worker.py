"""Runs one pool's stages on a recording, in a Ray actor with one thread per recording."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from chaptering.batch.config import BatchConfig
from chaptering.batch.existing_chapters import read_existing_chapters
from chaptering.batch.exports import TRANSCRIPT_EXPORTS
from chaptering.batch.plan import Task
from chaptering.batch.provenance import Provenance, identify_input
from chaptering.batch.store import OutputStore
from chaptering.batch.watchdog import CrashLimitError, Watchdog
from chaptering.core.errors import InputError, TransientError
from chaptering.core.options import Options
from chaptering.core.recording import Failure, Recording
from chaptering.core.usage import Usage
from chaptering.execution.retry import call_with_retry
from chaptering.execution.revisions import Revisions, resolve_revisions
from chaptering.execution.stage_loop import iter_required_stages, run_stage
from chaptering.execution.stage_outputs import compute_fingerprint, compute_stage_fingerprint
from chaptering.stages.base import Stage


@dataclass
class WorkItem:
    """The state that passes between pools. It contains text and numbers, never media."""

    task: Task
    recording: Recording
    key: str  # The fingerprint of the last stage output.
    reused_stages: list[str] = field(default_factory=list)  # Their output was already stored.
    is_completed: bool = False
    provenance: Provenance | None = None
    previous_root_key: str | None = None  # From the id's stored provenance record.
    model_revisions: Revisions = field(default_factory=dict)  # Of the stage outputs so far.
    has_existing_chapters: bool = False  # The recording's chapters were kept, not generated.
    usage: Usage = field(default_factory=Usage)  # Excludes that of reused stage outputs.

    @classmethod
    def from_task(cls, task: Task, options: Options) -> "WorkItem":
        input = task.input
        recording = Recording(input.id, input.source, input.merge_options(options), input.transcript)
        recording.metadata = input.metadata
        recording.transcript_is_sidecar = input.transcript_is_sidecar
        return cls(task, recording, task.key)


class Worker:
    def __init__(self, job: BatchConfig, stages: Sequence[Stage], watchdog: Watchdog) -> None:
        self._job = job
        self._stages = stages
        self._watchdog = watchdog
        self._store = OutputStore(job)
        self._revisions = {stage.name: resolve_revisions(stage) for stage in stages}

    def __call__(self, item: WorkItem) -> WorkItem:
        """Process `item` and return it. Only an error that would affect every recording is raised."""
        if not (item.provenance or item.recording.failure):
            self._identify_input(item)
        for stage in iter_required_stages(self._stages, item.recording):
            if stage.name == "transcribe" and item.has_existing_chapters and not self._needs_transcript(item):
                continue
            self._restore_or_compute_output(item, stage)
            if stage.name == "load" and self._job.keep_existing and not item.recording.failure:
                self._load_existing_chapters(item)
        if not item.is_completed and (
            item.recording.failure or self._stages[-1].name == self._job.stages[-1].name
        ):
            with TemporaryDirectory(prefix="chaptering-") as directory:
                self._finalize_item(item, Path(directory))
        return item

    def _identify_input(self, item: WorkItem) -> None:
        previous = self._store.read_provenance(item.task)
        item.previous_root_key = previous.root_key if previous else None
        try:
            item.provenance = call_with_retry(
                lambda: identify_input(self._job, item.task, previous), self._job.retry_timeout_seconds
            )
            item.key = item.provenance.root_key
        except (InputError, TransientError, OSError) as error:
            item.recording.failure = Failure.from_error("load", item.recording.source, error)

    def _load_existing_chapters(self, item: WorkItem) -> None:
        recording = item.recording
        try:
            recording.chapters = call_with_retry(
                lambda: read_existing_chapters(item.task.input, recording), self._job.retry_timeout_seconds
            )
            item.has_existing_chapters = recording.chapters is not None
        except (InputError, TransientError) as error:
            recording.failure = Failure.from_error("load", recording.source, error)

    def _needs_transcript(self, item: WorkItem) -> bool:
        """Return whether an output other than the chapters reads the transcript of `item`."""
        kinds = {*self._job.export_formats, *item.task.derived_kinds}
        return bool(item.recording.options.highlights) or not kinds.isdisjoint(TRANSCRIPT_EXPORTS)

    def _list_fingerprint_inputs(self, item: WorkItem, stage: Stage) -> list[object]:
        stage_fingerprint = (
            compute_stage_fingerprint(stage, item.recording.options)
            if item.task.input.options
            else self._job.stage_fingerprints[stage.name]
        )
        if item.has_existing_chapters and stage.name == "highlight":  # No earlier stage's key covers them.
            return [stage_fingerprint, [chapter.start for chapter in item.recording.chapters or ()]]
        return [stage_fingerprint]

    def _restore_or_compute_output(self, item: WorkItem, stage: Stage) -> None:
        # Only stages that ran are chained, so a new speech model expires nothing for a supplied transcript.
        previous_key = item.key
        item.key = compute_fingerprint(item.key, *self._list_fingerprint_inputs(item, stage))
        local_revisions = self._revisions[stage.name]
        expected_revisions = {
            name: revision or self._job.model_revisions.get(name)
            for name, revision in local_revisions.items()
        }
        revisions = self._store.restore_stage_output(stage, item.key, item.recording, expected_revisions)
        if revisions is None:
            previous_usage = item.recording.usage or Usage()
            self._compute_output(item, stage)
            item.usage += (item.recording.usage or Usage()) - previous_usage
            revisions = self._revisions[stage.name]
        else:
            item.reused_stages.append(stage.name)
        if not stage.affects_later_stages(item.recording):
            item.key = previous_key  # Later stages' outputs stay valid.
        elif revisions:  # Later stages' outputs expire with this one. Release 0.1.0 recorded none.
            item.key = compute_fingerprint(item.key, revisions)
            item.model_revisions |= revisions

    def _compute_output(self, item: WorkItem, stage: Stage) -> None:
        # Some steps show no progress for a time that grows with the recording.
        stall_seconds = self._job.stall_seconds * (1 + (item.recording.duration or 0) / 3600)
        try:
            with self._watchdog.monitor_call(item.task.marker + stage.name, stall_seconds) as heartbeat:
                with self._watchdog.restart_on_setup_error(stage.name):
                    run_stage(
                        stage, item.recording, lambda progress: heartbeat(), self._job.retry_timeout_seconds
                    )
                if not item.recording.failure:
                    heartbeat()
                    if not all(self._revisions[stage.name].values()):  # It may have been downloaded now.
                        self._revisions[stage.name] = resolve_revisions(stage)
                    self._store.save_stage_output(
                        stage, item.key, item.recording, self._revisions[stage.name]
                    )
        except CrashLimitError as error:
            item.recording.failure = Failure.from_error(stage.name, item.recording.source, error)

    def _finalize_item(self, item: WorkItem, temporary_directory: Path) -> None:
        recording, provenance = item.recording, item.provenance
        try:
            if provenance and not recording.failure:
                root_key = item.previous_root_key
                is_same_content = (
                    root_key == provenance.root_key if root_key else "load" in item.reused_stages
                )
                files = call_with_retry(
                    lambda: self._store.build_output_files(
                        item.task, recording, is_same_content, item.has_existing_chapters, temporary_directory
                    ),
                    self._job.retry_timeout_seconds,
                )
        except (InputError, TransientError) as error:
            recording.failure = Failure.from_error("export", recording.source, error)
        if provenance and not recording.failure:
            self._store.write_success(item.task, provenance, item.model_revisions, files)
        else:
            self._store.write_failure(item.task, provenance, recording)
        item.recording = replace(recording, transcript=None, captions=None, chapters=None, highlights=None)
        item.is_completed = True
