"""The light writer for a recording with slides. The speech models are used only through `LightWriter`."""

from dataclasses import replace
from itertools import pairwise

from chaptering.core.recording import ChapterMarker, Recording
from chaptering.models.slides.titles import (
    correct_terms,
    is_generic_heading,
    list_displayed_slides,
    select_heading,
)
from chaptering.stages.base import ProgressCallback
from chaptering.stages.writers.light import LightWriter


class SlideAwareWriter(LightWriter):
    def generate_markers(self, recording: Recording, on_progress: ProgressCallback) -> list[ChapterMarker]:
        starts = self._select_starts(recording, on_progress) if recording.slides else None
        if not starts:
            return super().generate_markers(recording, on_progress)
        if not self.writer.prompt.titles:
            return [ChapterMarker(start, "") for start in starts]
        titles = self._write_slide_titles(recording, starts, on_progress)
        return [ChapterMarker(start, title) for start, title in zip(starts, titles, strict=True)]

    def _select_starts(self, recording: Recording, on_progress: ProgressCallback) -> list[float] | None:
        from chaptering.models.slides.grouping import select_starts

        assert recording.slides and recording.duration
        if recording.options.starts:
            return list(recording.options.starts)
        speech_starts = self.predict_starts(recording, on_progress) if recording.has_speech else []
        return select_starts(recording.slides, speech_starts, recording.duration, recording.options)

    def _write_slide_titles(
        self, recording: Recording, starts: list[float], on_progress: ProgressCallback
    ) -> list[str]:
        """Return each chapter's heading, completed from the speech if it is missing, generic or repeated."""
        assert recording.slides and recording.duration
        spans = list(pairwise([*starts, recording.duration]))
        headings = [select_heading(recording.slides, start, end) for start, end in spans]
        titles, completions = [], None
        for index, (heading, span) in enumerate(zip(headings, spans, strict=True)):
            title = heading[:1].upper() + heading[1:] if heading.islower() else heading
            if not heading or is_generic_heading(heading) or heading in headings[:index]:
                slides = list_displayed_slides(recording.slides, *span)
                if recording.has_speech:
                    completions = completions or self._generate_speech_titles(recording, starts, on_progress)
                    completion = correct_terms(completions[index], slides)
                else:
                    completion = next((line for slide in slides for line in slide.text.splitlines()), "")
                if heading.casefold() in completion.casefold():
                    title = completion
                elif completion:
                    title = f"{title}: {completion}"
            titles.append(title)
        return titles

    def _generate_speech_titles(
        self, recording: Recording, starts: list[float], on_progress: ProgressCallback
    ) -> list[str]:
        options = recording.options.model_copy(update={"starts": tuple(starts), "chapters": None})
        markers = super().generate_markers(replace(recording, options=options), on_progress)
        return [marker.title for marker in markers]
