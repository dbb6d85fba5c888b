"""A run's status, which the driver saves in `DEST/report.json` and `chaptering status` reads."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from chaptering import storage
from chaptering.batch.output_layout import OutputLayout
from chaptering.core.errors import ErrorCode, InputError
from chaptering.core.recording import Failure, format_timestamp
from chaptering.core.redaction import redact_credentials
from chaptering.core.usage import Usage

_MAX_EXAMPLES = 5
_MAX_DISPLAYED_CAUSES = 20
_STALE_REPORT_AGE = timedelta(minutes=2)


def get_utc_time() -> datetime:
    return datetime.now(UTC)


class Cause(BaseModel):
    stage: str
    cause: str
    code: ErrorCode = ErrorCode.UNKNOWN
    count: int = 0
    examples: list[str] = []  # The first few ids.


class StageTime(BaseModel):
    ran: int = 0
    reused: int = 0
    seconds: float = 0  # Summed over recordings, which overlap and wait on shared batches.


class BatchReport(BaseModel):
    schema_version: Literal[1] = 1
    state: Literal["running", "finished", "stopped"] = "running"
    stopped_by: str | None = None
    waiting_for: str | None = None  # The resources that no running node has, and the likely cause.
    source: str
    started: datetime = Field(default_factory=get_utc_time)
    updated: datetime = Field(default_factory=get_utc_time)
    inputs: int
    done: int = 0
    skipped: int = 0  # Done by an earlier run.
    failed: int = 0  # In this run or, unless they were retried, in an earlier one.
    failed_before: int = 0
    kept_results: int = 0  # Failed in this run, and still have an earlier run's result.
    other_errors: int = 0  # Error records of ids outside this run. They are in `causes` too.
    unlisted_results: int = 0  # Results whose id is not in SOURCE.
    unlisted_examples: list[str] = []
    pruned: int = 0
    fallbacks: int = 0  # In all of `chapters/`, counted when the run ends.
    results_with_fallbacks: int = 0
    media_hours: float = 0  # Of those done in this run.
    usage: Usage = Usage()  # Of this run's LLM requests.
    causes: dict[str, Cause] = {}
    stages: dict[str, StageTime] = {}
    pools: list[str] = []

    @property
    def remaining(self) -> int:
        return self.inputs - self.done - self.skipped - self.failed

    def set_unlisted_results(self, ids: list[str]) -> None:
        self.unlisted_results = len(ids)
        self.unlisted_examples = [escape_unprintable(id) for id in ids[:_MAX_EXAMPLES]]

    def add_cause(self, id: str, failure: Failure) -> None:
        name = escape_unprintable(f"{failure.stage}: {failure.cause}")
        cause = self.causes.setdefault(
            name, Cause(stage=failure.stage, cause=escape_unprintable(failure.cause))
        )
        if cause.code == ErrorCode.UNKNOWN:
            cause.code = failure.code
        cause.count += 1
        if len(cause.examples) < _MAX_EXAMPLES:
            cause.examples.append(escape_unprintable(id))

    def format_counts(self) -> str:
        counts = f"{self.done:,} done, {self.skipped:,} skipped, {self.failed:,} failed"
        remaining_text = f", {self.remaining:,} to do" if self.remaining else ""
        waiting_text = f"; waiting for {self.waiting_for}" if self.waiting_for else ""
        return f"{counts}{remaining_text}, of {self.inputs:,}{waiting_text}"

    def format_lines(self) -> Iterator[str]:
        yield f"{self._format_state()}: {self.format_counts()}"
        seconds = (self.updated - self.started).total_seconds()
        if self.done and seconds:
            speedup = self.media_hours * 3600 / seconds
            elapsed = format_timestamp(seconds)
            rates = f"{speedup:,.1f} times real time, {self.done * 3600 / seconds:,.0f} inputs per hour"
            yield f"{self.media_hours:,.2f} hours of media in {elapsed}, {rates}"
        for name, stage in self.stages.items():
            if stage.ran or stage.reused:
                yield f"  {name:<11}{stage.ran:>9,} ran {stage.reused:>9,} reused {stage.seconds:>13,.1f} s"
        if (usage := self.usage).requests:
            tokens = f"{usage.prompt_tokens:,} prompt and {usage.completion_tokens:,} completion tokens"
            yield f"{usage.requests:,} LLM requests, {tokens}"
        if self.fallbacks:
            yield f"{self.results_with_fallbacks:,} with fallbacks, {self.fallbacks:,} fallbacks in total"
        if self.pruned:
            yield f"{self.pruned:,} pruned"
        if self.unlisted_results:
            hint = "--prune deletes those whose file was deleted from it"
            yield f"{self.unlisted_results:,} with a result but no input in SOURCE; {hint}"
            yield from _format_examples(self.unlisted_examples, self.unlisted_results)
        if self.kept_results:
            yield f"{self.kept_results:,} failed with the earlier result kept"
        if self.other_errors:
            yield f"{self.other_errors:,} with an error record outside this run"
        sorted_causes = sorted(self.causes.items(), key=lambda item: -item[1].count)
        for name, cause in sorted_causes[:_MAX_DISPLAYED_CAUSES]:
            yield f"{cause.count:,} failed in {name}"
            yield from _format_examples(cause.examples, cause.count)
        if other_count := sum(cause.count for _, cause in sorted_causes[_MAX_DISPLAYED_CAUSES:]):
            yield f"{other_count:,} failed of other causes"

    def _format_state(self) -> str:
        if self.state == "running" and get_utc_time() - self.updated > _STALE_REPORT_AGE:
            return f"silent since {self.updated:%Y-%m-%d %H:%M} UTC (if it was killed, run it again)"
        if self.state == "running" and (completed_count := self.done + self.failed - self.failed_before):
            remaining_seconds = (
                (self.updated - self.started).total_seconds() * self.remaining / completed_count
            )
            return f"running, about {format_timestamp(remaining_seconds)} left"
        return f"stopped ({self.stopped_by})" if self.stopped_by else self.state


def _format_examples(ids: list[str], total_count: int) -> list[str]:
    return [f"  {id}" for id in ids + ["..."] * (total_count > len(ids))]


def escape_unprintable(text: str) -> str:
    """Escape the line breaks, terminal control codes and undecodable bytes in `text`."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def read_report(output_location: str) -> BatchReport:
    """Read the report at `output_location`, or raise `InputError` if it is missing or invalid."""
    location = OutputLayout(output_location).report
    if not storage.stat(location):
        raise InputError(
            output_location, "no batch has reported here; a large one first takes minutes to list its inputs"
        )
    try:
        report = BatchReport.model_validate_json(storage.read_bytes(location))
    except ValidationError:
        raise InputError(location, "not a report that this release can read") from None
    # Release 0.1.0 stored URLs with their credentials.
    report.stopped_by = report.stopped_by and redact_credentials(report.stopped_by)
    report.causes = {
        redact_credentials(name): cause.model_copy(update={"cause": redact_credentials(cause.cause)})
        for name, cause in report.causes.items()
    }
    return report
