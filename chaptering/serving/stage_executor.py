"""Runs stages on `Workers`, retrying crashes and transient errors."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from functools import partial

from chaptering.core.errors import ModelError, TransientError
from chaptering.core.recording import Recording
from chaptering.core.settings import Settings
from chaptering.core.usage import Usage
from chaptering.execution.retry import CRASHES_BEFORE_ISOLATION, MAX_CRASHES, iter_retry_delays
from chaptering.execution.stage_loop import attempt_stage, update_recording
from chaptering.serving.metrics import Metrics
from chaptering.serving.workers import (
    AsyncProgressCallback,
    Value,
    WorkerLostError,
    Workers,
    call_worker,
)
from chaptering.stages import build_stages
from chaptering.stages.base import Stage

log = logging.getLogger(__name__)

_CRASH_DELAY_SECONDS = 1


class StageExecutor:
    def __init__(self, settings: Settings, workers: Workers, metrics: Metrics) -> None:
        self.settings = settings
        self.workers = workers
        self.load_stage, *self.stages = build_stages(settings)
        self._metrics = metrics
        self._isolation_lock = asyncio.Lock()

    async def run_stage(
        self,
        stage: Stage,
        recording: Recording,
        on_progress: AsyncProgressCallback | None = None,
        retry_timeout_seconds: float = 0,
    ) -> None:
        """Run `stage` on its deployment and update `recording`, or raise the stage's failure."""

        async def run_attempt() -> Recording:
            task = partial(attempt_stage, stage, recording)
            processed = await call_worker(self.workers, stage.deployment, task, on_progress)
            usage = (processed.usage or Usage()) - (recording.usage or Usage())
            self._metrics.llm_tokens.labels("prompt").inc(usage.prompt_tokens)
            self._metrics.llm_tokens.labels("completion").inc(usage.completion_tokens)
            if (failure := processed.failure) and failure.transient:
                raise TransientError(failure.cause)
            if failure and "chapters" in stage.output_fields:
                model_error = ModelError(failure.cause)
                model_error.code = failure.code
                raise model_error
            if failure:
                raise failure.to_error(recording.source)
            self._metrics.stages.labels(stage.name).observe(processed.seconds.get(stage.name, 0))
            return processed

        update_recording(recording, await self.call_with_retry(run_attempt, retry_timeout_seconds))

    async def call_with_retry(
        self, operation: Callable[[], Awaitable[Value]], timeout_seconds: float = 0
    ) -> Value:
        """Await `operation`, retrying replica crashes, and other transient errors for `timeout_seconds`.

        An input that crashes a replica also fails its other tasks. After `CRASHES_BEFORE_ISOLATION`
        crashes, tasks therefore run one at a time, so that only the responsible one reaches `MAX_CRASHES`.
        """
        crash_count, delays = 0, iter_retry_delays(timeout_seconds)
        while True:
            try:
                async with self._isolation_lock if crash_count >= CRASHES_BEFORE_ISOLATION else nullcontext():
                    return await operation()
            except TransientError as error:
                if isinstance(error, WorkerLostError):
                    crash_count += 1
                    delay_seconds: float | None = _CRASH_DELAY_SECONDS if crash_count < MAX_CRASHES else None
                else:
                    delay_seconds = next(delays, None)
                if delay_seconds is None:
                    raise
                log.warning("%s; retrying", error)
                self._metrics.retries.inc()
                await asyncio.sleep(delay_seconds)
