"""User-facing errors. Each has a one-line message that names its cause, and a machine-readable `code`."""

from enum import StrEnum

from chaptering.core.redaction import redact_credentials


class ErrorCode(StrEnum):
    """The kinds of failure. These values are stored and served, so they never change."""

    INVALID_REQUEST = "invalid_request"
    INVALID_INPUT = "invalid_input"
    NOT_FOUND = "not_found"
    ACCESS_DENIED = "access_denied"
    IO_ERROR = "io_error"
    TRANSCRIPT_MISMATCH = "transcript_mismatch"
    ID_CONFLICT = "id_conflict"
    WORKER_CRASHED = "worker_crashed"
    MODEL_ERROR = "model_error"
    PROMPT_TOO_LONG = "prompt_too_long"
    SETUP_ERROR = "setup_error"
    UNAVAILABLE = "unavailable"
    CANCELLED = "cancelled"
    INTERNAL_ERROR = "internal_error"
    UNAUTHORIZED = "unauthorized"
    REQUEST_TIMEOUT = "request_timeout"
    INVALID_JOB_STATUS = "invalid_job_status"
    REVISION_CONFLICT = "revision_conflict"
    IDEMPOTENCY_CONFLICT = "idempotency_conflict"
    EXPIRED = "expired"
    TOO_LARGE = "too_large"
    TOO_MANY_REQUESTS = "too_many_requests"
    UNKNOWN = "unknown"  # Failures that release 0.1.0 stored have no code.


class ChapteringError(Exception):
    """A failure to report without a traceback. Credentials are removed from its message."""

    code = ErrorCode.INTERNAL_ERROR

    def __init__(self, *args: object) -> None:
        super().__init__(*(redact_credentials(value) if type(value) is str else value for value in args))


class UsageError(ChapteringError):
    """The arguments are invalid: an unknown format, or an option that the chosen model does not support."""

    code = ErrorCode.INVALID_REQUEST


class SetupError(ChapteringError):
    """Something that every input needs is missing: a model, a library, a GPU or credentials."""

    code = ErrorCode.SETUP_ERROR


class TransientError(ChapteringError):
    """A service is unreachable. The same operation may succeed later."""

    code = ErrorCode.UNAVAILABLE


class ModelError(ChapteringError):
    """A model failed on one request."""

    code = ErrorCode.MODEL_ERROR


class PromptTooLongError(ModelError):
    """The prompt exceeds the model's context. A shorter prompt may succeed."""

    code = ErrorCode.PROMPT_TOO_LONG


class CancelledError(ChapteringError):
    """A progress callback raises this to cancel the work on its recording."""

    code = ErrorCode.CANCELLED


class InputError(ChapteringError):
    """The input at `source` cannot be processed. Other inputs are not affected."""

    def __init__(self, source: str, cause: str, code: ErrorCode = ErrorCode.INVALID_INPUT) -> None:
        super().__init__(source, cause, code)
        self.source = source
        self.cause = redact_credentials(cause)
        self.code = code

    def __str__(self) -> str:
        return f"{redact_credentials(str(self.source))}: {self.cause}"


def get_error_code(error: BaseException) -> ErrorCode:
    """Return the code of `error`. Exceptions from other libraries are internal errors."""
    return error.code if isinstance(error, ChapteringError) else ErrorCode.INTERNAL_ERROR


def format_error(error: BaseException) -> str:
    """Format `error` as one line. Exceptions from other libraries are prefixed with their type."""
    text = redact_credentials(" ".join(str(error).split()))
    return text if isinstance(error, ChapteringError) else f"{type(error).__name__}: {text}"
