"""Validation that runs before any model loads."""

from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from operator import attrgetter

from chaptering.core.errors import SetupError, UsageError
from chaptering.core.options import Options
from chaptering.core.settings import Settings
from chaptering.presets import load_settings
from chaptering.stages.dependencies import supports_slides
from chaptering.stages.writers import create_writer

_LLM_ONLY_SETTINGS = (
    "frames.strategy",
    "frames.count",
    "selector",
    "writer.model",
    "writer.window_tokens",
    "writer.max_new_tokens",
    "writer.prompt.prefixes",
    "writer.prompt.end_times",
)


def check_options(options: Options, settings: Settings, uses_asr: bool = True) -> None:
    """Raise `UsageError` for `options` that no model supports. `uses_asr` is False with a transcript."""
    _check_ignored_settings(settings)
    writer = create_writer(settings.writer, settings)
    unsupported_options = writer.unsupported_options + ("glossary",) * (
        "style" in writer.unsupported_options and not uses_asr
    )
    if requested_options := [
        name.replace("_", "-") for name in unsupported_options if getattr(options, name)
    ]:
        raise UsageError(
            f"this writer does not support {' or '.join(requested_options)}; "
            "that needs an instruction-following LLM without an adapter (--llm)"
        )


@cache
def _check_ignored_settings(settings: Settings) -> None:
    """Raise `UsageError` if the writer is `light` and a setting that only an LLM reads was changed."""
    if settings.writer.engine != "light":
        return
    baselines = [Settings()]
    with suppress(UsageError):  # The name may be no preset's.
        baselines.append(load_settings(settings.name))
    if names := [
        name
        for name in _LLM_ONLY_SETTINGS
        if attrgetter(name)(settings) not in map(attrgetter(name), baselines)
    ]:
        raise UsageError(
            f"writer.engine=light does not use {' or '.join(names)}; remove it, or choose an LLM (--llm)"
        )


def check_deck(location: str, settings: Settings) -> None:
    """Raise an error if the PDF at `location` is unreadable, or if the writer would ignore it."""
    from chaptering.models.slides.deck import read_deck

    if not (settings.slides and supports_slides(settings)):
        raise UsageError("a deck is not read with slides=false, the paper's prompt or prompt.inputs=captions")
    read_deck(location)


def check_environment(settings: Settings, engines: set[str]) -> None:
    """Raise a `SetupError` that lists everything that this host lacks to run `engines`."""
    missing_requirements = [
        f"the {engine} package (install chaptering with its {engine} extra)"
        for engine in sorted(engines & {"vllm", "whisperx"})
        if not find_spec(engine)
    ]
    if settings.runtime.device in ("cuda", "mps"):
        from chaptering.engines.loading import resolve_device

        try:
            resolve_device(settings.runtime)
        except SetupError:
            missing_requirements.insert(0, f"a {settings.runtime.device.upper()} GPU")
    if missing_requirements:
        raise SetupError(
            f"the {settings.name} preset needs {' and '.join(missing_requirements)}; light runs on any CPU"
        )
