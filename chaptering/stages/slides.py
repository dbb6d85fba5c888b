"""The stage that reads the slides of a video."""

from typing import Any

from chaptering.core.errors import InputError
from chaptering.core.options import Options
from chaptering.core.recording import Recording
from chaptering.stages.base import Progress, ProgressCallback, Stage


class SlidesStage(Stage):
    name = "slides"
    deployment = "media"
    output_fields = ("slides",)

    def should_run(self, recording: Recording) -> bool:
        is_pending = recording.slides is None and recording.chapters is None
        has_input = recording.has_video or bool(recording.slides_source)
        return is_pending and has_input and self.settings.slides

    def affects_later_stages(self, recording: Recording) -> bool:
        return bool(recording.slides)

    def get_fingerprint_inputs(self, options: Options) -> dict[str, Any]:
        # Empty inputs keep a batch's finished results current. Add a version when `models.slides` changes.
        return {} if self.settings.slides else {"enabled": False}

    def process(self, recording: Recording, on_progress: ProgressCallback) -> None:
        from chaptering.models.slides.reading import read_slides

        if not (recording.has_video and recording.media and recording.duration):
            raise InputError(recording.source, "it has no video, so the deck's pages cannot be timed")
        try:
            slides = read_slides(
                recording.media,
                recording.duration,
                lambda fraction: on_progress(Progress(recording.id, self.name, fraction)),
            )
        except InputError:  # The speech is still usable if the video is damaged or in an unknown codec.
            if recording.slides_source:
                raise
            slides = []
        if recording.slides_source:
            from chaptering.models.slides.deck import apply_deck, read_deck

            slides, match_count = apply_deck(slides, read_deck(recording.slides_source))
            if not match_count:
                raise InputError(recording.source, f"the video shows no page of {recording.slides_source}")
        recording.slides = slides
