"""The two chapter writers. Either can be the final writer or the frame selector."""

from chaptering.core.settings import PromptSettings, Settings, WriterSettings
from chaptering.stages.writers.light import LightWriter
from chaptering.stages.writers.llm import LlmWriter
from chaptering.stages.writers.slides import SlideAwareWriter


def create_writer(writer: WriterSettings, settings: Settings) -> LightWriter | LlmWriter:
    """Return the writer for `writer`, which is `settings.writer` or `settings.selector`."""
    return (
        SlideAwareWriter(writer, settings)
        if writer.engine == "light"
        else _create_llm_writer(writer, settings)
    )


def create_boundary_writer(settings: Settings) -> LightWriter:
    """Return the light writer without its title model, with the adapted weights if `settings` has them."""
    light_settings = settings.writer if settings.writer.engine == "light" else WriterSettings()
    untitled_settings = light_settings.model_copy(update={"prompt": PromptSettings(titles=False)})
    writer = create_writer(untitled_settings, settings)
    assert isinstance(writer, LightWriter)
    return writer


def _create_llm_writer(writer: WriterSettings, settings: Settings) -> LlmWriter:
    return LlmWriter(writer, settings, create_boundary_writer(settings))
