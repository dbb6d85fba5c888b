"""The pipeline's stages, with two variants that tolerate the mixed content of an archive."""

from chaptering import storage
from chaptering.core.errors import InputError, TransientError
from chaptering.core.options import Options
from chaptering.core.recording import Recording
from chaptering.core.settings import Settings
from chaptering.datasets.sidecars import AMBIGUOUS_SUFFIXES
from chaptering.formats.transcripts import read_transcript
from chaptering.stages import build_stages
from chaptering.stages.base import ProgressCallback, Stage
from chaptering.stages.highlight import HighlightStage
from chaptering.stages.load import LoadStage, reject_transcript


class SidecarLoadStage(LoadStage):
    """Ignores a sidecar with an ambiguous suffix, such as `talk.json`, that is not a transcript.

    A feed's transcript link is such a sidecar too, and its host may be gone.
    """

    def process(self, recording: Recording, on_progress: ProgressCallback) -> None:
        sidecar = recording.transcript_source or ""
        if recording.transcript_is_sidecar and storage.is_url(sidecar):
            try:
                read_transcript(sidecar)
            except (InputError, TransientError) as error:
                reject_transcript(recording, str(error))
                recording.transcript_source = None
        elif recording.transcript_is_sidecar and storage.get_suffix(sidecar) in AMBIGUOUS_SUFFIXES:
            try:
                read_transcript(sidecar)
            except InputError:
                recording.transcript_source = None
        super().process(recording, on_progress)


class VideoHighlightStage(HighlightStage):
    """Skips a recording without video, so that a podcast still gets its chapters."""

    def should_run(self, recording: Recording) -> bool:
        return recording.has_video and super().should_run(recording)


def build_batch_stages(settings: Settings, options: Options) -> list[Stage]:
    other_stages = [
        stage for stage in build_stages(settings) if not isinstance(stage, LoadStage | HighlightStage)
    ]
    return [
        SidecarLoadStage(settings),
        *other_stages,
        *([VideoHighlightStage(settings)] if options.highlights else []),
    ]
