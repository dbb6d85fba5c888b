"""Decides the chapter count over a whole recording, by merging or splitting the windows' chapters."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

from chaptering.core.errors import PromptTooLongError
from chaptering.core.options import MAX_CHAPTERS
from chaptering.core.postprocessing import get_max_chapter_count, merge_starts
from chaptering.core.recording import Caption, Chapter, ChapterMarker, Recording, build_chapters
from chaptering.prompting.instructions import estimate_chapter_seconds
from chaptering.prompting.matching import align_markers_to_starts
from chaptering.prompting.parser import parse_completion
from chaptering.stages.writers.prompter import Prompter, add_usage
from chaptering.stages.writers.windowed_generation import WindowedResult, generate_windows, open_thread_pool

_MAX_COUNT_RATIO = 1.5  # Without a requested count, more than this multiple of the expected one is merged.
_TOKENS_PER_ENTRY = 32


def merge_chapters(prompter: Prompter, result: WindowedResult) -> list[ChapterMarker]:
    """Return the markers of `result`. If they are too many, the model selects some from their outline."""
    duration, options = prompter.duration, prompter.recording.options
    markers = merge_starts(result.markers, duration, options, MAX_CHAPTERS)
    count = options.chapters or max(round(duration / estimate_chapter_seconds(duration, options)), 2)
    max_count = options.chapters or (count * _MAX_COUNT_RATIO if result.window_count > 1 else MAX_CHAPTERS)
    if len(markers) <= max_count or prompter.uses_paper_prompt or not prompter.writer.prompt.titles:
        return markers
    # Summaries are generated afterwards from the transcript, which the outline does not have.
    template = prompter.create_template(options.model_copy(update={"summaries": False}))
    max_new_tokens = max(prompter.writer.max_new_tokens, count * _TOKENS_PER_ENTRY)
    while True:
        message = template.build_outline_prompt(markers, duration, count)
        try:
            text = prompter.generate(message, max_new_tokens, json_schema=template.build_list_schema()).text
            break
        except PromptTooLongError:
            if len(markers) // 2 <= count:
                return markers
            markers = merge_starts(markers, duration, options, len(markers) // 2)
    aligned_markers = align_markers_to_starts(parse_completion(text, duration), [m.start for m in markers])
    selected_markers = [marker for marker in aligned_markers if marker.title or marker.start == 0]
    return selected_markers if len(selected_markers) >= (options.chapters or max(count / 2, 2)) else markers


def add_missing_chapters(prompter: Prompter, markers: list[ChapterMarker]) -> list[ChapterMarker]:
    """Ask the model to split the longest chapters, if `markers` are fewer than the requested count."""
    options, chapters = prompter.recording.options, build_chapters(markers, prompter.duration)
    lengths, counts = [chapter.end - chapter.start for chapter in chapters], [1] * len(chapters)
    for _ in range((options.chapters or 0) - len(chapters)):
        counts[max(range(len(counts)), key=lambda index: lengths[index] / counts[index])] += 1
    if len(chapters) == 1:  # That request would repeat the first.
        return markers
    parts = split_chapters(prompter, chapters, counts)
    return [item for marker, part in zip(markers, parts, strict=True) for item in part or [marker]]


def split_chapters(
    prompter: Prompter, chapters: Sequence[Chapter], counts: Sequence[int]
) -> list[list[ChapterMarker]]:
    """Split each of `chapters` into at most its count. A chapter that stays whole has no markers."""

    def split_chapter(chapter: Chapter, count: int) -> list[ChapterMarker]:
        count = min(count, get_max_chapter_count(chapter.end - chapter.start, prompter.recording.options))
        if count == 1:
            return []
        excerpt = slice_recording(prompter.recording, chapter, count)
        excerpt_prompter = Prompter(excerpt, prompter.writer, prompter.settings)
        result = generate_windows(excerpt_prompter)
        markers = [] if result.fallbacks else merge_chapters(excerpt_prompter, result)
        markers = merge_starts(markers, excerpt_prompter.duration, excerpt.options, count)
        add_usage(prompter.recording, excerpt.usage)
        markers = [replace(marker, start=round(marker.start + chapter.start, 3)) for marker in markers]
        return markers if len(markers) > 1 else []

    with open_thread_pool(prompter.writer.batch_size) as pool:
        return list(pool.map(split_chapter, chapters, counts))


def slice_recording(recording: Recording, chapter: Chapter, chapter_count: int) -> Recording:
    """Return the text of `chapter` as a recording that starts at 0 and requests `chapter_count` chapters."""
    start, end, sentences = chapter.start, chapter.end, recording.transcript or []
    # Chapter starts are rounded to milliseconds.
    first, stop = (bisect_left(sentences, time - 0.001, key=attrgetter("start")) for time in (start, end))
    return Recording(
        recording.id,
        recording.source,
        recording.options.model_copy(
            update={"chapters": chapter_count, "starts": None, "titles": None, "context": recording.context}
        ),
        duration=end - start,
        language=recording.language,
        transcript=[
            replace(sentence, start=max(sentence.start - start, 0), end=sentence.end and sentence.end - start)
            for sentence in sentences[first:stop]
        ],
        captions=[
            Caption(caption.time - start, caption.text)
            for caption in recording.captions or ()
            if start <= caption.time < end
        ],
        slides=[
            replace(slide, start=max(slide.start - start, 0), end=min(slide.end, end) - start)
            for slide in recording.slides or ()
            if slide.start < end and slide.end > start
        ],
    )
