"""The plan of a job's remaining tasks, which is built from listings alone."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

from chaptering import storage
from chaptering.batch.config import BatchConfig
from chaptering.batch.inputs import Input, find_inputs
from chaptering.batch.markers import FAILED_SUFFIX, hash_revisions, parse_revision_hashes
from chaptering.batch.output_layout import HIGHLIGHTS, OutputLayout, get_file_name
from chaptering.execution.revisions import Revisions, is_outdated
from chaptering.execution.stage_outputs import compute_fingerprint


@dataclass(frozen=True, slots=True)
class Task:
    input: Input
    key: str  # The fingerprint of the input's location and version.
    marker: str  # The stem of the marker to write when it completes.
    existing_markers: tuple[str, ...]
    has_result: bool
    has_error: bool
    derived_kinds: tuple[str, ...]  # The export formats that it has files for, and "highlights".


@dataclass
class Plan:
    """Records are named by their path under `chapters/` or `errors/`, without the extension."""

    tasks: list[Task] = field(default_factory=list)
    done: int = 0
    failed: list[str] = field(default_factory=list)  # Records of failures that are not retried.
    superseded: list[Task] = field(default_factory=list)  # Done, with an error from another attempt.
    other_errors: list[str] = field(default_factory=list)  # Error records of ids outside this run.
    unlisted_results: list[str] = field(default_factory=list)  # Of ids that are not in SOURCE.
    unlisted_errors: list[str] = field(default_factory=list)
    derived_kinds: dict[str, tuple[str, ...]] = field(default_factory=dict)  # Of ids outside this run.


def build_plan(job: BatchConfig) -> Plan:
    """Compare the inputs of `job` with its output location, and return what remains to be done."""
    inputs, layout = find_inputs(job), OutputLayout(job.output_location)
    results, errors = layout.list_records("chapters"), layout.list_records("errors")
    markers: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for file in storage.list_files(layout.locate_marker()):
        markers[file.name.partition("-")[0]] += (file.name,)

    plan = Plan(derived_kinds=layout.list_derived_kinds())
    # A stage without fingerprint inputs is omitted, so that adding one does not expire finished results.
    stage_fingerprints = {
        stage.name: job.stage_fingerprints[stage.name]
        for stage in job.stages
        if stage.get_fingerprint_inputs(job.options)
    }
    settings_fingerprint = compute_fingerprint(stage_fingerprints, ",".join(job.export_formats) or "json")
    revision_hashes = hash_revisions(job.model_revisions)
    for input in inputs:
        key = input.compute_key()
        id_fingerprint, name = compute_fingerprint(input.id), get_file_name(input.id)
        output_fingerprint = compute_fingerprint(key, settings_fingerprint, *_list_overrides(job, input))
        marker, existing_markers = f"{id_fingerprint}-{output_fingerprint}", markers.get(id_fingerprint, ())
        kinds = plan.derived_kinds.pop(name, ())
        task = Task(input, key, marker, existing_markers, name in results, name in errors, kinds)
        results.discard(name)
        errors.discard(name)
        if is_repeated_attempt(task) and not job.retry_failed:
            plan.failed.append(name)
        elif not is_repeated_attempt(task) and _is_current(job, task, revision_hashes):
            plan.done += 1
            if task.has_error:
                plan.superseded.append(task)
        else:
            plan.tasks.append(task)

    plan.other_errors = sorted(errors)
    if (results or errors) and (job.include or job.limit):
        listed_names = {
            get_file_name(input.id) for input in find_inputs(replace(job, include=(), limit=None))
        }
        results, errors = results - listed_names, errors - listed_names
    plan.unlisted_results, plan.unlisted_errors = sorted(results), sorted(errors)
    return plan


def _list_overrides(job: BatchConfig, input: Input) -> list[object]:
    """Return the other values that determine the result of `input`. Without any, old markers stay valid."""
    values = [job.keep_existing, job.embed, input.options, input.metadata, input.chapters_version]
    return list(values) if any(values) else []


def is_repeated_attempt(task: Task) -> bool:
    """Return whether this version of the input has already failed permanently with these settings."""
    is_legacy_failure = task.existing_markers == (task.marker,) and not task.has_result
    return task.has_error and (task.marker + FAILED_SUFFIX in task.existing_markers or is_legacy_failure)


def _is_current(job: BatchConfig, task: Task, revision_hashes: Revisions) -> bool:
    """Return whether the stored result, and each file derived from it, is what `job` would write."""
    done_markers = [marker for marker in task.existing_markers if not marker.endswith(FAILED_SUFFIX)]
    if not task.has_result or len(done_markers) != 1 or not done_markers[0].startswith(task.marker):
        return False
    if any(format not in task.derived_kinds for format in job.export_formats):
        return False
    if done_markers[0] != task.marker:
        return not is_outdated(parse_revision_hashes(done_markers[0]), revision_hashes)
    # Release 0.1.0 left files of earlier runs outdated, and counted an LLM's empty responses as success.
    requested_kinds = {*job.export_formats, *([HIGHLIGHTS] if job.options.highlights else [])}
    return requested_kinds.issuperset(task.derived_kinds) and not job.retries_legacy_fallbacks
