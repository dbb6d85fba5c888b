"""Maps exceptions to an HTTP status and a `{"detail": "...", "code": "..."}` body."""

import json

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from chaptering.core.errors import ChapteringError, ErrorCode, InputError, ModelError, UsageError
from chaptering.core.redaction import redact_credentials
from chaptering.serving.store import NoSuchJobError

RETRY_AFTER_SECONDS = 5
HANDLED_EXCEPTIONS = (HTTPException, RequestValidationError, ClientDisconnect, ChapteringError, Exception)
_CODES_BY_STATUS = {
    401: ErrorCode.UNAUTHORIZED,
    403: ErrorCode.ACCESS_DENIED,
    404: ErrorCode.NOT_FOUND,
    408: ErrorCode.REQUEST_TIMEOUT,
    409: ErrorCode.INVALID_JOB_STATUS,
    410: ErrorCode.EXPIRED,
    413: ErrorCode.TOO_LARGE,
    429: ErrorCode.TOO_MANY_REQUESTS,
    499: ErrorCode.CANCELLED,
    500: ErrorCode.INTERNAL_ERROR,
    503: ErrorCode.UNAVAILABLE,
}


class Refusal(BaseModel):
    detail: str = Field(description="The cause, for people. Its wording may change.")
    code: ErrorCode = Field(description="The kind of failure, for programs.")


class HttpError(HTTPException):
    """An error response whose `code` is more specific than its status."""

    def __init__(self, status_code: int, detail: str, code: ErrorCode) -> None:
        super().__init__(status_code, detail)
        self.code = code


def get_status_code(error: Exception) -> int:
    match error:
        case HTTPException():
            return error.status_code
        case ClientDisconnect():
            return 499
        case NoSuchJobError():
            return 404
        case InputError() | UsageError() | RequestValidationError():
            return 422
        case ModelError():
            return 502
        case ChapteringError():
            return 503
    return 500


def _get_response_code(error: Exception) -> ErrorCode:
    if isinstance(error, HttpError | ChapteringError):
        return error.code
    return _CODES_BY_STATUS.get(get_status_code(error), ErrorCode.INVALID_REQUEST)


def build_error_response(request: Request, error: Exception) -> Response:
    status, detail, headers = get_status_code(error), str(error), {}
    if isinstance(error, HTTPException):
        detail, headers = error.detail, dict(error.headers or {})
    elif isinstance(error, RequestValidationError):
        detail = "; ".join(
            f"{'.'.join(map(str, validation_error['loc'][1:] or validation_error['loc']))}: "
            + validation_error["msg"].removeprefix("Value error, ")
            for validation_error in error.errors()[:5]
        )
    elif status == 500:
        detail = "internal error; see the service's log"
    if status in (429, 503):
        headers["Retry-After"] = str(RETRY_AFTER_SECONDS)
    body = {"detail": redact_credentials(detail), "code": _get_response_code(error)}
    return Response(json.dumps(body), status, headers, "application/json")
