"""Runs a command-line application. Progress, warnings and errors go to standard error."""

import sys
import threading
import traceback

from rich.console import Console
from typer import Typer, TyperException
from typer.core import TyperOption
from typer.main import get_command

from chaptering.core.errors import ChapteringError, UsageError
from chaptering.core.redaction import redact_credentials

_HELP_FLAGS = ["--help", "-h"]
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_error(message: str) -> None:
    console.print(f"error: {redact_credentials(message)}")


def print_warning(message: str) -> None:
    console.print(f"warning: {redact_credentials(message)}")


def run_app(app: Typer, name: str, arguments: list[str] | None = None) -> None:
    """Run `app` as the program `name`, and exit. Errors and tracebacks are printed without credentials."""
    sys.excepthook = lambda _type, error, _traceback: _print_traceback(error)
    if threading.excepthook is threading.__excepthook__:
        threading.excepthook = lambda failure: _print_traceback(failure.exc_value)
    root = get_command(app)
    for command in (root, *getattr(root, "commands", {}).values()):
        for parameter in command.get_params(command.context_class(command, help_option_names=_HELP_FLAGS)):
            if isinstance(parameter, TyperOption) and parameter.is_flag:
                parameter.metavar = ""  # Typer would show `<bool>`, as if the flag took a value.
    try:
        sys.exit(root(arguments, name, standalone_mode=False, help_option_names=_HELP_FLAGS) or 0)
    except ChapteringError as error:
        print_error(str(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except TyperException as error:
        if message := error.format_message():  # It is empty when Typer has printed the help instead.
            print_error(message)
            if context := getattr(error, "ctx", None):
                console.print(f"Try '{context.command_path} --help' for help.")
        sys.exit(error.exit_code)


def _print_traceback(error: BaseException | None) -> None:
    if not isinstance(error, SystemExit):
        sys.stderr.write(redact_credentials("".join(traceback.format_exception(error))))
