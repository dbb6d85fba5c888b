from typing import Annotated

from typer import Argument, Exit, echo

from chaptering.cli import arguments
from chaptering.cli.commands.batch import Cpus, GpuMemory, Gpus, Pools, resolve_location
from chaptering.core.errors import ChapteringError, UsageError, format_error


def run_doctor(
    source: Annotated[str | None, Argument(help="The SOURCE of a batch.")] = None,
    dest: Annotated[str | None, Argument(help="Its DEST, where one file is written and deleted.")] = None,
    model: arguments.Model = None,
    config: arguments.Config = None,
    llm: arguments.Llm = None,
    llm_url: arguments.LlmUrl = None,
    pools: Pools = "auto",
    cpus: Cpus = None,
    gpus: Gpus = None,
    gpu_memory: GpuMemory = None,
) -> None:
    """Check the hardware, models, LLM server and storage that a batch needs."""
    from chaptering.batch.config import BatchConfig
    from chaptering.batch.doctor import iter_checks
    from chaptering.batch.report import escape_unprintable

    if (source is None) != (dest is None):
        raise UsageError("give both SOURCE and DEST, or neither")
    job = BatchConfig(
        "" if source is None else resolve_location(source),
        "" if dest is None else resolve_location(dest),
        arguments.build_settings(model, config, llm, llm_url),
        layout=pools,
        cpus=cpus,
        gpus=gpus,
        gpu_gigabytes=gpu_memory,
    )
    has_failure = False
    for name, run_check in iter_checks(job):
        try:
            line = f"ok      {name}: {run_check()}"
        except ChapteringError as error:
            line, has_failure = f"FAILED  {name}: {format_error(error)}", True
        echo(escape_unprintable(line))
    raise Exit(int(has_failure))
