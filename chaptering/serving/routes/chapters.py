"""Routes that export and edit a job's chapters, and export its transcript."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from fractions import Fraction
from itertools import pairwise
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BaseModel, Field

from chaptering.core.errors import UsageError
from chaptering.core.options import MAX_CHAPTERS, Seconds, StrictModel
from chaptering.core.postprocessing import sanitize_title
from chaptering.core.recording import Chapter, ChapterMarker, Segment, build_chapters
from chaptering.core.result import Result
from chaptering.formats.chapters import FORMATS, format_chapters, get_platform_warnings, resolve_format
from chaptering.formats.markers import DEFAULT_FRAME_RATE
from chaptering.formats.transcripts import Transcript, format_transcript
from chaptering.media.probe import MediaInfo
from chaptering.serving.downloads import build_attachment_header
from chaptering.serving.edits import assign_children
from chaptering.serving.history import record_edit
from chaptering.serving.job import Job, JobView
from chaptering.serving.routes import (
    JOB_PATH,
    JobDependency,
    ServiceDependency,
    begin_edit,
    build_download_name,
    require_result,
)
from chaptering.serving.workers import run_in_thread

router = APIRouter(tags=["chapters"])

_MAX_TITLE_CHARACTERS = 200
_TRANSCRIPT_MEDIA_TYPES = {"json": "application/json", "srt": "text/plain", "vtt": "text/vtt"}


class EditedChild(StrictModel):
    start: Seconds
    end: float | None = Field(None, description="Ignored: a chapter runs to the next start.")
    title: str = Field(max_length=_MAX_TITLE_CHARACTERS)
    summary: str | None = Field(None, max_length=2000)
    url: str | None = Field(None, max_length=8000)
    image: str | None = Field(None, max_length=1_000_000, description="A URL or a `data:` URI.")


class EditedChapter(EditedChild):
    children: list[EditedChild] | None = Field(
        None, max_length=MAX_CHAPTERS, description="If omitted, the stored children in its span are kept."
    )


class Edit(StrictModel):
    chapters: list[EditedChapter] = Field(min_length=1, max_length=MAX_CHAPTERS)
    revision: int | None = Field(None, description="Return 409 if the chapters have changed since this one.")


class JsonTranscript(BaseModel):
    duration: float
    language: str | None
    transcript: list[Segment]


def _build_chapters(entries: Sequence[EditedChild], end: float) -> list[Chapter]:
    """Validate `entries`, the last of which runs to `end` seconds."""
    markers = [
        ChapterMarker(
            round(entry.start, 3),
            sanitize_title(entry.title, 4 * _MAX_TITLE_CHARACTERS),
            entry.summary,
            url=entry.url,
            image=entry.image,
        )
        for entry in entries
    ]
    if any(
        start >= next_start for start, next_start in pairwise([*(marker.start for marker in markers), end])
    ):
        raise UsageError(f"starts must ascend, and lie before the end at {end:g} s")
    if not all(marker.title for marker in markers):
        raise UsageError("every chapter needs a title")
    return build_chapters(markers, end)


def _get_download_suffix(format_name: str) -> str:
    """Return a distinct suffix for each format. Of those that share an extension, the first has no label."""
    suffix = FORMATS[format_name].suffix
    first_name = next(name for name, format in FORMATS.items() if format.suffix == suffix)
    return f".chapters{suffix}" if format_name == first_name else f".{format_name}.chapters{suffix}"


def _get_warnings(job: Job, result: Result, format: str) -> list[str]:
    if not FORMATS[format].has_frames or (job.media_info and job.media_info.frame_rate):
        return get_platform_warnings(result, format, job.media_info)
    # The general warning for an unknown frame rate names flags of the command line.
    warnings = get_platform_warnings(
        result, format, MediaInfo(job.duration, frame_rate=Fraction(DEFAULT_FRAME_RATE))
    )
    return [*warnings, f"no frame rate is known, so the markers are at {DEFAULT_FRAME_RATE} fps"]


def build_chapters_response(job: Job, result: Result, format: str) -> Response:
    """Format `result`, listing the target platform's warnings as JSON in `Chaptering-Warnings`."""
    warnings = _get_warnings(job, result, format)
    headers = {"Chaptering-Warnings": json.dumps(warnings[:10])} if warnings else {}
    text = format_chapters(result, format, job.media_info)
    return Response(text, headers=headers, media_type=FORMATS[format].media_type)


@router.get(JOB_PATH + "/chapters", response_model=Result)
async def export_chapters(
    job: JobDependency, format: Annotated[str | None, Query(json_schema_extra={"enum": [*FORMATS]})] = None
) -> Response:
    """Export the chapters, including edits, in `format`."""
    format_name = resolve_format(format or job.format)
    response = build_chapters_response(job, require_result(job), format_name)
    response.headers.update(
        build_attachment_header(build_download_name(job, _get_download_suffix(format_name)))
    )
    return response


@router.put(JOB_PATH + "/chapters")
async def edit_chapters(job: JobDependency, service: ServiceDependency, edit: Edit) -> JobView:
    """Replace the chapters."""
    if edit.chapters[0].start != 0:
        raise UsageError(f"the first chapter must start at 0, got start={edit.chapters[0].start:g}")

    def apply_edit(job: Job) -> None:
        stored_chapters = require_result(job).chapters
        stored_children = [child for chapter in stored_chapters for child in chapter.children]
        chapters = [
            assign_children(
                chapter,
                stored_children if entry.children is None else _build_chapters(entry.children, chapter.end),
            )
            for entry, chapter in zip(
                edit.chapters, _build_chapters(edit.chapters, job.duration), strict=True
            )
        ]
        # A client repeats the same edit if the first response was lost.
        begin_edit(job, None if chapters == stored_chapters else edit.revision)
        record_edit(job, chapters)

    return await service.jobs.update(job.id, apply_edit)


@router.get(JOB_PATH + "/transcript", response_model=JsonTranscript)
async def export_transcript(
    job: JobDependency, service: ServiceDependency, format: Literal["json", "srt", "vtt"] = "json"
) -> Response:
    recording = await run_in_thread(service.store.load_recording, job)
    if recording.transcript is None and not job.result:
        raise HTTPException(409, f"the job has no transcript: its status is {job.status}")
    transcript = Transcript(recording.transcript or [], job.duration, recording.language)
    text = await run_in_thread(format_transcript, transcript, format)
    return Response(
        text,
        200,
        build_attachment_header(build_download_name(job, f".{format}")),
        _TRANSCRIPT_MEDIA_TYPES[format],
    )


@router.get(JOB_PATH + "/dataset", response_class=Response)
async def export_example(job: JobDependency, service: ServiceDependency) -> Response:
    """Export one dataset line for `chaptering train` and `chaptering evaluate`. Join several with `cat`."""
    chapters = require_result(job).to_dict()["chapters"]
    recording = await run_in_thread(service.store.load_recording, job)
    # An ID prefix disambiguates equal names; the full ID would grant access to the job.
    fields = {
        "id": f"{job.name}-{job.id[:14]}",
        "duration": job.duration,
        "language": recording.language,
        "chapters": chapters,
        "transcript": [sentence.to_dict() for sentence in recording.transcript or ()],
    }
    if recording.captions:
        fields["captions"] = [asdict(caption) for caption in recording.captions]
    line = json.dumps(fields, ensure_ascii=False) + "\n"
    return Response(
        line, 200, build_attachment_header(build_download_name(job, ".jsonl")), "application/jsonl"
    )
