"""The writer that runs the light boundary model and then the light title model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from chaptering.core.options import Options
from chaptering.core.postprocessing import repair_starts
from chaptering.core.recording import ChapterMarker, Recording
from chaptering.core.settings import Settings, WriterSettings
from chaptering.engines.registry import import_with_lock
from chaptering.models import light
from chaptering.models.light.adapters import TITLES_DIRECTORY, compute_adapter_digest, resolve_weights
from chaptering.stages.base import Progress, ProgressCallback


@dataclass(frozen=True)
class LightWriter:
    writer: WriterSettings
    settings: Settings

    gpu_gigabytes = 0
    unsupported_options = ("titles", "summaries", "title_language", "style", "examples")

    @property
    def name(self) -> str:
        return ", ".join(filter(None, [*light.MODEL_VERSIONS.values(), self.writer.adapter]))

    def get_fingerprint_inputs(self) -> dict[str, Any]:
        inputs: dict[str, Any] = {
            "titled": self.writer.prompt.titles,
            "precision": self.settings.runtime.precision,
        }
        if self.writer.adapter:
            inputs["weights"] = compute_adapter_digest(self.writer.adapter)
        return light.MODEL_VERSIONS | inputs

    def predict_starts(self, recording: Recording, on_progress: ProgressCallback) -> list[float]:
        """Return starts from the speech alone, ignoring the options of the final chapters."""
        return self._find_starts(replace(recording, options=Options(), has_video=False, fallbacks=[]))

    def generate_markers(self, recording: Recording, on_progress: ProgressCallback) -> list[ChapterMarker]:
        starts = list(recording.options.starts or self._find_starts(recording))
        if not self.writer.prompt.titles:
            return [ChapterMarker(start, "") for start in starts]
        on_progress(Progress(recording.id, "write", 0.5))
        import_with_lock("chaptering.models.light.titles")
        from chaptering.models.light.sponsors import SPONSOR_TITLE, find_sponsor_chapters
        from chaptering.models.light.titles import write_titles

        titles = write_titles(recording, starts, self.settings.runtime, self._resolve_title_adapter())
        for index in find_sponsor_chapters(recording, starts):
            titles[index] = SPONSOR_TITLE
        return [ChapterMarker(start, title) for start, title in zip(starts, titles, strict=True)]

    def suggest_titles(self, recording: Recording, starts: Sequence[float], index: int) -> list[str]:
        """Return a few distinct titles for the chapter at `starts[index]`, best first."""
        import_with_lock("chaptering.models.light.titles")
        from chaptering.models.light.titles import suggest_titles

        return suggest_titles(recording, starts, index, self.settings.runtime, self._resolve_title_adapter())

    def _resolve_title_adapter(self) -> Path:
        return resolve_weights(TITLES_DIRECTORY, self.writer.adapter)

    def _find_starts(self, recording: Recording) -> list[float]:
        import_with_lock("chaptering.models.light.boundaries")
        from chaptering.models.light.boundaries import find_starts

        assert recording.duration is not None
        markers = [
            ChapterMarker(start, "")
            for start in find_starts(recording, self.settings.runtime, self.writer.adapter)
        ]
        return [marker.start for marker in repair_starts(markers, recording.duration, recording.options)]
