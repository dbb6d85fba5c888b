"""The stage that selects a highlight reel's segments from frames and speech."""

import json
from dataclasses import asdict
from typing import Any

from chaptering import storage
from chaptering.core.errors import InputError
from chaptering.core.options import Options
from chaptering.core.recording import Recording
from chaptering.core.redaction import strip_secrets
from chaptering.engines.registry import import_with_lock
from chaptering.models import highlights
from chaptering.stages.base import Progress, ProgressCallback, Stage, dump_output_affecting_fields

SCHEMA_VERSION = 1


class HighlightStage(Stage):
    name = "highlight"
    deployment = "captions"
    is_required_for_highlights = True
    output_fields = ("highlights",)

    @property
    def engine(self) -> str:
        return self.settings.highlighter.captioner.engine

    @property
    def model(self) -> str:
        return self.settings.highlighter.captioner.model

    @property
    def gpu_gigabytes(self) -> float:
        return self.settings.highlighter.captioner.gpu_gigabytes

    def list_unpinned_models(self) -> list[str]:
        return [] if self.settings.highlighter.captioner.revision else [self.model]

    def should_run(self, recording: Recording) -> bool:
        return recording.options.highlights is not None and recording.highlights is None

    def get_fingerprint_inputs(self, options: Options) -> dict[str, Any]:
        highlighter = self.settings.highlighter
        weights_file = (
            storage.stat(highlighter.weights) if highlighter.weights and options.highlights else None
        )
        return {
            "model": highlights.VERSION,
            "highlighter": dump_output_affecting_fields(highlighter)
            | {"captioner": dump_output_affecting_fields(highlighter.captioner)},
            "weights": weights_file and weights_file.version,
            "precision": self.settings.runtime.precision,
        } | options.model_dump(mode="json", include={"highlights"})

    def process(self, recording: Recording, on_progress: ProgressCallback) -> None:
        require_video(recording)
        import_with_lock("chaptering.models.highlights.inference")
        from chaptering.models.highlights.inference import find_highlights

        recording.highlights = find_highlights(
            recording,
            self.settings,
            lambda fraction: on_progress(Progress(recording.id, self.name, fraction)),
        )


def require_video(recording: Recording) -> None:
    """Raise `InputError` if the loaded `recording` requests highlights and has no video."""
    if recording.options.highlights and not recording.has_video:
        raise InputError(recording.source, "has no video, and highlights are selected from its frames")


def format_highlights_json(recording: Recording) -> str:
    """Return the highlights of `recording` as one line of JSON, as they are printed and stored."""
    assert recording.highlights is not None
    source = strip_secrets(recording.source)
    recording_fields = {"id": recording.id, "source": source, "duration": recording.duration}
    header = {"schema_version": SCHEMA_VERSION, **recording_fields, "model": highlights.VERSION}
    return json.dumps(header | asdict(recording.highlights), ensure_ascii=False)
