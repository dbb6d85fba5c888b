"""The stage that writes chapters from the transcript and captions."""

from typing import Any

from chaptering.core.options import Options
from chaptering.core.postprocessing import repair_chapters, validate_chapter_count
from chaptering.core.recording import Recording, build_chapters
from chaptering.models import light
from chaptering.stages.base import ProgressCallback, Stage
from chaptering.stages.writers import create_writer
from chaptering.stages.writers.llm import list_llm_models
from chaptering.stages.writers.nesting import add_children


class WriteStage(Stage):
    name = "write"
    deployment = "chaptering"
    output_fields = ("chapters",)

    @property
    def engine(self) -> str:
        return self.settings.writer.engine

    @property
    def model(self) -> str | None:
        return self.settings.writer.model

    @property
    def gpu_gigabytes(self) -> float:
        return create_writer(self.settings.writer, self.settings).gpu_gigabytes

    def list_unpinned_models(self) -> list[str]:
        return [light.TITLE_BASE_MODEL] if self.engine == "light" else list_llm_models(self.settings.writer)

    def should_run(self, recording: Recording) -> bool:
        return recording.chapters is None

    def get_fingerprint_inputs(self, options: Options) -> dict[str, Any]:
        writer = create_writer(self.settings.writer, self.settings)
        return {
            "writer": writer.get_fingerprint_inputs(),
            "options": options.model_dump(mode="json", exclude={"highlights"}),
        }

    def process(self, recording: Recording, on_progress: ProgressCallback) -> None:
        assert recording.duration is not None
        validate_chapter_count(recording)
        markers = create_writer(self.settings.writer, self.settings).generate_markers(recording, on_progress)
        if self.settings.repair:
            chapters = repair_chapters(markers, recording.duration, recording.options)
        else:
            chapters = build_chapters(markers, recording.duration)
        if recording.options.depth == 2:
            chapters = add_children(recording, chapters, self.settings, on_progress)
        recording.chapters = chapters
