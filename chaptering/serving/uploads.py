"""Direct uploads: a client sends a file's parts to the S3 store, then submits a job with the upload's ID."""

import math
import re
from datetime import UTC, datetime, timedelta
from typing import Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from chaptering import storage
from chaptering.core.errors import InputError, UsageError
from chaptering.serving.idempotency import IdempotencyKeys, hash_key
from chaptering.serving.job import ID_PATTERN, generate_job_id, get_age_seconds
from chaptering.serving.store import JobStore, translate_store_errors
from chaptering.serving.submissions import get_known_suffix
from chaptering.storage.s3 import multipart

EXPIRY_SECONDS = 24 * 3600
_DELETION_AGE_SECONDS = EXPIRY_SECONDS + 3600  # A submission that began before the expiry can finish.
_MIN_PART_BYTES = 16 * 2**20
_MAX_PART_COUNT = 1000  # Each URL takes about 0.5 ms to sign and 500 bytes in the response.


class UploadView(BaseModel):
    id: str = Field(description="The `upload` field of the job, once every part is sent.")
    part_size: int = Field(description="The size of each part but the last, in bytes.")
    part_urls: list[str] = Field(description="Send each part to its URL with PUT, without the API key.")
    expires: datetime


class Upload(BaseModel):
    schema_version: Literal[1] = 1
    id: str
    name: str  # The client's file name.
    size: int
    part_size: int
    s3_upload_id: str = ""

    @property
    def file_name(self) -> str:
        """The name in the store's `media` directory."""
        return self.id + get_known_suffix(self.name)

    @property
    def part_sizes(self) -> dict[int, int]:
        """The size of each part in bytes, by part number."""
        offsets = range(0, self.size, self.part_size)
        return {number: min(self.part_size, self.size - offset) for number, offset in enumerate(offsets, 1)}


class UploadStore:
    def __init__(self, store: JobStore, keys: IdempotencyKeys) -> None:
        self._store = store
        self._keys = keys
        self.is_supported = storage.is_remote(store.root)

    def get_origin(self) -> str | None:
        """Return the origin of the part URLs, which the page must be allowed to connect to."""
        if not self.is_supported:
            return None
        url = urlsplit(multipart.create_part_url(self._store.get_direct_upload_location("-"), "-", 1, 1, 1))
        return f"{url.scheme}://{url.netloc}"

    @translate_store_errors()
    def create(self, name: str, size: int) -> UploadView:
        part_size = max(_MIN_PART_BYTES, math.ceil(size / _MAX_PART_COUNT))
        upload = Upload(id=generate_job_id(), name=name, size=size, part_size=part_size)
        location = self._store.get_direct_upload_location(upload.file_name)
        upload.s3_upload_id = multipart.create_upload(location)
        storage.write_bytes(
            self._store.get_upload_record_location(upload.id), upload.model_dump_json().encode()
        )
        urls = [
            multipart.create_part_url(location, upload.s3_upload_id, number, byte_count, EXPIRY_SECONDS)
            for number, byte_count in upload.part_sizes.items()
        ]
        expires = datetime.now(UTC) + timedelta(seconds=EXPIRY_SECONDS - get_age_seconds(upload.id))
        return UploadView(id=upload.id, part_size=part_size, part_urls=urls, expires=expires)

    @translate_store_errors()
    def complete(self, upload_id: str) -> Upload:
        """Join the parts of `upload_id` into its file, unless an earlier or concurrent call did."""
        if not (upload := self._find(upload_id)) or get_age_seconds(upload_id) > EXPIRY_SECONDS:
            raise HTTPException(404, "upload: no upload has this id, or it has expired")
        location = self._store.get_direct_upload_location(upload.file_name)
        try:
            parts = multipart.list_parts(location, upload.s3_upload_id)
            for number, size in upload.part_sizes.items():
                if (actual_size := parts.get(number, (0, ""))[0]) != size:
                    raise UsageError(
                        f"upload: part_urls[{number - 1}] received {actual_size} of {size} bytes"
                    )
            multipart.complete_upload(location, upload.s3_upload_id, [parts[n][1] for n in upload.part_sizes])
        except (InputError, UsageError):
            if not storage.stat(location):
                raise
        return upload

    @translate_store_errors()
    def abort(self, upload_id: str) -> None:
        if not (upload := self._find(upload_id)):
            raise HTTPException(404, "no upload has this id")
        if self._has_job(upload):
            raise HTTPException(409, "a job uses this upload; delete the job instead")
        self._delete(upload)

    @translate_store_errors()
    def delete_expired(self) -> None:
        """Delete the records of expired uploads, and the data of those that no job uses."""
        for entry in list(storage.list_files(storage.join(self._store.root, "uploads"))):
            upload_id = entry.name.removesuffix(".json")
            is_expired = (
                re.fullmatch(ID_PATTERN, upload_id) and get_age_seconds(upload_id) > _DELETION_AGE_SECONDS
            )
            if is_expired and (upload := self._find(upload_id)):
                if not self._has_job(upload):
                    self._delete(upload)
                storage.delete(entry.location)

    def _has_job(self, upload: Upload) -> bool:
        return self._keys.find_job(hash_key("upload", upload.id)) is not None

    def _delete(self, upload: Upload) -> None:
        multipart.abort_upload(self._store.get_direct_upload_location(upload.file_name), upload.s3_upload_id)
        self._store.delete_direct_upload(upload.file_name)

    def _find(self, upload_id: str) -> Upload | None:
        if not re.fullmatch(ID_PATTERN, upload_id):
            return None
        content = self._store.read_if_exists(self._store.get_upload_record_location(upload_id))
        return Upload.model_validate_json(content) if content else None
