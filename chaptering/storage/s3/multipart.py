"""Multipart uploads whose parts a client sends to S3 through presigned URLs."""

from contextlib import suppress

from chaptering.storage.s3 import get_client, parse_s3_uri, translate_s3_errors


def create_upload(location: str) -> str:
    """Start a multipart upload to `location`, and return its upload ID."""
    with translate_s3_errors(location):
        return get_client().create_multipart_upload(**parse_s3_uri(location))["UploadId"]


def create_part_url(location: str, upload_id: str, part_number: int, size: int, expiry_seconds: int) -> str:
    """Return a URL for a PUT of exactly `size` bytes. `part_number` starts at 1."""
    parameters = {"UploadId": upload_id, "PartNumber": part_number, "ContentLength": size}
    with translate_s3_errors(location):
        return get_client().generate_presigned_url(
            "upload_part", parse_s3_uri(location) | parameters, expiry_seconds
        )


def list_parts(location: str, upload_id: str) -> dict[int, tuple[int, str]]:
    """Return the size and the ETag of each received part, by part number."""
    with translate_s3_errors(location):
        pages = (
            get_client().get_paginator("list_parts").paginate(**parse_s3_uri(location), UploadId=upload_id)
        )
        return {
            part["PartNumber"]: (part["Size"], part["ETag"])
            for page in pages
            for part in page.get("Parts", [])
        }


def complete_upload(location: str, upload_id: str, etags: list[str]) -> None:
    """Create the object at `location` from the parts with `etags`, in part order."""
    with translate_s3_errors(location):
        get_client().complete_multipart_upload(
            **parse_s3_uri(location),
            UploadId=upload_id,
            MultipartUpload={
                "Parts": [{"PartNumber": number, "ETag": etag} for number, etag in enumerate(etags, 1)]
            },
        )


def abort_upload(location: str, upload_id: str) -> None:
    """Delete the parts of the upload, unless it was already completed or aborted."""
    with translate_s3_errors(location), suppress(get_client().exceptions.NoSuchUpload):
        get_client().abort_multipart_upload(**parse_s3_uri(location), UploadId=upload_id)
