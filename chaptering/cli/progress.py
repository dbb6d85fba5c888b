"""Progress on standard error: bars on a terminal, and plain lines otherwise."""

import time
from collections.abc import Iterable, Iterator

from rich import progress as rich_progress
from rich.progress import TaskID

from chaptering.core.console import console, print_error
from chaptering.core.recording import Recording
from chaptering.core.redaction import redact_credentials
from chaptering.execution.pipeline import Pipeline
from chaptering.stages.base import Progress

LOG_INTERVAL_SECONDS = 5.0
_STAGE_LABELS = {
    "load": "reading",
    "transcribe": "transcribing",
    "slides": "reading slides",
    "select": "selecting frames",
    "caption": "captioning",
    "write": "writing chapters",
    "highlight": "selecting highlights",
}


class ProgressLog:
    """Prints at most one line per `interval_seconds`, and only if standard error is not a terminal."""

    def __init__(self, interval_seconds: float | None = None) -> None:
        self._interval_seconds = interval_seconds or LOG_INTERVAL_SECONDS
        self._last_line_time = time.monotonic()

    def print_line(self, line: str) -> None:
        if not console.is_terminal and time.monotonic() - self._last_line_time >= self._interval_seconds:
            self._last_line_time = time.monotonic()
            console.print(redact_credentials(line))


def run_with_progress(pipeline: Pipeline, recordings: Iterable[Recording]) -> Iterator[Recording]:
    """Run `pipeline` on `recordings` and print each failure. The bars are hidden while the caller prints."""
    display = rich_progress.Progress(
        rich_progress.SpinnerColumn(),
        rich_progress.TextColumn("{task.fields[name]}  {task.description}", markup=False),
        rich_progress.BarColumn(),
        rich_progress.TaskProgressColumn(),
        rich_progress.TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    task_ids: dict[str, TaskID] = {}
    log = ProgressLog()

    def on_progress(progress: Progress) -> None:
        if progress.id not in task_ids:
            task_ids[progress.id] = display.add_task("", total=1, name=redact_credentials(progress.id))
        label = _STAGE_LABELS.get(progress.stage, progress.stage)
        display.update(task_ids[progress.id], description=label, completed=min(progress.fraction, 0.99))
        log.print_line(f"{progress.id}: {label} {progress.fraction:.0%}")

    with display:
        for recording in pipeline.run(recordings, on_progress):
            if recording.id in task_ids:
                display.update(task_ids[recording.id], visible=False)
            display.stop()
            if recording.failure:
                print_error(f"{recording.source}: {recording.failure.cause}")
            yield recording
            display.start()
