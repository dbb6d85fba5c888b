from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any, Literal

from rich import progress as rich_progress
from typer import Argument, Exit, Option, echo

from chaptering import storage
from chaptering.batch.exports import TRANSCRIPT_EXPORTS, resolve_export_format
from chaptering.cli import arguments
from chaptering.cli.progress import ProgressLog
from chaptering.core.console import console
from chaptering.core.errors import UsageError
from chaptering.core.options import Reel
from chaptering.execution.preflight import check_options
from chaptering.formats.chapters import FORMATS

if TYPE_CHECKING:
    from chaptering.batch.plan import Plan
    from chaptering.batch.report import BatchReport

_LOG_INTERVAL_SECONDS = 60


def _build_capacity_option(name: str) -> Any:
    help_text = f"The {name[:3].upper()}s that an autoscaling cluster may grow to."
    return Option(f"--{name}", metavar="N", min=0, envvar=f"CHAPTERING_{name.upper()}", help=help_text)


Cpus = Annotated[int | None, _build_capacity_option("cpus")]
Gpus = Annotated[int | None, _build_capacity_option("gpus")]
GpuMemory = Annotated[
    float | None, Option("--gpu-memory", metavar="GB", min=1, help="The memory of one GPU.")
]
Pools = Annotated[
    Literal["auto", "one", "separate"],
    Option("--pools", help="One actor pool for all stages, or one for each."),
]


def resolve_location(location: str) -> str:
    """Return the absolute form of a SOURCE or DEST, or raise `UsageError` if its scheme is unsupported."""
    if not location or not storage.is_supported(location):
        raise UsageError(f"{location!r} is neither a path nor an s3://, http:// or https:// location")
    return storage.make_absolute(location)


def run_batch_job(
    source: Annotated[
        str, Argument(help="A directory, an s3:// prefix, or a CSV, JSON Lines or Parquet manifest.")
    ],
    dest: Annotated[str, Argument(help="The directory or s3:// prefix for results. Run again to resume.")],
    include: Annotated[
        list[str] | None, Option("--include", metavar="GLOB", help="Only ids that match, as in '2024/*.mp4'.")
    ] = None,
    limit: Annotated[
        int | None, Option("--limit", metavar="N", min=1, help="Only the first N inputs.")
    ] = None,
    retry_failed: Annotated[bool, Option("--retry-failed", help="Retry inputs that failed.")] = False,
    max_failures: Annotated[
        int, Option("--max-failures", metavar="N", min=0, help="Exit with 0 if at most N inputs failed.")
    ] = 0,
    prune: Annotated[bool, Option("--prune", help="Delete results whose input was deleted.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the plan without running it.")] = False,
    model: arguments.Model = None,
    config: arguments.Config = None,
    formats: Annotated[
        list[str] | None,
        Option(
            "--format",
            "-f",
            metavar="NAME",
            help=f"Also store {', '.join([*FORMATS, *TRANSCRIPT_EXPORTS])}. Repeat for several.",
        ),
    ] = None,
    keep_existing: Annotated[
        bool, Option("--keep-existing", help="Keep a recording's embedded or sidecar chapters.")
    ] = False,
    embed: Annotated[bool, Option("--embed", help="Store a copy of the media with its chapters.")] = False,
    chapters: arguments.Count = None,
    min_length: arguments.MinLength = None,
    language: arguments.Language = None,
    audio_track: arguments.AudioTrack = None,
    llm: arguments.Llm = None,
    llm_url: arguments.LlmUrl = None,
    summaries: arguments.Summaries = False,
    title_language: arguments.TitleLanguage = None,
    style: arguments.Style = None,
    glossary: arguments.Glossary = None,
    context: arguments.Context = None,
    examples: arguments.Examples = None,
    depth: arguments.Depth = None,
    highlights: Annotated[bool, Option("--highlights", help="Store each video's highlights too.")] = False,
    pools: Pools = "auto",
    cpus: Cpus = None,
    gpus: Gpus = None,
    gpu_memory: GpuMemory = None,
    stall_minutes: Annotated[
        float,
        Option("--stall-minutes", metavar="N", min=1, help="Time without progress that counts as a hang."),
    ] = 30,
) -> None:
    """Chapter a directory or bucket, locally or on a Ray cluster."""
    from chaptering.batch.config import BatchConfig
    from chaptering.batch.driver import run_batch
    from chaptering.batch.plan import build_plan
    from chaptering.batch.pruning import find_deleted_inputs

    batch_config = BatchConfig(
        resolve_location(source),
        resolve_location(dest),
        arguments.build_settings(model, config, llm, llm_url),
        arguments.build_options(
            chapters=chapters,
            min_length=min_length,
            language=language,
            audio_track=audio_track,
            summaries=summaries,
            title_language=title_language,
            style=style,
            glossary=glossary,
            context=context,
            examples=arguments.load_examples(examples),
            depth=depth,
            highlights=Reel.parse({}) if highlights else None,
        ),
        formats=tuple(resolve_export_format(name) for name in formats or ()),
        include=tuple(include or ()),
        limit=limit,
        retry_failed=retry_failed,
        prune=prune,
        keep_existing=keep_existing,
        embed=embed,
        layout=pools,
        cpus=cpus,
        gpus=gpus,
        gpu_gigabytes=gpu_memory,
        stall_seconds=60 * stall_minutes,
    )
    check_options(batch_config.options, batch_config.settings)
    if dry_run:
        plan = build_plan(batch_config)
        echo(
            _format_plan(plan)
            + (f", {len(find_deleted_inputs(batch_config, plan)):,} to prune" if prune else "")
        )
        return
    with display_progress() as on_report:
        report = run_batch(batch_config, on_report)
    echo("\n".join(report.format_lines()))
    raise Exit(int(report.failed + report.other_errors > max_failures))


def _format_plan(plan: "Plan") -> str:
    gigabytes = sum(task.input.size for task in plan.tasks) / 1e9
    transcript_count = sum(task.input.transcript is not None for task in plan.tasks)
    return (
        f"{len(plan.tasks):,} to do ({gigabytes:,.2f} GB, {transcript_count:,} with a transcript beside), "
        f"{plan.done:,} done already, {len(plan.failed):,} failed before"
    )


@contextmanager
def display_progress() -> Iterator[Callable[["BatchReport"], None]]:
    """Yield a callback that updates a bar on a terminal, and otherwise prints a line per minute."""
    columns = (
        rich_progress.BarColumn(),
        rich_progress.TextColumn("{task.description}"),
        rich_progress.TimeElapsedColumn(),
    )
    display = rich_progress.Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    )
    task_id, log = display.add_task("listing", total=None), ProgressLog(_LOG_INTERVAL_SECONDS)

    def on_report(report: "BatchReport") -> None:
        completed_count = report.inputs - report.remaining
        display.update(
            task_id, description=report.format_counts(), total=report.inputs, completed=completed_count
        )
        log.print_line(report.format_counts())

    with display:
        yield on_report
