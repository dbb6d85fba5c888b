"""Timed, titled chapters for long videos and podcasts."""

from chaptering.core.errors import (
    ChapteringError,
    ErrorCode,
    InputError,
    SetupError,
    TransientError,
    UsageError,
)
from chaptering.core.options import Options
from chaptering.core.recording import Chapter, Recording
from chaptering.core.redaction import install_log_redaction
from chaptering.core.settings import Settings
from chaptering.execution.pipeline import Pipeline, chapter
from chaptering.formats.result import Result
from chaptering.presets import load_settings

__version__ = "0.1.0"

__all__ = [
    "Chapter",
    "ChapteringError",
    "ErrorCode",
    "InputError",
    "Options",
    "Pipeline",
    "Recording",
    "Result",
    "Settings",
    "SetupError",
    "TransientError",
    "UsageError",
    "chapter",
    "load_settings",
]

install_log_redaction()  # On import, so that it applies in Ray workers too.
