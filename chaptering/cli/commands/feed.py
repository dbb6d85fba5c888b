from typing import Annotated

from typer import Argument, Exit, Option, echo

from chaptering import storage
from chaptering.cli import arguments
from chaptering.cli.commands.batch import display_progress
from chaptering.cli.output import check_outputs
from chaptering.core.console import print_error
from chaptering.core.errors import InputError, UsageError
from chaptering.core.redaction import strip_secrets
from chaptering.execution.preflight import check_options

_RETRY_TIMEOUT_SECONDS = 60  # An old episode's host may be gone, and the next run tries it again.


def chapter_feed(
    location: Annotated[str, Argument(metavar="FEED", help="The URL or the file of an RSS feed.")],
    output: Annotated[str, Argument(help="The directory or s3:// prefix for feed.xml and its files.")],
    base_url: Annotated[str, Option("--base-url", metavar="URL", help="Where you will publish OUTPUT.")],
    limit: Annotated[
        int | None, Option("--limit", metavar="N", min=1, help="Only the first N episodes without chapters.")
    ] = None,
    retry_failed: Annotated[bool, Option("--retry-failed", help="Retry episodes that failed.")] = False,
    model: arguments.Model = None,
    config: arguments.Config = None,
    chapters: arguments.Count = None,
    min_length: arguments.MinLength = None,
    language: arguments.Language = None,
    llm: arguments.Llm = None,
    llm_url: arguments.LlmUrl = None,
    title_language: arguments.TitleLanguage = None,
    style: arguments.Style = None,
    glossary: arguments.Glossary = None,
) -> None:
    """Add chapters and transcripts to a podcast feed."""
    from chaptering.batch.config import BatchConfig
    from chaptering.batch.driver import run_batch
    from chaptering.batch.feed import FEED_EXPORTS, FEED_FILE, build_episode_inputs, write_feed
    from chaptering.batch.report import escape_unprintable
    from chaptering.datasets.feed import read_feed

    if not storage.is_url(base_url) or strip_secrets(base_url) != base_url or len(base_url.split()) > 1:
        raise UsageError(f"--base-url must be an https:// URL without credentials or a query, got {base_url}")
    for name in (location, output):
        if not name or not storage.is_supported(name):
            raise UsageError(f"{name!r} is neither a path nor an s3://, http:// or https:// location")
    job = BatchConfig(
        strip_secrets(storage.make_absolute(location)),
        storage.make_absolute(output),
        arguments.build_settings(model, config, llm, llm_url),
        arguments.build_options(
            chapters=chapters,
            min_length=min_length,
            language=language,
            title_language=title_language,
            style=style,
            glossary=glossary,
        ),
        formats=FEED_EXPORTS,
        limit=limit,
        retry_failed=retry_failed,
        keep_existing=True,
        retry_timeout_seconds=_RETRY_TIMEOUT_SECONDS,
    )
    check_options(job.options, job.settings)
    feed_output = storage.join(output, FEED_FILE)
    check_outputs([feed_output], [location])

    feed = read_feed(location)
    link_errors: list[InputError] = []
    job.inputs = build_episode_inputs(feed, link_errors.append)
    for error in link_errors:
        print_error(str(error))
    failure_count = len(link_errors)
    if job.inputs:
        with display_progress() as on_report:
            report = run_batch(job, on_report)
        report.set_unlisted_results([])  # Many feeds list only their latest episodes.
        titles = {episode.id: escape_unprintable(episode.title) for episode in feed.episodes}
        for cause in report.causes.values():
            cause.examples = [f"{id} {titles.get(id, '')}" for id in cause.examples]
        echo("\n".join(report.format_lines()))
        failure_count += report.failed
    linked_count = write_feed(feed, job, base_url)
    existing_count = sum(episode.has_chapters for episode in feed.episodes)
    echo(
        f"{feed_output}: of {len(feed.episodes):,} episodes, "
        f"{existing_count:,} had chapters and {linked_count:,} have been given them"
    )
    raise Exit(int(failure_count > 0))
