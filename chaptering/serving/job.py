"""The public (`JobView`) and stored (`Job`) representations of a job."""

import secrets
import time
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, PlainSerializer, model_validator

from chaptering.core.errors import ErrorCode
from chaptering.core.options import Options
from chaptering.core.recording import Chapter, Span
from chaptering.core.redaction import redact_credentials
from chaptering.core.result import Result
from chaptering.media.probe import MediaInfo
from chaptering.serving.edits import Edits, find_edits, mask_edit

ID_PATTERN = "^[0-9a-f]{40}$"

JobStatus = Literal["queued", "running", "done", "failed", "cancelled"]
ChangeKind = Literal["run", "edit", "undo", "redo", "restore"]
SerializedResult = Annotated[Result, PlainSerializer(Result.to_dict)]


def generate_job_id() -> str:
    """Return the Unix time in seconds followed by 128 random bits, as hexadecimal."""
    return f"{int(time.time()):08x}{secrets.token_hex(16)}"


def get_timestamp(job_id: str) -> int:
    return int(job_id[:8], 16)


def get_age_seconds(job_id: str) -> float:
    return time.time() - get_timestamp(job_id)


class JobProgress(BaseModel):
    stage: str | None = None
    fraction: float = Field(default=0, description="The completed fraction of that stage.")
    chapters: list[Chapter] = Field(
        default=[], description="The partial chapters; the final ones may differ."
    )


class RevisionView(BaseModel):
    revision: int = Field(description="The job's revision at which the chapters became this version.")
    created: datetime | None = Field(description="Null for a version that release 0.1.0 stored.")
    kind: ChangeKind
    edited: bool
    result: SerializedResult


class Revision(RevisionView):
    schema_version: Literal[1] = 1
    generated_chapters: list[Chapter]


class JobView(BaseModel):
    id: str
    name: str = Field(description="The file's name.")
    source: str = Field(description="That name, or the location without its query.")
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))
    started: datetime | None = Field(default=None, description="When its latest run left the queue.")
    finished: datetime | None = Field(default=None, description="When its latest run ended.")
    metadata: dict[str, Any] | None = Field(
        default=None, description="The object that it was submitted with."
    )
    revision: int = Field(default=0, description="Grows with every change.")
    status: JobStatus = "queued"
    progress: JobProgress = JobProgress()
    options: Options
    format: str = Field(
        default="json", description="The format that its chapters are downloaded in by default."
    )
    duration: float
    plays: Literal["video", "audio"] | None = Field(
        default=None, description="What media it has to play, if any."
    )
    result: SerializedResult | None = None
    edited: bool = False
    edited_starts: list[float] = Field(default=[], description="The starts of the edited chapters.")
    chapters_revision: int = Field(default=0, description="The revision at which the chapters last changed.")
    can_undo: bool = False
    can_redo: bool = False
    can_edit: bool = Field(default=False, description="It has chapters, and no run is replacing them.")
    highlights: list[Span] | None = Field(default=None, description="The spans that its reel is cut from.")
    error: str | None = Field(default=None, description="Why it failed, for people.")
    code: ErrorCode | None = Field(default=None, description="The kind of failure, for programs.")

    @property
    def is_active(self) -> bool:
        return self.status in ("queued", "running")


class Job(JobView):
    schema_version: Literal[1] = 1
    upload: str | None = None  # The upload's file name in the job's directory.
    direct_upload: str | None = None  # Or its file name in the `media` directory.
    source_location: str | None = None  # Or the location that is read, if it differs from `source`.
    callback_url: str | None = None
    idempotency_keys: list[str] = []  # Hashed.
    request_hash: str = ""
    media_info: MediaInfo | None = None
    keeps_chapters: bool = False  # Only its highlights remain to be made.
    ticket: str = ""  # The queue key. Each rerun gets a new one.
    owner: str | None = None  # The ingress that holds the lease.
    lease: float = 0  # The lease's expiry, as Unix time.
    changed: datetime | None = None  # When the chapters last changed.
    change_kind: ChangeKind = "run"
    generated_chapters: list[Chapter] = []  # Chapters that differ from these are a person's edits.
    kept_edits: Edits = Edits()  # The edits that the queued run must keep.
    undo_stack: list[int] = []  # Revision numbers.
    redo_stack: list[int] = []

    @model_validator(mode="after")
    def _migrate_history(self) -> Self:
        """Release 0.1.0 did not store which chapters were edited, so all of an edited job's count."""
        if self.result and "chapters_revision" not in self.model_fields_set:
            self.chapters_revision, self.change_kind = self.revision, "edit" if self.edited else "run"
            self.generated_chapters = [
                mask_edit(chapter) if self.edited else chapter for chapter in self.result.chapters
            ]
            self.refresh_derived_fields()
        return self

    @model_validator(mode="after")
    def _migrate_error(self) -> Self:
        """Release 0.1.0 stored failures without a code and without redaction."""
        if self.error is not None:
            self.error, self.code = redact_credentials(self.error), self.code or ErrorCode.UNKNOWN
        return self

    def find_edits(self) -> Edits:
        return find_edits(self.result.chapters, self.generated_chapters) if self.result else Edits()

    def get_current_revision(self) -> Revision | None:
        if not self.result:
            return None
        return Revision(
            revision=self.chapters_revision,
            created=self.changed,
            kind=self.change_kind,
            edited=self.edited,
            result=self.result,
            generated_chapters=self.generated_chapters,
        )

    def refresh_derived_fields(self) -> None:
        self.edited_starts = [chapter.start for chapter in self.find_edits().chapters]
        self.can_undo, self.can_redo = bool(self.undo_stack), bool(self.redo_stack)
        self.can_edit = self.result is not None and (self.keeps_chapters or not self.is_active)

    def enqueue(self) -> None:
        self.status, self.progress, self.error, self.code = "queued", JobProgress(), None, None
        self.started = self.finished = None
        self.ticket = f"{time.time_ns():020}-{self.id}"

    def release_lease(self, status: Literal["queued", "done", "failed", "cancelled"]) -> None:
        """Clear the owner and the progress, and set `status`."""
        self.status, self.owner, self.lease = status, None, 0
        self.progress = JobProgress(fraction=status == "done")
        self.finished = None if self.is_active else self.finished or datetime.now(UTC)
