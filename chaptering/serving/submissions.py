"""Parses a multipart or JSON request for chapters into a `Submission`."""

import asyncio
import hashlib
import json
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, replace
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request

from chaptering import storage
from chaptering.core.errors import UsageError
from chaptering.core.options import Options
from chaptering.core.postprocessing import sanitize_title
from chaptering.core.redaction import strip_secrets
from chaptering.formats.chapters import resolve_format
from chaptering.formats.transcripts import EXPLICIT_TRANSCRIPT_SUFFIXES
from chaptering.media import MEDIA_SUFFIXES
from chaptering.serving.config import ServiceConfig
from chaptering.serving.multipart import MultipartForm
from chaptering.serving.request_fields import resolve_source, validate_callback_url, validate_metadata
from chaptering.serving.store import JobStore, translate_store_errors
from chaptering.serving.workers import run_in_thread

MAX_JSON_MB = 20
_READ_TIMEOUT_SECONDS = 60
_LIST_FIELDS = ("glossary", "starts", "titles")
_MODEL_FIELDS = ("model", "config", "llm", "llm_url")
_JSON_FIELDS = ("options", "highlights", "metadata", "examples")
_MISSING_INPUT_MESSAGE = (
    "send a `file` in a multipart form, or JSON that holds a `transcript`, a `source` or an `upload`"
)


@dataclass(frozen=True)
class Submission:
    name: str
    source: str  # The client's file name, or its location without secrets.
    location: str  # `name`, `source` and this are empty until a direct upload is completed.
    is_stored: bool  # `location` is in the store.
    upload_id: str | None
    transcript: str | None
    options: Options
    format: str
    metadata: dict[str, Any] | None
    callback_url: str | None
    request_hash: str  # Equal for a retry of the request.


def get_known_suffix(name: str) -> str:
    """Return the extension of the client's file `name` if it is safe in a path, or else an empty string."""
    suffix = storage.get_suffix(name)
    return suffix if suffix in MEDIA_SUFFIXES | EXPLICIT_TRANSCRIPT_SUFFIXES else ""


def get_display_name(source: str) -> str:
    name = storage.get_name(source) if storage.is_url(source) else source
    return sanitize_title(name.replace("\\", "/").rpartition("/")[2], limit=255) or "recording"


async def receive_submission(
    request: Request, job_id: str, store: JobStore, config: ServiceConfig
) -> Submission:
    """Parse `request`, and write its uploads to the directory of `job_id`."""

    def get_upload_location(part: str, name: str) -> str:
        return store.get_file_location(
            job_id, ("upload" if part == "file" else part) + get_known_suffix(name)
        )

    request_fields = _parse_form_fields(request.query_params.multi_items())
    content_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if content_type == "multipart/form-data":
        hash_files = "idempotency-key" in request.headers
        form = MultipartForm(request.headers["content-type"], get_upload_location, hash_files)
        files = (await _read_form(request, form, config.max_upload_mb)).files
        file_hashes = {
            part: (files[part][0], digest.hexdigest()) for part, digest in form.file_hashes.items()
        }
        request_fields |= _parse_form_fields(
            (name, value.decode(errors="replace")) for name, value in form.fields
        )
    elif content_type == "application/json":
        body = b"".join(
            [chunk async for chunk in _iter_body_chunks(request, min(MAX_JSON_MB, config.max_upload_mb))]
        )
        fields, is_transcript = await run_in_thread(
            _parse_json_fields, body, bool(config.source_url_prefixes)
        )
        files, file_hashes = {}, {}
        request_fields |= fields
        if is_transcript:
            part = "transcript" if request_fields.keys() & {"source", "upload"} else "file"
            files[part] = "transcript.json", get_upload_location(part, "transcript.json")
            file_hashes[part] = "transcript.json", hashlib.sha256(body).hexdigest()
            await run_in_thread(translate_store_errors()(storage.write_bytes), files[part][1], body)
    else:
        raise HTTPException(
            415, f"the Content-Type must be multipart/form-data or application/json: {_MISSING_INPUT_MESSAGE}"
        )
    submission = _build_submission(dict(request_fields), files, config)
    request_json = json.dumps([request_fields, file_hashes], sort_keys=True)
    return replace(submission, request_hash=hashlib.sha256(request_json.encode()).hexdigest())


def _build_submission(
    request_fields: dict[str, Any], files: dict[str, tuple[str, str]], config: ServiceConfig
) -> Submission:
    """Validate and consume `request_fields`. `files` holds each part's file name and store location."""
    source, upload_id, transcript = (
        request_fields.pop(name, None) for name in ("source", "upload", "transcript")
    )
    if (source is not None) + (upload_id is not None) + ("file" in files) > 1:
        raise UsageError("send a `file` or a `source` or an `upload`, not both")
    if transcript is not None and "transcript" in files:
        raise UsageError("send the `transcript` as a file or as a location, not both")
    if source is not None:
        location = resolve_source("source", source, config)
        name = get_display_name(location)
    elif upload_id is not None:
        name = location = ""
    elif upload := files.get("file") or files.pop("transcript", None):
        name, location = get_display_name(upload[0]), upload[1]
    else:
        raise UsageError(_MISSING_INPUT_MESSAGE)
    if transcript is not None:
        transcript = resolve_source("transcript", transcript, config)
    return Submission(
        name=name,
        source=name if source is None else strip_secrets(location),
        location=location,
        is_stored=source is None,
        upload_id=None if upload_id is None else str(upload_id),
        transcript=files["transcript"][1] if "transcript" in files else transcript,
        format=resolve_format(str(request_fields.pop("format", None) or "json")),
        metadata=validate_metadata(request_fields.pop("metadata", None)),
        callback_url=validate_callback_url(request_fields.pop("callback_url", None), config),
        options=_parse_options(request_fields),
        request_hash="",
    )


async def _read_form(request: Request, form: MultipartForm, max_megabytes: float) -> MultipartForm:
    try:
        async for chunk in _iter_body_chunks(request, max_megabytes):
            await run_in_thread(form.write, chunk)
        await run_in_thread(form.finish)
    except BaseException as error:
        form.discard(error)
        raise
    return form


async def _iter_body_chunks(request: Request, max_megabytes: float) -> AsyncIterator[bytes]:
    size_error = HTTPException(413, f"the request is larger than the limit of {max_megabytes:g} MB")
    remaining_bytes, stream = max_megabytes * 1e6, request.stream()
    if int(request.headers.get("content-length", 0)) > remaining_bytes:
        raise size_error
    while True:
        try:
            async with asyncio.timeout(_READ_TIMEOUT_SECONDS):
                chunk = await anext(stream, b"")
        except TimeoutError:
            raise HTTPException(408, f"no request data was received for {_READ_TIMEOUT_SECONDS} s") from None
        if not chunk:
            return
        if (remaining_bytes := remaining_bytes - len(chunk)) < 0:
            raise size_error
        yield chunk


def _parse_form_fields(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """Parse form or query `pairs`. List fields repeat their name, and blank values are omitted."""
    fields: dict[str, Any] = {}
    for name, value in ((name.replace("-", "_"), value) for name, value in pairs if value.strip()):
        if name in _LIST_FIELDS:
            fields.setdefault(name, []).append(value)
        else:
            fields[name] = _parse_json(value, name) if name in _JSON_FIELDS else value
    return fields


def _parse_json_fields(body: bytes, allows_urls: bool) -> tuple[dict[str, Any], bool]:
    """Return the request fields in `body`, and whether `body` is also a transcript."""
    document = _parse_json(body, "the body")
    if not isinstance(document, dict):
        return {}, True
    has_cues, source = isinstance(document.get("transcript"), list), str(document.get("source"))
    if document.keys() & {"source", "upload"} and not has_cues:
        return document, False
    is_transcript_field = {
        "chapters": isinstance(document.get("chapters"), list),  # A dataset's reference chapters.
        "language": True,
        "format": not isinstance(document.get("format"), str),
        # A data set's corpus.
        "source": not (source.startswith("s3://") or (allows_urls and storage.is_url(source))),
        "metadata": not has_cues,  # Deepgram's format has its own.
    }
    names = [*Options.model_fields, "options", "format", "source", "upload", "metadata", "callback_url"]
    names += [name for name in _MODEL_FIELDS if isinstance(document.get(name), str)]
    return {
        name: document[name] for name in names if name in document and not is_transcript_field.get(name)
    }, True


def _parse_json(text: str | bytes, field_name: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"{field_name} is not valid JSON: {error}") from None


def _parse_options(request_fields: dict[str, Any]) -> Options:
    nested_options = request_fields.pop("options", None) or {}
    if not isinstance(nested_options, dict):
        raise UsageError(f"options: expected an object, got {type(nested_options).__name__}")
    request_fields = nested_options | request_fields
    if model_fields := [name for name in _MODEL_FIELDS if name in request_fields]:
        raise UsageError(f"{model_fields[0]}: the service's operator chooses the models")
    if isinstance(request_fields.get("highlights"), bool):
        request_fields["highlights"] = {} if request_fields["highlights"] else None
    return Options.parse(request_fields)
