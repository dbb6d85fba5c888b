"""Splits chapters into children, for `depth=2`."""

import math
from dataclasses import replace

from chaptering.core.postprocessing import get_max_chapter_count, repair_titles
from chaptering.core.recording import Chapter, ChapterMarker, Recording, build_chapters
from chaptering.core.settings import Settings
from chaptering.stages.base import Progress, ProgressCallback
from chaptering.stages.writers import create_boundary_writer, create_writer
from chaptering.stages.writers.granularity import slice_recording
from chaptering.stages.writers.llm import LlmWriter

_CHILD_SCALE_SECONDS = 45  # The count is the square root of the length in this unit: 2 in 3 min, 4 in 12.
_MAX_CHILDREN = 8


def add_children(
    recording: Recording, chapters: list[Chapter], settings: Settings, on_progress: ProgressCallback
) -> list[Chapter]:
    """Return `chapters` with children that tile them. A chapter that is too short to split has none."""

    def report_progress(_: Progress) -> None:  # The top level is final. The callback may still cancel.
        on_progress(Progress(recording.id, "write", 1, chapters))

    counts = [_get_child_count(chapter, recording) for chapter in chapters]
    writer = create_writer(settings.writer, settings)
    if isinstance(writer, LlmWriter) and not writer.uses_light_boundaries(recording):
        markers = writer.split_chapters(recording, chapters, counts, report_progress)
    else:
        starts = []
        for chapter, count in zip(chapters, counts, strict=True):
            excerpt, offsets = slice_recording(recording, chapter, count), [0.0]
            if count > 1 and excerpt.has_speech:
                excerpt_markers = create_boundary_writer(settings).generate_markers(excerpt, report_progress)
                offsets = [marker.start for marker in excerpt_markers]
            starts += [round(chapter.start + offset, 3) for offset in offsets]
        if len(starts) == len(chapters):
            return chapters
        # Titles depend on the whole recording: only its first chapter is an introduction.
        options = recording.options.model_copy(
            update={"chapters": None, "titles": None, "starts": tuple(starts)}
        )
        copy = replace(recording, options=options, fallbacks=[])
        markers = writer.generate_markers(copy, report_progress)
        recording.usage = copy.usage
        recording.fallbacks += [f"children: {fallback}" for fallback in copy.fallbacks]
    return [_attach_children(chapter, markers) for chapter in chapters]


def _get_child_count(chapter: Chapter, recording: Recording) -> int:
    length = chapter.end - chapter.start
    count = round(math.sqrt(length / _CHILD_SCALE_SECONDS))
    return max(min(count, _MAX_CHILDREN, get_max_chapter_count(length, recording.options)), 1)


def _attach_children(chapter: Chapter, markers: list[ChapterMarker]) -> Chapter:
    child_markers = [
        marker for marker in markers if round(chapter.start, 3) <= marker.start < round(chapter.end, 3)
    ]
    if len(child_markers) < 2:
        return chapter
    child_markers[0] = replace(child_markers[0], start=chapter.start)
    return replace(chapter, children=tuple(build_chapters(repair_titles(child_markers), chapter.end)))
