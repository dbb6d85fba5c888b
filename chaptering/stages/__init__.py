"""The stages in execution order. Every runner calls the same classes."""

from chaptering.core.settings import Settings
from chaptering.stages.base import Stage
from chaptering.stages.caption import CaptionStage
from chaptering.stages.dependencies import supports_slides
from chaptering.stages.highlight import HighlightStage
from chaptering.stages.load import LoadStage
from chaptering.stages.select_frames import SelectStage
from chaptering.stages.slides import SlidesStage
from chaptering.stages.transcribe import TranscribeStage
from chaptering.stages.write import WriteStage


def build_stages(settings: Settings) -> list[Stage]:
    """Return the stages that `settings` can use, in execution order."""
    stage_types = (
        LoadStage,
        TranscribeStage,
        SlidesStage,
        SelectStage,
        CaptionStage,
        WriteStage,
        HighlightStage,
    )
    return [
        stage_type(settings)
        for stage_type in stage_types
        if stage_type is not SlidesStage or supports_slides(settings)
    ]
