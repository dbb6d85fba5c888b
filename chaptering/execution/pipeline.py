"""The in-process runner, which is also the Python interface."""

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from importlib.metadata import version
from typing import TypedDict, Unpack

from chaptering import storage
from chaptering.core.errors import CancelledError
from chaptering.core.options import ExampleChapterList, Options, Reel
from chaptering.core.recording import Highlights, Recording, TranscriptOrigin
from chaptering.core.settings import Settings
from chaptering.engines.batching import iter_results_in_order
from chaptering.engines.ocr.base import OCR_MODEL
from chaptering.execution.preflight import check_deck, check_environment, check_options
from chaptering.execution.stage_loop import iter_required_stages, run_stage
from chaptering.formats.result import Result
from chaptering.presets import load_settings
from chaptering.stages import build_stages
from chaptering.stages.base import Progress, ProgressCallback
from chaptering.stages.dependencies import uses_selector
from chaptering.stages.load import get_transcript_location
from chaptering.stages.writers import create_writer

Location = str | os.PathLike[str]

MAX_CONCURRENT_RECORDINGS = 32  # Enough to fill every engine's batch.
_MAX_PENDING_RECORDINGS = 8 * MAX_CONCURRENT_RECORDINGS  # Results are buffered behind a long recording.


class HighlightArguments(TypedDict, total=False):
    """The highlight options as keyword arguments."""

    length: float | None
    spread: bool


class OptionArguments(TypedDict, total=False):
    """The fields of `Options` as keyword arguments."""

    chapters: int | None
    min_length: float
    language: str | None
    audio_track: int | None
    starts: Sequence[float] | None
    titles: Sequence[str] | None
    summaries: bool
    title_language: str | None
    style: str | None
    glossary: Sequence[str]
    context: str | None
    examples: Sequence[ExampleChapterList]
    depth: int
    highlights: Reel | HighlightArguments | None


class Pipeline:
    """Runs the stages in this process, up to and including `until`. Models stay loaded between calls.

    With `reels_only`, a recording that requests highlights gets chapters only if its reel uses them.
    """

    def __init__(
        self, settings: Settings | None = None, until: str = "highlight", reels_only: bool = False
    ) -> None:
        self.settings = settings or load_settings()
        self._reels_only = reels_only
        stages = build_stages(self.settings)
        self.stages = stages[: [stage.name for stage in stages].index(until) + 1]
        check_environment(self.settings, {stage.engine for stage in self.stages})

    def chapter(
        self,
        source: Location,
        transcript: Location | None = None,
        *,
        slides: Location | None = None,
        **options: Unpack[OptionArguments],
    ) -> Result:
        """Chapter one recording, whose deck is the PDF `slides`. `options` are the fields of `Options`."""
        recording = create_recording(source, Options.parse(options), transcript, slides)
        return self.result(self._run_or_raise(recording))

    def highlight(
        self,
        source: Location,
        transcript: Location | None = None,
        **highlight_options: Unpack[HighlightArguments],
    ) -> Highlights:
        """Select the highlights of the video at `source`, optionally with its `transcript`."""
        options = Options.parse({"highlights": highlight_options})
        recording = self._run_or_raise(create_recording(source, options, transcript))
        assert recording.highlights is not None
        return recording.highlights

    def run(
        self, recordings: Iterable[Recording], on_progress: ProgressCallback | None = None
    ) -> Iterator[Recording]:
        """Yield each of `recordings`, in order, with its chapters or its `failure`."""
        cancelled = threading.Event()

        def report_or_cancel(progress: Progress) -> None:
            if cancelled.is_set():
                raise CancelledError("the run was stopped")
            if on_progress:
                on_progress(progress)

        def process_recording(recording: Recording) -> Recording:
            for stage in iter_required_stages(self.stages, recording, self._reels_only):
                run_stage(stage, recording, report_or_cancel)
            return recording

        def submit_recording(recording: Recording) -> Future[Recording]:
            check_options(recording.options, self.settings, uses_asr=_may_use_asr(recording))
            if recording.slides_source:
                check_deck(recording.slides_source, self.settings)
            return pool.submit(process_recording, recording)

        pool = ThreadPoolExecutor(MAX_CONCURRENT_RECORDINGS)
        try:
            yield from iter_results_in_order(
                map(submit_recording, recordings),
                lambda pending_count: pending_count >= _MAX_PENDING_RECORDINGS,
            )
        finally:
            cancelled.set()
            pool.shutdown(wait=False)

    def result(self, recording: Recording) -> Result:
        """Return the result of a `recording` that `run` yielded without a failure."""
        return build_result(recording, self.settings)

    def _run_or_raise(self, recording: Recording) -> Recording:
        [recording] = self.run([recording])
        if recording.failure:
            raise recording.failure.to_error(recording.source)
        return recording


def chapter(
    source: Location,
    *,
    model: str | None = None,
    config: Location | None = None,
    transcript: Location | None = None,
    slides: Location | None = None,
    **options: Unpack[OptionArguments],
) -> Result:
    """Chapter a video, audio file or transcript, by path or URL. `options` are the fields of `Options`."""
    settings = load_settings(model, os.fspath(config) if config else None)
    return Pipeline(settings).chapter(source, transcript, slides=slides, **options)


def create_recording(
    source: Location, options: Options, transcript: Location | None = None, slides: Location | None = None
) -> Recording:
    """Return an unprocessed recording of `source`, whose id is the file name."""
    location, transcript_source = os.fspath(source), os.fspath(transcript) if transcript else None
    slides_source = os.fspath(slides) if slides else None
    return Recording(
        storage.get_name(location), location, options, transcript_source, slides_source=slides_source
    )


def build_result(recording: Recording, settings: Settings) -> Result:
    """Return the chapters of a finished `recording`, with the models that produced them."""
    assert recording.chapters is not None and recording.duration is not None
    made_by = {"chaptering": version("chaptering"), "preset": settings.name}
    if recording.speech_model:
        made_by["speech"] = recording.speech_model
    if recording.slides:
        made_by["slides"] = OCR_MODEL
    if recording.frame_times is not None:
        if uses_selector(settings) and recording.has_speech:
            made_by["selector"] = create_writer(settings.selector, settings).name
        made_by["captioner"] = settings.captioner.model
    made_by["writer"] = create_writer(settings.writer, settings).name
    return Result(
        recording.id,
        recording.source,
        recording.duration,
        recording.language,
        recording.chapters,
        made_by,
        recording.fallbacks,
        usage=recording.usage,
        transcript_source=_get_transcript_origin(recording),
        metadata=recording.metadata,
        slides=recording.slides or None,
        transcript=recording.transcript,
    )


def _get_transcript_origin(recording: Recording) -> TranscriptOrigin | None:
    if recording.speech_model:  # Stage outputs of release 0.1.0 have no `transcript_origin`.
        return "speech_recognition"
    return recording.transcript_origin or (
        "supplied" if recording.transcript and not recording.media else None
    )


def _may_use_asr(recording: Recording) -> bool:
    return recording.transcript is None and not get_transcript_location(recording)
