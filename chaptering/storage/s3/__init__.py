"""The S3 backend. It uses boto3's standard credential chain and `AWS_ENDPOINT_URL`."""

import io
import os
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, BinaryIO
from urllib.parse import urlsplit

from chaptering.core.errors import ErrorCode, InputError, SetupError, TransientError
from chaptering.storage.base import Entry
from chaptering.storage.range_reader import RangeReader

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

_NOT_FOUND_MESSAGE = "no such object"
_SETUP_ERROR_CODES = {"NoSuchBucket", "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken"}
_TRANSIENT_ERROR_CODES = {"RequestTimeout", "ThrottlingException", "KMS.ThrottlingException"}  # Status 400.
_HOSTS_WITHOUT_CHECKSUMS = {"storage.googleapis.com"}  # They reject boto3's default checksum headers.
_LAST_KEY = "\U0010ffff"
_CLIENT_LOCK = threading.Lock()


@cache
def get_client() -> "S3Client":
    with _CLIENT_LOCK:  # Creating a client takes 0.3 s, and many threads may call this at once.
        return get_client() if get_client.cache_info().currsize else _create_client()


def _create_client() -> "S3Client":
    import boto3
    from botocore.config import Config

    config = Config(
        retries={"mode": "standard"},
        max_pool_connections=64,
        connect_timeout=10,
        signature_version="s3v4",  # Presigned URLs otherwise use version 2, which new buckets reject.
    )
    session = boto3.Session()
    client = session.client("s3", config=config)
    if urlsplit(client.meta.endpoint_url).hostname in _HOSTS_WITHOUT_CHECKSUMS:
        checksums = Config(
            request_checksum_calculation="when_required", response_checksum_validation="when_required"
        )
        client = session.client("s3", config=config.merge(checksums))
    if os.environ.get("CHAPTERING_S3_REQUESTER_PAYS") == "1":
        client.meta.events.register("before-call.s3", _add_requester_pays_header)
    return client


def _add_requester_pays_header(params: dict[str, Any], **_: Any) -> None:
    params["headers"]["x-amz-request-payer"] = "requester"


def parse_s3_uri(location: str) -> dict[str, Any]:
    """Return the `Bucket` and `Key` of `location`. `%`, `#` and `?` are literal characters of the key."""
    bucket, _, key = location.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": key}


@contextmanager
def translate_s3_errors(location: str) -> Iterator[None]:
    """Raise a boto3 error as `InputError` (this object), `SetupError` (every object) or `TransientError`."""
    from botocore import exceptions

    try:
        yield
    except exceptions.ClientError as error:
        code = error.response.get("Error", {}).get("Code", "")
        status_code = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        if code in _SETUP_ERROR_CODES:
            raise SetupError(f"{location}: {error}") from error
        if code == "InvalidObjectState":  # Its status is 403, but it affects only this object.
            cause = "archived in Glacier or an archive tier; restore the object first"
            raise InputError(location, cause) from error
        # 412: replaced while it was being read.
        if code in _TRANSIENT_ERROR_CODES or status_code >= 500 or status_code in (408, 412, 429):
            raise TransientError(f"{location}: {error}") from error
        causes_by_status = {
            403: ("access denied", ErrorCode.ACCESS_DENIED),
            404: (_NOT_FOUND_MESSAGE, ErrorCode.NOT_FOUND),
        }
        raise InputError(
            location, *causes_by_status.get(status_code, (str(error), ErrorCode.IO_ERROR))
        ) from error
    except exceptions.ParamValidationError as error:
        raise InputError(location, "not a valid s3://bucket/key") from error
    except (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError) as error:
        raise TransientError(f"{location}: {error}") from error
    except exceptions.BotoCoreError as error:
        raise SetupError(f"{location}: {error}") from error


def head_object(location: str) -> Any:
    """Return the HeadObject response. Its errors have no error code, so a one-byte GET fetches that."""
    try:
        with translate_s3_errors(location):
            return get_client().head_object(**parse_s3_uri(location))
    except InputError as error:
        if error.code in (ErrorCode.ACCESS_DENIED, ErrorCode.IO_ERROR):
            with suppress(InputError):
                read_range(location, 0, 0)
        raise


def stat(location: str) -> Entry | None:
    if not parse_s3_uri(location)["Key"]:
        return None
    try:
        response = head_object(location)
    except InputError as error:
        if error.code == ErrorCode.NOT_FOUND:
            return None
        raise
    return Entry(location, PurePosixPath(location).name, response["ContentLength"], response["ETag"])


def list_files(directory: str) -> Iterator[Entry]:
    address = parse_s3_uri(directory.rstrip("/") + "/")
    with translate_s3_errors(directory):
        pages = get_client().get_paginator("list_objects_v2")
        for page in pages.paginate(Bucket=address["Bucket"], Prefix=address["Key"]):
            for item in page.get("Contents", []):
                if not item["Key"].endswith("/"):
                    name = item["Key"].removeprefix(address["Key"])
                    yield Entry(f"{directory.rstrip('/')}/{name}", name, item["Size"], item["ETag"])


def list_names(directory: str) -> list[str]:
    return list(dict.fromkeys(entry.name.partition("/")[0] for entry in list_files(directory)))


def list_by_prefixes(prefixes: list[str]) -> Iterator[Entry]:
    """List the objects under the sorted `prefixes`. A request covers 1,000 keys, and gaps are skipped."""
    for bucket, addresses in groupby(map(parse_s3_uri, prefixes), lambda address: address["Bucket"]):
        keys, last_listed_key = [address["Key"] for address in addresses], ""
        address = {"Bucket": bucket, "Prefix": os.path.commonprefix(keys)}  # noqa: RUF071
        for key in filter(None, keys):
            preceding_key = key[:-1] + chr(ord(key[-1]) - 1)
            while last_listed_key != _LAST_KEY and last_listed_key[: len(key)] <= key:
                with translate_s3_errors(f"s3://{bucket}"):
                    page = get_client().list_objects_v2(
                        **address, StartAfter=max(last_listed_key, preceding_key)
                    )
                for item in page.get("Contents", []):
                    last_listed_key = item["Key"]
                    yield Entry(
                        f"s3://{bucket}/{last_listed_key}",
                        last_listed_key.rpartition("/")[2],
                        item["Size"],
                        item["ETag"],
                    )
                if not page.get("IsTruncated"):
                    last_listed_key = _LAST_KEY


def get_object(location: str, **conditions: Any) -> bytes:
    with translate_s3_errors(location):
        return get_client().get_object(**parse_s3_uri(location), **conditions)["Body"].read()


def open_read(location: str) -> BinaryIO:
    if (entry := stat(location)) is None:
        raise InputError(location, _NOT_FOUND_MESSAGE, ErrorCode.NOT_FOUND)

    def fetch_range(first: int, last: int) -> bytes:
        return get_object(location, Range=f"bytes={first}-{last}", IfMatch=entry.version)

    return io.BufferedReader(RangeReader(location, entry.size, fetch_range, (location, entry.version)))


def read_bytes(location: str) -> bytes:
    return get_object(location)


def read_range(location: str, first: int, last: int) -> bytes:
    return get_object(location, Range=f"bytes={first}-{last}")


def create_download_url(location: str, headers: Mapping[str, str], seconds: int) -> str:
    overrides = {
        "ResponseContentDisposition": headers["Content-Disposition"],
        "ResponseContentType": headers["Content-Type"],
    }
    with translate_s3_errors(location):
        return get_client().generate_presigned_url("get_object", parse_s3_uri(location) | overrides, seconds)


def write_if_unchanged(location: str, content: bytes, version: str | None) -> bool:
    condition: dict[str, Any] = {"IfNoneMatch": "*"} if version is None else {"IfMatch": version}
    with translate_s3_errors(location):
        try:
            get_client().put_object(**parse_s3_uri(location), Body=content, **condition)
        except get_client().exceptions.ClientError as error:
            if error.response["ResponseMetadata"]["HTTPStatusCode"] in (404, 409, 412):
                return False
            raise
    return True


@contextmanager
def atomic_write(location: str, suffix: str, preserve: bool) -> Iterator[Path]:
    from chaptering.storage.s3 import attributes  # It imports botocore, which is slow.

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "upload" + suffix)
        yield path
        (attributes.upload if preserve else upload_file)(path, location)


def check_writable(location: str) -> None:
    from chaptering.storage.s3 import attributes

    attributes.check_upload(location)


def write_bytes(location: str, content: bytes) -> None:
    with translate_s3_errors(location):
        get_client().put_object(**parse_s3_uri(location), Body=content)


def upload_file(path: Path, location: str, **parameters: Any) -> None:
    from boto3.exceptions import S3UploadFailedError

    with translate_s3_errors(location):
        try:
            get_client().upload_file(str(path), **parse_s3_uri(location), ExtraArgs=parameters)
        except S3UploadFailedError as error:  # It wraps the server's error response.
            raise error.__context__ or error from None


def delete(location: str) -> None:
    with translate_s3_errors(location):
        get_client().delete_object(**parse_s3_uri(location))
