"""Routes that offer the light models' other titles and unchosen starts, whatever the service's writer."""

from dataclasses import replace
from functools import partial

from fastapi import APIRouter
from pydantic import BaseModel

from chaptering.core.errors import UsageError
from chaptering.core.options import MAX_CHAPTERS, Options
from chaptering.core.postprocessing import get_max_chapter_count
from chaptering.core.recording import Recording
from chaptering.core.settings import PromptSettings, WriterSettings
from chaptering.serving.routes import JOB_PATH, JobDependency, ServiceDependency, require_result
from chaptering.serving.service import Service
from chaptering.serving.workers import Task, Value, call_worker, run_in_thread
from chaptering.stages.base import ProgressCallback
from chaptering.stages.write import WriteStage
from chaptering.stages.writers.light import LightWriter

router = APIRouter(tags=["chapters"])

_MIN_ADDED_STARTS = 5


class TitleSuggestions(BaseModel):
    titles: list[str]


class StartSuggestions(BaseModel):
    starts: list[float]


@router.get(JOB_PATH + "/suggestions/titles")
async def suggest_titles(job: JobDependency, service: ServiceDependency, start: float) -> TitleSuggestions:
    """Return other titles for the chapter that begins at `start` seconds, best first."""
    chapters = require_result(job).chapters
    starts = [chapter.start for chapter in chapters]
    if start not in starts:
        raise UsageError(f"no chapter starts at {start:g} s")
    recording = await run_in_thread(service.store.load_recording, job)
    task = partial(_generate_titles, _create_writer(service), recording, starts, starts.index(start))
    used_titles = {chapter.title.casefold() for chapter in chapters}
    titles = await _run_writer_task(service, task)
    return TitleSuggestions(titles=[title for title in titles if title.casefold() not in used_titles])


@router.get(JOB_PATH + "/suggestions/starts")
async def suggest_starts(job: JobDependency, service: ServiceDependency) -> StartSuggestions:
    """Return the starts that the model would add if it were asked for about twice as many chapters."""
    starts, min_length = [chapter.start for chapter in require_result(job).chapters], job.options.min_length
    count = min(
        len(starts) + max(len(starts), _MIN_ADDED_STARTS),
        get_max_chapter_count(job.duration, job.options),
        MAX_CHAPTERS,
    )
    recording = await run_in_thread(service.store.load_recording, job)
    recording.options = Options.parse({"chapters": count, "min_length": min_length})
    candidates = await _run_writer_task(service, partial(_find_starts, _create_writer(service), recording))
    return StartSuggestions(
        starts=[
            candidate
            for candidate in candidates
            if all(abs(candidate - start) >= min_length for start in starts)
        ]
    )


def _create_writer(service: Service) -> LightWriter:
    """Return the light writer, with the service's adapter if that is a light one."""
    writer = service.settings.writer
    return LightWriter(writer if writer.engine == "light" else WriterSettings(), service.settings)


async def _run_writer_task(service: Service, task: Task[Value]) -> Value:
    return await service.executor.call_with_retry(
        lambda: call_worker(service.executor.workers, WriteStage.deployment, task)
    )


def _generate_titles(
    writer: LightWriter, recording: Recording, starts: list[float], index: int, on_progress: ProgressCallback
) -> list[str]:
    return writer.suggest_titles(recording, starts, index)


def _find_starts(writer: LightWriter, recording: Recording, on_progress: ProgressCallback) -> list[float]:
    untitled_settings = writer.writer.model_copy(update={"prompt": PromptSettings(titles=False)})
    markers = replace(writer, writer=untitled_settings).generate_markers(recording, on_progress)
    return [marker.start for marker in markers]
