"""The driver, which plans a job, runs its remaining tasks and writes the report."""

import json
import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain

from chaptering import storage
from chaptering.batch.config import BatchConfig
from chaptering.batch.doctor import check_llm_servers, check_read_access
from chaptering.batch.output_layout import OutputLayout
from chaptering.batch.parquet_export import map_with_retry, write_table
from chaptering.batch.plan import Plan, Task, build_plan, is_repeated_attempt
from chaptering.batch.pools import plan_pools
from chaptering.batch.pruning import prune_deleted_inputs
from chaptering.batch.report import BatchReport, StageTime, escape_unprintable, get_utc_time
from chaptering.batch.store import OutputStore
from chaptering.batch.worker import WorkItem
from chaptering.core.errors import (
    ChapteringError,
    ErrorCode,
    InputError,
    SetupError,
    TransientError,
    format_error,
)
from chaptering.core.recording import Failure
from chaptering.core.redaction import redact_credentials, strip_secrets
from chaptering.execution.preflight import check_environment
from chaptering.execution.ray_session import open_ray_session
from chaptering.execution.retry import call_with_retry

_REPORT_INTERVAL_SECONDS = 5
_MAX_CONSECUTIVE_FAILURES = 50


def run_batch(
    job: BatchConfig, on_report: Callable[[BatchReport], None] = lambda report: None
) -> BatchReport:
    """Run the remaining tasks of `job`, passing the report to `on_report` every few seconds."""
    plan = build_plan(job)
    input_count = plan.done + len(plan.failed) + len(plan.tasks)
    report = BatchReport(
        source=escape_unprintable(strip_secrets(job.source)), inputs=input_count, skipped=plan.done
    )
    report.stages = {stage.name: StageTime() for stage in job.stages}
    report.pruned = prune_deleted_inputs(job, plan) if job.prune else 0
    report.set_unlisted_results(plan.unlisted_results)
    _add_earlier_failures(report, job, plan)
    with _save_report_periodically(report, job, on_report) as lock, _update_table_on_exit(report, job):
        list(map_with_retry(OutputStore(job).clear_error, plan.superseded, job.retry_timeout_seconds))
        if plan.tasks:
            with closing(_run_on_ray(job, plan.tasks, report)) as completed_items:
                for item in _abort_on_repeated_failure(completed_items):
                    with lock:
                        _add_to_report(report, item)
    return report


@contextmanager
def _update_table_on_exit(report: BatchReport, job: BatchConfig) -> Iterator[None]:
    """Rewrite the Parquet table on exit. A run that stops early has changed results too."""

    def update_table() -> None:
        result_counts = write_table(OutputLayout(job.output_location), job.retry_timeout_seconds)
        report.fallbacks = sum(result_counts.elements())
        report.results_with_fallbacks = result_counts.total() - result_counts[0]

    try:
        yield
    except BaseException:
        with suppress(ChapteringError):
            update_table()
        raise
    call_with_retry(update_table, job.retry_timeout_seconds)


def _run_on_ray(
    job: BatchConfig, tasks: Sequence[Task], report: BatchReport
) -> Generator[WorkItem, None, None]:
    new_inputs = [task.input for task in tasks if not task.has_error]
    if len(new_inputs) >= _MAX_CONSECUTIVE_FAILURES:  # Fewer unreadable inputs get error records instead.
        with suppress(TransientError):
            check_read_access(new_inputs)
    if not os.environ.get("RAY_ADDRESS"):  # A cluster's driver may lack what its workers have.
        check_environment(job.settings, {stage.engine for stage in job.stages if not stage.python_executable})
        if not job.keep_existing:
            check_llm_servers(job.settings)
        # Ray's core logs a harmless error for every pool that Ray Data starts.
        os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    with open_ray_session():
        from chaptering.batch import ray_executor

        pools = plan_pools(job, ray_executor.get_capacity(job), len(tasks))
        report.pools = [pool.name for pool in pools]
        with ray_executor.monitor_resources(pools, report):
            yield from ray_executor.execute_tasks(job, pools, tasks)


def _abort_on_repeated_failure(completed_items: Iterable[WorkItem]) -> Iterator[WorkItem]:
    """Yield `completed_items`; raise `SetupError` after too many consecutive systemic failures."""
    failure_count, has_success = 0, False
    for item in completed_items:
        yield item
        if not (failure := item.recording.failure):
            failure_count, has_success = 0, True
        elif _is_systemic(failure, item.task, has_success):
            failure_count += 1
            if failure_count == _MAX_CONSECUTIVE_FAILURES:
                raise SetupError(
                    f"{failure_count} inputs in a row failed, the last in {failure.stage}: {failure.cause}; "
                    "fix the cause, then run again with --retry-failed"
                )


def _is_systemic(failure: Failure, task: Task, has_success: bool) -> bool:
    """Return whether `failure` may affect every input. A directory of damaged files stops no job."""
    if failure.transient:
        return True
    if is_repeated_attempt(task):  # Known failures must not keep --retry-failed from reaching later ones.
        return False
    if failure.code == ErrorCode.INVALID_INPUT:
        return failure.stage != "load" and not has_success
    return failure.code not in (ErrorCode.ID_CONFLICT, ErrorCode.TRANSCRIPT_MISMATCH)


def _add_to_report(report: BatchReport, item: WorkItem) -> None:
    recording = item.recording
    report.usage += item.usage
    for name in item.reused_stages:
        report.stages[name].reused += 1
    for name, seconds in recording.seconds.items():
        report.stages[name].ran += 1
        report.stages[name].seconds += seconds
    if recording.failure:
        report.failed += 1
        report.kept_results += item.task.has_result
        report.add_cause(recording.id, recording.failure)
    else:
        report.done += 1
        report.media_hours += (recording.duration or 0) / 3600


def _add_earlier_failures(report: BatchReport, job: BatchConfig, plan: Plan) -> None:
    def read_failure(name: str) -> tuple[str, Failure]:
        try:
            record = json.loads(storage.read_bytes(OutputLayout(job.output_location) / f"errors/{name}.json"))
            code = ErrorCode(record.get("code", ErrorCode.UNKNOWN))
            return str(record["id"]), Failure(record["stage"], redact_credentials(record["cause"]), code=code)
        except (InputError, ValueError, KeyError, TypeError, AttributeError):
            return name, Failure("an earlier run", "its error record cannot be read")

    groups = map_with_retry(read_failure, plan.failed + plan.other_errors, job.retry_timeout_seconds)
    for id, failure in chain.from_iterable(groups):
        report.add_cause(id, failure)
    report.failed = report.failed_before = len(plan.failed)
    report.other_errors = len(plan.other_errors)


@contextmanager
def _save_report_periodically(
    report: BatchReport, job: BatchConfig, on_report: Callable[[BatchReport], None]
) -> Iterator[threading.Lock]:
    """Save `report` periodically and on exit. Modify it only while holding the yielded lock."""
    lock, stopped = threading.Lock(), threading.Event()

    def save_report() -> None:
        with lock:
            report.updated = get_utc_time()
            content = report.model_dump_json(indent=1)
        on_report(report)
        storage.write_bytes(OutputLayout(job.output_location).report, content.encode())

    def save_until_stopped() -> None:
        while not stopped.wait(_REPORT_INTERVAL_SECONDS):
            with suppress(ChapteringError):
                save_report()

    save_report()  # This also verifies, before any work, that DEST is writable.
    save_thread = threading.Thread(target=save_until_stopped, daemon=True)
    save_thread.start()
    try:
        try:
            yield lock
        finally:
            stopped.set()
            save_thread.join()
    except BaseException as error:
        report.state = "stopped"
        report.stopped_by = (
            escape_unprintable(format_error(error)) if isinstance(error, Exception) else "interrupted"
        )
        with suppress(ChapteringError):
            save_report()
        raise
    report.state = "finished"
    call_with_retry(save_report, job.retry_timeout_seconds)
