"""Removes URL credentials and signed query strings from messages and log records."""

import logging
import re
import traceback
from contextlib import suppress
from typing import Any

REDACTED = "***"

# `pathlib` collapses `://` to `:/`. Bounded repeats keep the search linear in the length of the text.
_USER_INFO = re.compile(
    r"""(?P<prefix>\w\w://?)
    (?: [^\s/:@\[]{0,256} : (?!\d*/) [^\s@]{1,1024} (?:@[^\s/@?]{0,256}){0,8}  # A password may contain / ? #.
      | [^\s/?]{1,2048}
    )@""",
    re.VERBOSE,
)
_QUERY = r"""\?[^\s"<>]*[^\s"<>':,.;)]"""  # Excludes the punctuation of the surrounding sentence.
_HTTP_QUERY = re.compile(rf"(?P<prefix>https?:/[^\s?]{{1,2048}}){_QUERY}", re.IGNORECASE)
_HTTP_URL = re.compile(r"(https?://)(?:[^/?#]*@)?([^?#]*)", re.IGNORECASE)
_ANY_QUERY = re.compile(_QUERY)
_SECRET_PARAMETER = re.compile(r"(?:sig|signature|token|key|secret|password|credential)=", re.IGNORECASE)
_REDACTED_LOGGERS = re.compile(
    r"(?:chaptering|openai|httpx2?|httpcore2?|urllib3|botocore|boto3|s3transfer|huggingface_hub|ray)\b"
)


def redact_credentials(text: str) -> str:
    """Replace the user information of each URL in `text`, and each query that may be secret, with `***`.

    The query of an HTTP URL is always replaced. File names and S3 keys may contain `?`, so any other
    query is replaced only if it has a parameter such as `Signature` or `token`.
    """
    text = _USER_INFO.sub(rf"\g<prefix>{REDACTED}@", text)
    text = _HTTP_QUERY.sub(rf"\g<prefix>?{REDACTED}", text)
    return _ANY_QUERY.sub(
        lambda match: f"?{REDACTED}" if _SECRET_PARAMETER.search(match[0]) else match[0], text
    )


def strip_secrets(location: str) -> str:
    """Return an HTTP URL without its user information, query and fragment. Other locations are unchanged."""
    return match[1] + match[2] if (match := _HTTP_URL.match(location)) else location


def install_log_redaction() -> None:
    """Redact the log records of this package and of its network libraries, for every handler."""
    create_record = logging.getLogRecordFactory()

    def create_redacted_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = create_record(*args, **kwargs)
        if _REDACTED_LOGGERS.match(record.name or ""):
            with suppress(TypeError, ValueError):  # The handler reports a malformed format string.
                _redact_record(record)
        return record

    logging.setLogRecordFactory(create_redacted_record)


def _redact_record(record: logging.LogRecord) -> None:
    message = record.getMessage()
    if (redacted_message := redact_credentials(message)) != message:
        record.msg, record.args = redacted_message, ()
    if record.exc_info:
        trace = "".join(traceback.format_exception(*record.exc_info)).rstrip()
        if (redacted_trace := redact_credentials(trace)) != trace:
            record.exc_info, record.exc_text = None, redacted_trace
