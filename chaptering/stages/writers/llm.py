"""The writer that runs an LLM: Chapter-Llama's adapters, or any instruction-tuned model."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from chaptering.core.errors import ModelError
from chaptering.core.options import Options
from chaptering.core.postprocessing import repair_chapters, repair_starts
from chaptering.core.recording import Chapter, ChapterMarker, Recording, format_timestamp
from chaptering.core.settings import PAPER_WINDOW_TOKENS, Settings, WriterSettings
from chaptering.engines.llm.base import SMALL_CONTEXT_TOKENS, compute_adapter_digest, load_language_model
from chaptering.prompting.matching import align_markers_to_starts, align_markers_to_titles
from chaptering.stages.base import Progress, ProgressCallback, dump_output_affecting_fields
from chaptering.stages.writers.granularity import add_missing_chapters, merge_chapters, split_chapters
from chaptering.stages.writers.light import LightWriter
from chaptering.stages.writers.prompter import Prompter, uses_paper_prompt
from chaptering.stages.writers.title_generation import CompletedChapter, complete_chapters
from chaptering.stages.writers.windowed_generation import (
    ContextChangedError,
    WindowCallback,
    generate_windows,
)

_PROVISIONAL_GROWTH_FACTOR = 1.25
_MAX_FALLBACK_FRACTION = 0.5


def list_llm_models(writer: WriterSettings) -> list[str]:
    """Return the model and Hub adapter of `writer`. The fingerprint covers a local adapter's weights."""
    hub_adapter = writer.adapter if writer.adapter and not Path(writer.adapter).is_dir() else None
    return [name for name in (writer.model, hub_adapter) if name]


@dataclass(frozen=True)
class LlmWriter:
    writer: WriterSettings
    settings: Settings
    boundary_writer: LightWriter  # It writes no titles.

    @property
    def name(self) -> str:
        parts = (self.writer.adapter, self.writer.adapter_folder)
        boundary_name = "light boundaries" * (self.writer.boundaries == "light")
        return " + ".join(filter(None, (self.writer.model, "/".join(filter(None, parts)), boundary_name)))

    @property
    def gpu_gigabytes(self) -> float:
        return 0 if self.writer.engine == "openai" else self.writer.gpu_gigabytes

    @property
    def unsupported_options(self) -> tuple[str, ...]:
        """The unsupported options. An adapter has learned one output format and ignores instructions."""
        wording_options = ("summaries", "title_language", "style")
        if not self.writer.prompt.titles:
            return ("starts", "titles", *wording_options)
        unsupported: tuple[str, ...] = wording_options if self.writer.adapter else ()
        unsupported += ("examples",) * bool(self.writer.adapter or self.writer.template == "paper")
        return unsupported + ("titles",) * (self.writer.boundaries == "light")

    def get_fingerprint_inputs(self) -> dict[str, Any]:
        writer, adapter = self.writer, self.writer.adapter
        inputs = dump_output_affecting_fields(writer) | {
            "window_tokens": writer.window_tokens or PAPER_WINDOW_TOKENS,  # The default of release 0.1.0.
            "weights": adapter and compute_adapter_digest(adapter, writer.adapter_folder),
            "repair": self.settings.repair,
            "precision": self.settings.runtime.precision,
        }
        if writer.window_tokens == PAPER_WINDOW_TOKENS and not adapter:
            inputs["has_window_limit"] = True
        if writer.boundaries == "light":
            inputs["boundary_writer"] = self.boundary_writer.get_fingerprint_inputs()
        return inputs

    def uses_light_boundaries(self, recording: Recording) -> bool:
        """Whether the light model places the starts. A small context shows an LLM too little to do that."""
        if recording.options.titles:
            return False
        if self.writer.boundaries != "auto":
            return self.writer.boundaries == "light"
        model = load_language_model(self.writer, self.settings.runtime)
        is_context_small = (model.max_context_tokens or SMALL_CONTEXT_TOKENS) < SMALL_CONTEXT_TOKENS
        return is_context_small and not uses_paper_prompt(self.writer, self.settings, model)

    def predict_starts(self, recording: Recording, on_progress: ProgressCallback) -> list[float]:
        """Predict chapter starts in seconds from speech alone, ignoring the options of `recording`."""
        selector_recording = replace(recording, options=Options(), slides=None, title_tag=None)
        if self.uses_light_boundaries(selector_recording):
            return self.boundary_writer.predict_starts(recording, on_progress)
        prompt = self.writer.prompt.model_copy(update={"inputs": "speech"})
        prompter = Prompter(
            selector_recording, self.writer.model_copy(update={"prompt": prompt}), self.settings
        )
        try:
            result = generate_windows(
                prompter,
                lambda end, _: on_progress(Progress(recording.id, "select", end / prompter.duration)),
            )
        except ContextChangedError:
            return self.predict_starts(recording, on_progress)
        recording.usage = selector_recording.usage
        recording.fallbacks += [f"frames: {fallback}" for fallback in result.fallbacks]
        return [0.0, *(marker.start for marker in result.markers if marker.start > 0)]

    def generate_markers(self, recording: Recording, on_progress: ProgressCallback) -> list[ChapterMarker]:
        """Generate the chapter markers of `recording`, and append any fallback to its `fallbacks`."""
        prompter, options = Prompter(recording, self.writer, self.settings), recording.options
        if uses_light_boundaries := self.uses_light_boundaries(recording):
            markers = self.boundary_writer.generate_markers(recording, on_progress)
            markers = [ChapterMarker(marker.start, "") for marker in markers]
        else:
            try:
                markers = self._generate_starts(prompter, on_progress)
            except ContextChangedError:  # The context is learned at most once.
                return self.generate_markers(recording, on_progress)
        if not (
            self.writer.prompt.titles and (self.settings.repair or options.starts or uses_light_boundaries)
        ):
            return markers
        return self._complete_markers(prompter, markers, on_progress)

    def split_chapters(
        self, recording: Recording, chapters: list[Chapter], counts: list[int], on_progress: ProgressCallback
    ) -> list[ChapterMarker]:
        """Return the markers that split each of `chapters` into at most its count."""
        prompter, markers = Prompter(recording, self.writer, self.settings), []
        for chapter, count, children in zip(
            chapters, counts, split_chapters(prompter, chapters, counts), strict=True
        ):
            if count > 1 and not children and prompter.get_line_range(chapter.start, chapter.end):
                recording.fallbacks.append(
                    f"no children for the chapter at {format_timestamp(chapter.start)}"
                )
            markers += children or [ChapterMarker(chapter.start, chapter.title, chapter.summary)]
        return (
            self._complete_markers(prompter, markers, on_progress) if self.writer.prompt.titles else markers
        )

    def _generate_starts(self, prompter: Prompter, on_progress: ProgressCallback) -> list[ChapterMarker]:
        recording, duration, options = prompter.recording, prompter.duration, prompter.recording.options
        result = generate_windows(prompter, _create_window_callback(prompter, on_progress))
        markers = result.markers
        if options.starts:
            markers = align_markers_to_starts(markers, options.starts)
        elif options.titles:
            markers, interpolated_titles = align_markers_to_titles(markers, duration, options)
            self._validate_fallback_fraction(len(interpolated_titles), len(options.titles) - 1, "start times")
            result.fallbacks += [
                f"no start was found for {title!r}; it was interpolated" for title in interpolated_titles
            ]
        elif self.settings.repair:
            self._validate_fallback_fraction(result.fallback_seconds, duration, "seconds of the recording")
            markers = add_missing_chapters(prompter, merge_chapters(prompter, result))
            generated_starts = {marker.start for marker in markers}
            markers = repair_starts(markers, duration, options)
            if added_starts := [
                format_timestamp(marker.start) for marker in markers if marker.start not in generated_starts
            ]:
                result.fallbacks.append(
                    f"too few chapters; uniform splits were added at {', '.join(added_starts)}"
                )
        recording.fallbacks += result.fallbacks
        return markers

    def _complete_markers(
        self, prompter: Prompter, markers: list[ChapterMarker], on_progress: ProgressCallback
    ) -> list[ChapterMarker]:
        chapters = complete_chapters(prompter, markers, on_progress)
        self._record_text_fallbacks(prompter.recording, chapters)
        return [chapter.marker for chapter in chapters]

    def _record_text_fallbacks(self, recording: Recording, chapters: list[CompletedChapter]) -> None:
        """Add missing titles and summaries to `recording.fallbacks`, or raise if most are missing."""
        chapters_with_content = [chapter for chapter in chapters if chapter.has_content]
        fallback_title_count = sum(chapter.is_title_fallback for chapter in chapters_with_content)
        self._validate_fallback_fraction(fallback_title_count, len(chapters_with_content), "titles")
        if recording.options.summaries:
            missing_summary_count = sum(not chapter.marker.summary for chapter in chapters_with_content)
            self._validate_fallback_fraction(missing_summary_count, len(chapters_with_content), "summaries")
        for chapter in chapters:
            start = format_timestamp(chapter.marker.start)
            if chapter.is_title_fallback:
                recording.fallbacks.append(
                    f"no title for the chapter at {start}; its opening words were used"
                )
            elif recording.options.summaries and not chapter.marker.summary:
                recording.fallbacks.append(f"no summary for the chapter at {start}")

    def _validate_fallback_fraction(self, fallback_amount: float, total_amount: float, unit: str) -> None:
        """Raise `ModelError` if most of the result is fallback. Without `repair`, any response is kept."""
        if self.settings.repair and fallback_amount > _MAX_FALLBACK_FRACTION * total_amount:
            extent = f"{fallback_amount:.0f} of {total_amount:.0f} {unit}"
            raise ModelError(f"{self.name} returned no usable response for {extent}")


def _create_window_callback(prompter: Prompter, on_progress: ProgressCallback) -> WindowCallback:
    """Return a callback that reports provisional chapters, at a cost that is linear in the duration."""
    options = Options(min_length=prompter.recording.options.min_length)
    markers: list[ChapterMarker] = []
    chapters: list[Chapter] = []
    repaired_count = 0

    def report_window(end: float, new_markers: list[ChapterMarker]) -> None:
        nonlocal chapters, repaired_count
        markers.extend(new_markers)
        if len(markers) >= _PROVISIONAL_GROWTH_FACTOR * repaired_count:
            chapters = repair_chapters(markers, max(end, 1), options)
            repaired_count = len(markers)
        on_progress(Progress(prompter.recording.id, "write", end / prompter.duration, chapters))

    return report_window
