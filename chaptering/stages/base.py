"""The interface that every stage implements."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic import BaseModel

from chaptering.core.errors import CancelledError, SetupError, UsageError
from chaptering.core.options import Options
from chaptering.core.recording import Chapter, Failure, Recording
from chaptering.core.settings import Settings

log = logging.getLogger(__name__)

_EXECUTION_ONLY_FIELDS = {"batch_size", "gpu_gigabytes", "python", "timeout"}


@dataclass(frozen=True)
class Progress:
    id: str
    stage: str
    fraction: float
    chapters: Sequence[Chapter] = ()  # Provisional; the final chapters may differ.


ProgressCallback = Callable[[Progress], None]  # It may raise `CancelledError` to cancel a recording.


class Stage(ABC):
    """Sets the `output_fields` of a recording. It is thread-safe, and cheap to construct and to pickle.

    Runners call it from one thread per recording, so that their requests share the engine's batches.
    """

    name: ClassVar[str]
    output_fields: ClassVar[tuple[str, ...]]
    deployment: ClassVar[str]  # The Ray Serve deployment. Stages that may share a model name the same one.
    is_required_for_highlights: ClassVar[bool] = False
    cpus: ClassVar[float] = 1

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @property
    def engine(self) -> str:
        """The library that runs the stage's model, as the settings name it."""
        return "none"

    @property
    def model(self) -> str | None:
        """The name of the stage's model, if it has one."""
        return None

    @property
    def gpu_gigabytes(self) -> float:
        """The GPU memory that the stage's model uses, or 0 if it uses no GPU."""
        return 0

    @property
    def model_key(self) -> tuple[str, str | None] | None:
        """Stages in one process share a model if they have the same key. It is None if none is loaded."""
        return None if self.engine in ("none", "openai") else (self.engine, self.model)

    @property
    def python_executable(self) -> str | None:
        """The interpreter that the stage's worker requires, or None for the driver's."""
        return None

    def list_unpinned_models(self) -> list[str]:
        """Return the names of the models that the stage loads and whose revision its fingerprint omits."""
        return [self.model] if self.model else []

    def affects_later_stages(self, recording: Recording) -> bool:
        """Return whether the stage, which has run on `recording`, changed what later stages read."""
        return True

    @abstractmethod
    def should_run(self, recording: Recording) -> bool:
        """Return False if `recording` already has the stage's output, or no later stage reads it."""

    @abstractmethod
    def get_fingerprint_inputs(self, options: Options) -> dict[str, Any]:
        """Return the settings and `options` that, with earlier outputs, determine the stage's output."""

    @abstractmethod
    def process(self, recording: Recording, on_progress: ProgressCallback) -> None:
        """Set the `output_fields` of `recording`, reporting progress to `on_progress`."""

    def __call__(self, recording: Recording, on_progress: ProgressCallback | None = None) -> Recording:
        """Process `recording` and return it, with any error of its own in `failure`.

        An error that would affect every recording is raised.
        """
        if recording.failure or not self.should_run(recording):
            return recording
        on_progress = on_progress or (lambda progress: None)
        start_time = time.perf_counter()
        try:
            on_progress(Progress(recording.id, self.name, 0))
            self.process(recording, on_progress)
        except (SetupError, UsageError, CancelledError):
            raise
        except Exception as error:
            log.debug("%s failed on %s", self.name, recording.source, exc_info=True)
            recording.failure = Failure.from_error(self.name, recording.source, error)
        recording.seconds[self.name] = time.perf_counter() - start_time
        return recording


def dump_output_affecting_fields(section: BaseModel) -> dict[str, Any]:
    """Return the fields of a settings `section`, except those that affect only how it executes."""
    return section.model_dump(mode="json", exclude=_EXECUTION_ONLY_FIELDS)
