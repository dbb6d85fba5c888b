"""The stage that captions the selected frames."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from chaptering.core.options import Options
from chaptering.core.recording import Caption, Recording
from chaptering.engines.captioning.base import load_captioner
from chaptering.stages.base import Progress, ProgressCallback, Stage, dump_output_affecting_fields
from chaptering.stages.dependencies import lacks_captions

if TYPE_CHECKING:
    from PIL.Image import Image


def decode_frames(media: str, times: Sequence[float], max_side: int) -> Iterable["Image"]:
    """Decode the frames of `media` at `times` in seconds, scaled to at most `max_side` pixels."""
    from chaptering.media.frames import read_frames

    return (image for _, image in read_frames(media, times, max_side))


class CaptionStage(Stage):
    name = "caption"
    deployment = "captions"
    output_fields = ("captions",)

    # A runner may replace this on an instance, to decode on another node.
    decode: Callable[[str, Sequence[float], int], Iterable["Image"]] = staticmethod(decode_frames)

    @property
    def engine(self) -> str:
        return self.settings.captioner.engine

    @property
    def model(self) -> str:
        return self.settings.captioner.model

    @property
    def gpu_gigabytes(self) -> float:
        return self.settings.captioner.gpu_gigabytes

    def list_unpinned_models(self) -> list[str]:
        return [] if self.settings.captioner.revision else [self.model]

    def should_run(self, recording: Recording) -> bool:
        return lacks_captions(self.settings, recording)

    def get_fingerprint_inputs(self, options: Options) -> dict[str, Any]:
        return {
            "captioner": dump_output_affecting_fields(self.settings.captioner),
            "precision": self.settings.runtime.precision,
        }

    def process(self, recording: Recording, on_progress: ProgressCallback) -> None:
        assert recording.media and recording.frame_times is not None
        times, captions = recording.frame_times, []
        engine = load_captioner(self.settings.captioner, self.settings.runtime)
        images = self.decode(recording.media, times, self.settings.captioner.max_side)
        for time, text in zip(times, engine.map(images), strict=True):
            captions.append(Caption(time, text))
            on_progress(Progress(recording.id, self.name, len(captions) / len(times)))
        recording.captions = captions
