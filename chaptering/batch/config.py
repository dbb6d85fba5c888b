"""The configuration of a batch job, and its stage fingerprints."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from chaptering.batch.stages import build_batch_stages
from chaptering.core.options import Options
from chaptering.core.settings import Settings
from chaptering.execution.retry import BATCH_RETRY_TIMEOUT_SECONDS
from chaptering.execution.revisions import Revisions, resolve_revisions
from chaptering.execution.stage_outputs import compute_stage_fingerprint
from chaptering.stages.base import Stage

if TYPE_CHECKING:
    from chaptering.batch.inputs import Input

Layout = Literal["auto", "one", "separate"]


@dataclass
class BatchConfig:
    source: str
    output_location: str
    settings: Settings
    options: Options = field(default_factory=lambda: Options.parse({}))
    formats: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    limit: int | None = None
    retry_failed: bool = False
    prune: bool = False
    keep_existing: bool = False
    embed: bool = False
    layout: Layout = "auto"
    cpus: int | None = None  # The cluster's maximum size. The default is its current size.
    gpus: int | None = None
    gpu_gigabytes: float | None = None  # Per GPU. The default is at most the models' total.
    stall_seconds: float = 1800  # A worker that reports no progress for this long is hung.
    retry_timeout_seconds: float = BATCH_RETRY_TIMEOUT_SECONDS
    stages: list[Stage] = field(default_factory=list)
    # The inputs of a `source` that is neither a directory nor a manifest. An id then
    # identifies a recording, so another file for the same id replaces its result.
    inputs: "list[Input] | None" = None

    def __post_init__(self) -> None:
        self.stages = self.stages or build_batch_stages(self.settings, self.options)

    @cached_property
    def export_formats(self) -> list[str]:
        """The `formats` that are stored in `exports/`. The result itself is the JSON format."""
        return sorted(set(self.formats) - {"json"})

    @cached_property
    def model_revisions(self) -> Revisions:
        """The revisions that the driver has cached. Workers receive this value with the job."""
        revision_items = (item for stage in self.stages for item in resolve_revisions(stage).items())
        return {name: revision for name, revision in revision_items if revision}

    @property
    def retries_legacy_fallbacks(self) -> bool:
        """Whether chapters that release 0.1.0 wrote with an LLM and a fallback are written again."""
        return self.retry_failed and self.settings.writer.engine != "light"

    @cached_property
    def stage_fingerprints(self) -> dict[str, str]:
        """The fingerprint of the settings and options that determine each stage's output, by stage name."""
        return {stage.name: compute_stage_fingerprint(stage, self.options) for stage in self.stages}
