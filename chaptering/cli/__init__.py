"""The `chaptering` command. Exit status: 0 success, 1 an input failed, 2 a usage error."""

import atexit
import gc
from collections.abc import Callable
from typing import Annotated

import typer

from chaptering import __version__
from chaptering.cli.arguments import StrictCommand
from chaptering.cli.commands.batch import run_batch_job
from chaptering.cli.commands.doctor import run_doctor
from chaptering.cli.commands.embed import embed
from chaptering.cli.commands.evaluate import evaluate
from chaptering.cli.commands.export import export
from chaptering.cli.commands.feed import chapter_feed
from chaptering.cli.commands.highlights import select_highlights
from chaptering.cli.commands.run import run
from chaptering.cli.commands.serve import serve
from chaptering.cli.commands.status import show_status
from chaptering.cli.commands.train import train
from chaptering.cli.commands.transcribe import transcribe
from chaptering.cli.signals import exit_on_signal
from chaptering.core.console import run_app

app = typer.Typer(
    help="Timed, titled chapters for long videos and podcasts.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "run": run,
    "transcribe": transcribe,
    "export": export,
    "embed": embed,
    "highlights": select_highlights,
    "batch": run_batch_job,
    "status": show_status,
    "doctor": run_doctor,
    "feed": chapter_feed,
    "serve": serve,
    "evaluate": evaluate,
    "train": train,
}
for _name, _command in _COMMANDS.items():
    _uses_ray = _name in (
        "batch",
        "doctor",
        "feed",
        "serve",
        "train",
    )  # Ray installs its own signal handlers.
    app.command(_name, cls=StrictCommand)(_command if _uses_ray else exit_on_signal()(_command))


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"chaptering {__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    # The model libraries allocate many long-lived objects, and garbage collection of them takes a second.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    run_app(app, "chaptering", arguments)
