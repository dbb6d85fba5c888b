"""Changes a job's chapters, recording each change as a revision that can be undone or restored.

The job holds the current revision. `JobStore.update` archives the one that a change replaces.
"""

from dataclasses import replace
from datetime import UTC, datetime

from chaptering.core.errors import ErrorCode
from chaptering.core.recording import Chapter
from chaptering.core.result import Result
from chaptering.serving.edits import Edits, mask_edit
from chaptering.serving.error_responses import HttpError
from chaptering.serving.job import ChangeKind, Job, Revision

_MAX_UNDO_DEPTH = 1000


def require_current_revision(job: Job, revision: int | None) -> None:
    """Raise a 409 if the chapters have changed since `revision`. Other changes of `job` do not count."""
    if revision is not None and not job.chapters_revision <= revision <= job.revision:
        raise HttpError(
            409,
            f"the chapters were changed elsewhere: revision={revision} is not current; load them again",
            ErrorCode.REVISION_CONFLICT,
        )


def record_run(job: Job, result: Result, edits: Edits) -> None:
    """Make `result`, in which `edits` were kept, the current revision."""
    edited_starts = {chapter.start for chapter in edits.chapters}
    generated = [
        mask_edit(chapter) if chapter.start in edited_starts else chapter for chapter in result.chapters
    ]
    _record_change(job, "run", result, generated + edits.removed, bool(edits))


def record_edit(job: Job, chapters: list[Chapter]) -> None:
    assert job.result
    if chapters != job.result.chapters:
        _record_change(job, "edit", replace(job.result, chapters=chapters), job.generated_chapters, True)
    job.edited = True


def restore_revision(job: Job, revision: Revision, kind: ChangeKind = "restore") -> None:
    """Make a copy of `revision` current. For undo and redo, it must be the top of that stack."""
    _record_change(job, kind, revision.result, revision.generated_chapters, revision.edited)


def _record_change(
    job: Job, kind: ChangeKind, result: Result, generated_chapters: list[Chapter], edited: bool
) -> None:
    if kind == "undo":
        job.undo_stack.pop()
        job.redo_stack.append(job.chapters_revision)
    elif job.result:
        job.redo_stack = job.redo_stack[:-1] if kind == "redo" else []
        job.undo_stack = [*job.undo_stack, job.chapters_revision][-_MAX_UNDO_DEPTH:]
    job.result, job.generated_chapters, job.edited = result, generated_chapters, edited
    job.chapters_revision, job.changed, job.change_kind = job.revision + 1, datetime.now(UTC), kind
