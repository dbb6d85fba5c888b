"""Which stage outputs a later stage reads. A stage whose output is never read does not run."""

from chaptering.core.recording import Recording
from chaptering.core.settings import FrameSettings, Settings


def uses_selector(settings: Settings) -> bool:
    """Return whether frames are selected from the chapter starts that the selector predicts."""
    return settings.frames.strategy in ("starts", "around-starts", "midpoints")


def reads_speech(settings: Settings) -> bool:
    """Return whether the writer or the selector reads the transcript."""
    writer = settings.writer
    return writer.engine == "light" or writer.prompt.inputs != "captions" or uses_selector(settings)


def supports_slides(settings: Settings) -> bool:
    """Return whether the writer reads slides. The paper's prompt, which adapters use, has none."""
    writer = settings.writer
    selects_paper_prompt = writer.template == "auto" and (writer.adapter or not settings.repair)
    uses_paper_prompt = selects_paper_prompt or writer.template == "paper"
    return writer.engine == "light" or not (uses_paper_prompt or writer.prompt.inputs == "captions")


def _captions_only_as_fallback(settings: Settings) -> bool:
    """Return whether frames are captioned only for a video that has neither speech nor slides.

    An LLM always gets captions if it cannot read slides, or if the frames or the selector were configured.
    """
    writer = settings.writer
    has_default_frames = settings.selector.engine == "light" and settings.frames == FrameSettings()
    return writer.engine == "light" or (
        has_default_frames and writer.prompt.inputs == "both" and supports_slides(settings)
    )


def lacks_captions(settings: Settings, recording: Recording) -> bool:
    """Return whether the writer requires captions that `recording` does not have yet."""
    if recording.captions is not None or recording.chapters is not None or not recording.has_video:
        return False
    if _captions_only_as_fallback(settings):
        return not (recording.has_speech or recording.slides)
    return settings.writer.prompt.inputs != "speech"
