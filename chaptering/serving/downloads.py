"""Builds download responses for stored files."""

import re
from collections.abc import Iterator
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, RedirectResponse, Response, StreamingResponse

from chaptering import storage
from chaptering.core.redaction import strip_secrets
from chaptering.serving.workers import run_in_thread

_MAX_RANGE_BYTES = 4 * 1024 * 1024
_PRESIGNED_URL_SECONDS = 300


def build_attachment_header(name: str) -> dict[str, str]:
    return {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}


def _iter_chunks(location: str) -> Iterator[bytes]:
    with storage.open_read(location) as file:
        while chunk := file.read(_MAX_RANGE_BYTES):
            yield chunk


async def send_file(request: Request, location: str, name: str) -> Response:
    """Serve the file at `location` as an attachment called `name`.

    Ray Serve's proxy buffers whatever a slow client has not read. For S3, range responses are
    therefore capped, and whole-file requests are redirected to a presigned URL. Those for a
    source URL are redirected to it, unless it has a query, which may be secret.
    """
    # A generic type keeps browsers from executing the file. Players detect the format.
    headers = build_attachment_header(name) | {
        "Content-Type": "application/octet-stream",
        "Accept-Ranges": "bytes",
    }
    if not (entry := await run_in_thread(storage.stat, location)):
        raise HTTPException(410, f"{name} is no longer kept")
    if local_path := storage.get_local_path(location):
        return FileResponse(local_path, headers=headers)
    if not (range_match := re.fullmatch(r"bytes=(\d{1,18})-(\d{0,18})", request.headers.get("range", ""))):
        if url := await run_in_thread(storage.create_download_url, location, headers, _PRESIGNED_URL_SECONDS):
            return RedirectResponse(url)
        if (url := strip_secrets(location)) == location.partition("#")[0]:
            return RedirectResponse(url)
        return StreamingResponse(_iter_chunks(location), headers=headers)
    first_byte = int(range_match[1])
    last_byte = min(int(range_match[2] or entry.size), first_byte + _MAX_RANGE_BYTES - 1, entry.size - 1)
    if first_byte > last_byte:
        raise HTTPException(
            416, f"Range {range_match[0]} is outside the file", {"Content-Range": f"bytes */{entry.size}"}
        )
    content = await run_in_thread(storage.read_range, location, first_byte, last_byte)
    return Response(content, 206, headers | {"Content-Range": f"bytes {first_byte}-{last_byte}/{entry.size}"})
