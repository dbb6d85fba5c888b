from typing import Annotated

from typer import Argument, Option, echo


def show_status(
    dest: Annotated[str, Argument(help="The DEST of a batch, running or finished.")],
    as_json: Annotated[bool, Option("--json", help="Print the whole report as JSON.")] = False,
) -> None:
    """Show the progress and the failures of a batch."""
    from chaptering.batch.report import read_report

    report = read_report(dest)
    echo(report.model_dump_json() if as_json else "\n".join(report.format_lines()))
