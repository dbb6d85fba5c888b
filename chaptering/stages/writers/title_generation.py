"""Generates titles and summaries for chapters whose starts are known, with one request each."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from chaptering.core.errors import PromptTooLongError
from chaptering.core.recording import Chapter, ChapterMarker, build_chapters
from chaptering.prompting.excerpt import build_excerpt
from chaptering.prompting.parser import parse_title
from chaptering.prompting.prompt import TITLE_LABEL, Window
from chaptering.stages.base import Progress, ProgressCallback
from chaptering.stages.writers.prompter import Prompter
from chaptering.stages.writers.windowed_generation import open_thread_pool

_TITLE_TOKENS, _SUMMARY_TOKENS = 48, 96
_MIN_EXCERPT_TOKENS, _MAX_EXCERPT_TOKENS = 256, 2048
_EXCERPT_CONTEXT_FRACTION = 1 / 16
_SUMMARY_EXCERPT_FACTOR = 4


@dataclass(frozen=True)
class CompletedChapter:
    marker: ChapterMarker
    has_content: bool = True  # False if it has no speech or caption, so that no model could describe it.
    is_title_fallback: bool = False


def complete_chapters(
    prompter: Prompter, markers: list[ChapterMarker], on_progress: ProgressCallback
) -> list[CompletedChapter]:
    """Return `markers` with each missing title or summary generated from the chapter's own lines."""
    chapters, completed_chapters = build_chapters(markers, prompter.duration), []
    used_titles = {marker.title.casefold() for marker in markers}
    with open_thread_pool(prompter.writer.batch_size) as pool:
        futures = [pool.submit(_complete_chapter, prompter, chapter) for chapter in chapters]
        for index, (chapter, future) in enumerate(zip(chapters, futures, strict=True)):
            completed = future.result()
            title = completed.marker.title
            if not (chapter.title or completed.is_title_fallback or prompter.uses_paper_prompt):
                if title.casefold() in used_titles:  # Independent requests can return the same title.
                    completed = _complete_chapter(prompter, chapter, [title])
                used_titles.add(completed.marker.title.casefold())
            completed_chapters.append(completed)
            if not any(marker.title for marker in markers):
                provisional = build_chapters((item.marker for item in completed_chapters), chapter.end)
                on_progress(
                    Progress(prompter.recording.id, "write", (index + 1) / len(chapters), provisional)
                )
    return completed_chapters


def _complete_chapter(
    prompter: Prompter, chapter: Chapter, used_titles: Sequence[str] = ()
) -> CompletedChapter:
    needs_summary = prompter.recording.options.summaries
    title, summary = chapter.title, chapter.summary if needs_summary else None
    if title and (summary or not needs_summary):
        return CompletedChapter(ChapterMarker(chapter.start, title, summary))
    indexes = prompter.get_line_range(chapter.start, chapter.end)
    generated_title, summary = "", None
    max_tokens = _get_max_excerpt_tokens(prompter)
    while indexes:
        try:
            generated_title, summary = _generate_title(prompter, chapter, indexes, max_tokens, used_titles)
            break
        except PromptTooLongError:
            if not (max_tokens := max_tokens // 2):
                raise
    if generated_title.casefold() in map(str.casefold, used_titles):
        generated_title = ""
    title = title or generated_title
    if is_title_fallback := not title and prompter.settings.repair:
        title = prompter.get_opening_words(chapter.start, chapter.end)
    marker = ChapterMarker(chapter.start, title, summary if needs_summary else None)
    return CompletedChapter(marker, bool(indexes), is_title_fallback)


def _get_max_excerpt_tokens(prompter: Prompter) -> int:
    if prompter.uses_paper_prompt:
        return prompter.get_max_window_tokens()
    context_tokens = prompter.max_context_tokens
    max_tokens = int(context_tokens * _EXCERPT_CONTEXT_FRACTION) if context_tokens else _MAX_EXCERPT_TOKENS
    max_tokens *= _SUMMARY_EXCERPT_FACTOR if prompter.recording.options.summaries else 1
    return min(max(max_tokens, _MIN_EXCERPT_TOKENS), _MAX_EXCERPT_TOKENS)


def _generate_title(
    prompter: Prompter, chapter: Chapter, indexes: range, max_tokens: int, used_titles: Sequence[str]
) -> tuple[str, str | None]:
    """Return the title and summary of `chapter`, from at most `max_tokens` of its lines at `indexes`."""
    options = prompter.recording.options.model_copy(update={"chapters": 1, "starts": None, "titles": None})
    max_new_tokens = _TITLE_TOKENS + _SUMMARY_TOKENS * options.summaries
    lines = prompter.lines[indexes.start : indexes.stop]
    if prompter.uses_paper_prompt:
        cumulative_tokens = list(accumulate(prompter.line_token_counts[indexes.start : indexes.stop]))
        if not (lines := lines[: bisect_right(cumulative_tokens, max_tokens)]):
            return "", None
        window = Window(chapter.start, chapter.end, lines)
        markers = prompter.generate_window(window, options, max_new_tokens, use_response_prefix=True).markers
        return (markers[0].title, markers[0].summary) if markers else ("", None)
    template = prompter.create_template(options)
    excerpt = build_excerpt(lines, prompter.model.count_tokens, max_tokens)
    message = template.build_title_prompt(
        excerpt, _describe_position(chapter, prompter.duration), used_titles
    )
    response_prefix = "" if template.uses_json else TITLE_LABEL
    result = prompter.generate(
        message, max_new_tokens, response_prefix, json_schema=template.build_title_schema()
    )
    is_last_line_incomplete = result.is_truncated and not template.uses_json
    return parse_title(result.text.rpartition("\n")[0] if is_last_line_incomplete else result.text)


def _describe_position(chapter: Chapter, duration: float) -> str:
    if chapter.start == 0:
        return "the only chapter" if chapter.end >= duration else "the opening chapter"
    return "the closing chapter" if chapter.end >= duration else "the chapter"
