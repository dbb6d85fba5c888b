"""Generation over one recording's windows, with its retries and fallbacks."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise

from chaptering.core.errors import ModelError, PromptTooLongError
from chaptering.core.options import Options
from chaptering.core.recording import ChapterMarker, format_timestamp, get_uniform_starts
from chaptering.prompting.prompt import Window
from chaptering.prompting.window import WindowResult, iter_sliding_windows, split_overlapping_ranges
from chaptering.stages.writers.prompter import Prompter

_MAX_SINGLE_CHAPTER_SECONDS = 180

WindowCallback = Callable[[float, list[ChapterMarker]], None]  # The seconds processed, and new markers.


class ContextChangedError(ModelError):
    """A server's response revealed its context, so the windows must be planned again."""


@dataclass
class WindowedResult:
    markers: list[ChapterMarker] = field(default_factory=list)
    fallbacks: list[str] = field(default_factory=list)
    fallback_seconds: float = 0  # The time without a usable response.
    window_count: int = 0


@contextmanager
def open_thread_pool(max_workers: int) -> Iterator[ThreadPoolExecutor]:
    """After an error or a cancellation, queued requests are dropped and running ones are not awaited."""
    pool = ThreadPoolExecutor(max_workers)
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def generate_windows(prompter: Prompter, on_window: WindowCallback = lambda *_: None) -> WindowedResult:
    """Return the markers of all windows.

    The paper's windows are sequential, since each starts at the previous one's last chapter. An
    instruction-tuned model's windows overlap instead, and are generated concurrently.
    """
    if not prompter.lines:
        return WindowedResult(fallbacks=["there is no speech or caption; a uniform split was used"])
    max_tokens, all_indexes = prompter.get_max_window_tokens(), range(len(prompter.lines))
    ranges = [(all_indexes, all_indexes)]
    if not prompter.uses_paper_prompt:
        ranges = split_overlapping_ranges(prompter.line_token_counts, max_tokens)
    if len(ranges) == 1:
        return _generate_range(prompter, *ranges[0], max_tokens, on_window)
    with open_thread_pool(prompter.writer.batch_size) as pool:
        futures = [pool.submit(_generate_range, prompter, *indexes, max_tokens) for indexes in ranges]
        for (_, decided_indexes), future in zip(ranges, futures, strict=True):
            on_window(_get_span(prompter, decided_indexes)[1], future.result().markers)
    results = [future.result() for future in futures]
    return WindowedResult(
        [marker for result in results for marker in result.markers],
        [fallback for result in results for fallback in result.fallbacks],
        sum(result.fallback_seconds for result in results),
        sum(result.window_count for result in results),
    )


def _generate_range(
    prompter: Prompter,
    indexes: range,
    decided_indexes: range,
    max_tokens: int,
    on_window: WindowCallback = lambda *_: None,
) -> WindowedResult:
    """Slide over the lines at `indexes`, and keep the markers that start within `decided_indexes`."""
    (start, end), (decided_start, decided_end) = (
        _get_span(prompter, item) for item in (indexes, decided_indexes)
    )
    result = WindowedResult()
    is_fallback_by_start: dict[float, bool] = {}

    def generate_with_fallback(window: Window) -> WindowResult:
        options = prompter.recording.options
        if window.end - window.start < prompter.duration:  # The count applies to the whole recording.
            options = options.model_copy(update={"chapters": None})
        window_result = _generate_with_retry(prompter, window, options)
        is_fallback_by_start[window.start] = window_result is None
        if window_result:
            return window_result
        result.fallbacks.append(
            f"no usable response for {format_timestamp(window.start)} to {format_timestamp(window.end)}; "
            "a uniform split was used, with opening words as titles"
        )
        return WindowResult(
            [] if options.starts or options.titles else _split_uniformly(prompter, window, options)
        )

    lines = prompter.lines[indexes.start : indexes.stop]
    token_counts = prompter.line_token_counts[indexes.start : indexes.stop]
    for window, markers in iter_sliding_windows(
        lines, token_counts, max_tokens, end, generate_with_fallback, start
    ):
        # A marker at the start of an overlap, or of the lines if there is none, continues an earlier chapter.
        is_continuation = start > 0 and not prompter.recording.options.starts
        markers = [
            marker
            for marker in markers
            if decided_start <= marker.start < decided_end
            and not (is_continuation and marker.start < start + 1)
        ]
        result.markers += markers
        result.window_count += 1
        on_window(window.end, markers)
    result.fallback_seconds = sum(  # Where windows overlap, the later one counts.
        max(min(window_end, decided_end) - max(window_start, decided_start), 0)
        for window_start, window_end in pairwise([*is_fallback_by_start, end])
        if is_fallback_by_start[window_start]
    )
    return result


def _get_span(prompter: Prompter, indexes: range) -> tuple[float, float]:
    lines = prompter.lines
    start = int(lines[indexes.start].time) if indexes.start else 0
    return start, int(lines[indexes.stop].time) if indexes.stop < len(lines) else prompter.duration


def _generate_with_retry(prompter: Prompter, window: Window, options: Options) -> WindowResult | None:
    """Return the markers of `window`, or None if two responses are unusable."""
    max_new_tokens = prompter.writer.max_new_tokens
    try:
        result = prompter.generate_window(window, options, max_new_tokens)
        if not prompter.settings.repair:
            return WindowResult(result.markers)
        if _is_usable(result.markers, window):
            return result
        result = prompter.generate_window(window, options, max_new_tokens, use_response_prefix=True)
    except PromptTooLongError as error:
        if prompter.model.max_context_tokens != prompter.max_context_tokens:
            raise ContextChangedError(str(error)) from error
        raise
    is_single_chapter = len(result.markers) == 1 and window.end - window.start > _MAX_SINGLE_CHAPTER_SECONDS
    is_usable = _is_usable(result.markers, window) and (options.chapters == 1 or not is_single_chapter)
    return result if is_usable else None


def _split_uniformly(prompter: Prompter, window: Window, options: Options) -> list[ChapterMarker]:
    offsets = get_uniform_starts(window.end - window.start, options.chapters)
    return [
        ChapterMarker(start, prompter.get_opening_words(start, end) * prompter.writer.prompt.titles)
        for start, end in pairwise([*(window.start + offset for offset in offsets), window.end])
    ]


def _is_usable(markers: list[ChapterMarker], window: Window) -> bool:
    """Return False for no `markers`, or for titles that mostly repeat or copy the transcript."""
    titles = [marker.title for marker in markers if marker.title]
    if len(titles) < 3:
        return bool(markers)
    return len(set(titles) - {line.text for line in window.lines}) > len(titles) / 2
