import json
import math
from itertools import islice
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from chaptering import storage
from chaptering.cli.arguments import Config, Llm, LlmUrl, Model, build_settings
from chaptering.cli.output import check_outputs
from chaptering.cli.progress import ProgressLog
from chaptering.core.console import console, print_error, print_warning
from chaptering.core.errors import InputError, SetupError, UsageError

if TYPE_CHECKING:
    from chaptering.datasets.chapter_dataset import ChapterDataset

MinDuration = Annotated[
    float | None, Option(min=0, metavar="SECONDS", help="Only recordings at least this long.")
]
MaxDuration = Annotated[
    float | None, Option(min=0, metavar="SECONDS", help="Only recordings shorter than this.")
]
Captions = Annotated[
    str | None, Option(metavar="DIRECTORY", help="The captions directory, in the VidChapters layout.")
]


def evaluate(
    dataset: Annotated[
        str,
        Argument(
            metavar="DATASET", help="JSON Lines, the VidChapters layout or a directory of chaptered media."
        ),
    ],
    predictions: Annotated[
        str | None, Option(metavar="PATH", help="JSON Lines, or a batch destination.")
    ] = None,
    model: Model = None,
    config: Config = None,
    llm: Llm = None,
    llm_url: LlmUrl = None,
    true_starts: Annotated[
        bool, Option("--true-starts", help="Write titles for the true start times.")
    ] = False,
    boundaries_only: Annotated[
        bool, Option("--boundaries-only", help="Score no titles; needs no Java.")
    ] = False,
    raw: Annotated[bool, Option("--raw", help="No repairs and no fallbacks, as in the paper.")] = False,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="Only the first N recordings.")] = None,
    min_duration: MinDuration = None,
    max_duration: MaxDuration = None,
    captions: Captions = None,
    as_json: Annotated[bool, Option("--json", help="Print every score as one JSON object.")] = False,
    report: Annotated[str | None, Option(metavar="FILE.html", help="Plot each recording's chapters.")] = None,
    save: Annotated[str | None, Option(metavar="FILE.jsonl", help="Save the predictions.")] = None,
) -> None:
    """Score chapters against reference chapters, and compare with a uniform split."""
    if predictions and any((model, config, llm, llm_url, true_starts, raw, save)):
        raise UsageError("--predictions are scored as they are; leave out the options for running a model")
    if true_starts and boundaries_only:
        raise UsageError("--true-starts with --boundaries-only leaves nothing to score")
    _validate_output_paths(report, save, dataset)
    check_outputs([report, save], [dataset, predictions, config])
    settings = build_settings(model, config, llm, llm_url)
    if raw:
        settings = settings.with_overrides(repair=False)
    if boundaries_only and settings.writer.engine == "light":  # An LLM's starts depend on its titles.
        settings = settings.with_overrides(writer={"prompt": {"titles": False}})

    from chaptering.datasets.example import handle_record_errors
    from chaptering.evaluation.aggregation import score_predictions, summarize_scores
    from chaptering.evaluation.predictions import match_predictions, run_pipeline, save_predictions
    from chaptering.evaluation.report import render_report
    from chaptering.evaluation.tables import format_summary
    from chaptering.evaluation.title_metrics import find_missing_metric_dependencies

    scores_titles = not boundaries_only and bool(predictions or settings.writer.prompt.titles)
    if scores_titles and (missing_dependencies := find_missing_metric_dependencies()):
        if true_starts:
            raise SetupError(missing_dependencies)
        print_warning(f"{missing_dependencies}; scoring boundaries alone")
        scores_titles = False
    error_reporter = RecordErrorReporter()
    examples = islice(
        open_dataset(dataset, min_duration, max_duration, captions).read(error_reporter, not predictions),
        limit,
    )
    outcome_iterator = (
        match_predictions(examples, predictions, error_reporter)
        if predictions
        else run_pipeline(examples, settings, true_starts, error_reporter)
    )
    outcomes, log = [], ProgressLog()
    with console.status("Reading") as status:
        for outcome in outcome_iterator:
            outcomes.append(outcome)
            status.update(f"{len(outcomes)} recordings")
            log.print_line(f"{len(outcomes)} recordings")
        if save:
            # The scores of a long run are still printed if this write fails.
            with (
                handle_record_errors(save, error_reporter),
                storage.atomic_write(save, preserve_attributes=True) as path,
            ):
                save_predictions(outcomes, str(path))
        status.update("Scoring")
        scores = score_predictions(outcomes, scores_titles)
    summary = summarize_scores(scores) | {"errors": error_reporter.count}
    if summary["missing"]:
        example_id = next(outcome.id for outcome in outcomes if not outcome.predicted)
        print_warning(
            f"no prediction for {summary['missing']} of {len(outcomes)} recordings, such as {example_id!r}"
        )
    print(json.dumps(summary) if as_json else format_summary(summary))
    if report:
        storage.write_output(report, render_report(dataset, summary, scores).encode(errors="replace"))
    raise Exit(1 if error_reporter.count else 0)


def open_dataset(
    location: str, min_duration: float | None, max_duration: float | None, captions: str | None
) -> "ChapterDataset":
    from chaptering.datasets.chapter_dataset import ChapterDataset

    return ChapterDataset(
        location, min_duration or 0, math.inf if max_duration is None else max_duration, captions
    )


class RecordErrorReporter:
    """Prints the error of each invalid record, and counts the errors for the exit status."""

    count = 0

    def __call__(self, error: InputError) -> None:
        self.count += 1
        print_error(str(error))


def _validate_output_paths(report: str | None, save: str | None, dataset: str) -> None:
    if report and storage.get_suffix(report) not in (".html", ".htm") and not storage.is_stream(report):
        raise UsageError(f"--report needs a file name that ends in .html, got {report}")
    if save and storage.get_suffix(save) != ".jsonl" and not storage.is_stream(save):
        raise UsageError(f"--save needs a file name that ends in .jsonl, got {save}")
    if save and (
        storage.is_same_file(save, dataset)
        or storage.make_absolute(save).startswith(storage.join(storage.make_absolute(dataset), ""))
    ):
        raise UsageError(f"--save would write into the data set; choose a path other than {save}")
