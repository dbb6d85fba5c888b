"""S3 uploads that keep the attributes of the object that they replace."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from botocore.exceptions import ClientError

from chaptering.core.errors import ErrorCode, InputError
from chaptering.storage import s3

# HeadObject returns these fields under the names that PutObject takes.
_PRESERVED_FIELDS = (
    "CacheControl",
    "ContentDisposition",
    "ContentEncoding",
    "ContentLanguage",
    "ContentType",
    "Expires",
    "Metadata",
    "ObjectLockLegalHoldStatus",
    "ObjectLockMode",
    "ObjectLockRetainUntilDate",
    "SSEKMSKeyId",
    "ServerSideEncryption",
    "StorageClass",
    "WebsiteRedirectLocation",
)
_GRANT_PARAMETERS = {
    "FULL_CONTROL": "GrantFullControl",
    "READ": "GrantRead",
    "READ_ACP": "GrantReadACP",
    "WRITE_ACP": "GrantWriteACP",
}
_GRANTEE_KEYS = {"URI": "uri", "ID": "id", "EmailAddress": "emailAddress"}
_UNSUPPORTED_ERROR_CODES = {"NotImplemented", "AccessControlListNotSupported"}


def check_upload(location: str) -> None:
    """Raise the error that `upload` would, by starting and aborting a multipart upload."""
    parameters, _ = _read_attributes(location) or ({}, {})
    with s3.translate_s3_errors(location):
        upload_id = s3.get_client().create_multipart_upload(**s3.parse_s3_uri(location), **parameters)[
            "UploadId"
        ]
        with suppress(ClientError):  # An upload with no parts stores no data.
            s3.get_client().abort_multipart_upload(**s3.parse_s3_uri(location), UploadId=upload_id)


def upload(path: Path, location: str) -> None:
    """Upload `path`. The request that replaces an object also carries that object's attributes."""
    attributes = _read_attributes(location)
    if attributes is None:
        _upload_if_absent(path, location)
        return
    parameters, acl = attributes
    s3.upload_file(path, location, **parameters)
    # SeaweedFS ignores an upload's grant headers, and another account's upload gets another default ACL.
    if acl and _format_grants(new_acl := _read_acl(location)) != _format_grants(acl):
        with s3.translate_s3_errors(location), suppress(ClientError):
            _write_acl(location, new_acl | {"Grants": acl["Grants"]})
        if _format_grants(_read_acl(location)) != _format_grants(acl):
            cause = f"replaced, but the server did not accept its ACL; restore {_format_grants(acl)}"
            raise InputError(location, cause, ErrorCode.ACCESS_DENIED)


def _read_attributes(location: str) -> tuple[dict[str, Any], dict[str, Any]] | None:
    """Return the upload parameters and the ACL of the object, both empty if it does not exist.

    Returns None if HeadObject is denied, as it is for a missing key without `s3:ListBucket`.
    """
    try:
        headers = s3.head_object(location)
    except InputError as error:
        if error.code not in (ErrorCode.NOT_FOUND, ErrorCode.ACCESS_DENIED):
            raise
        return ({}, {}) if error.code == ErrorCode.NOT_FOUND else None
    if headers.get("MissingMeta"):
        raise InputError(location, "not replaced: the server cannot return all of its metadata")
    if (encoding := headers.get("ContentEncoding")) not in (None, "", "identity", "aws-chunked"):
        raise InputError(location, f"not replaced: the new content does not have Content-Encoding {encoding}")
    parameters = {field: headers[field] for field in _PRESERVED_FIELDS if headers.get(field)}
    with _require_permission(location, "s3:GetObjectTagging"):
        if tags := s3.get_client().get_object_tagging(**s3.parse_s3_uri(location))["TagSet"]:
            parameters["Tagging"] = urlencode({tag["Key"]: tag["Value"] for tag in tags}, quote_via=quote)
    acl = _read_acl(location)
    grants = _format_grants(acl)
    # A bucket with ACLs disabled reports the default ACL, and rejects grant headers.
    if grants and grants != {"GrantFullControl": f'id="{acl["Owner"].get("ID")}"'}:
        parameters |= grants
    return parameters, acl


def _read_acl(location: str) -> dict[str, Any]:
    """Return the object's `Owner` and `Grants`, or an empty dictionary if ACLs do not apply to it."""
    try:
        with _require_permission(location, "s3:GetObjectAcl"):
            response = s3.get_client().get_object_acl(**s3.parse_s3_uri(location))
            return {"Owner": response.get("Owner", {}), "Grants": response.get("Grants", [])}
    except InputError:
        if not _has_acls_disabled(location):
            raise
    return {}


def _write_acl(location: str, acl: Any) -> None:
    for grant in acl["Grants"]:
        if "URI" in grant["Grantee"]:  # SeaweedFS reports a group with a type that it then rejects.
            grant["Grantee"]["Type"] = "Group"
    s3.get_client().put_object_acl(**s3.parse_s3_uri(location), AccessControlPolicy=acl)


def _format_grants(acl: dict[str, Any]) -> dict[str, str]:
    """Convert `acl` to the `Grant*` parameters of an upload."""
    grantees = defaultdict(set)
    for grant in acl.get("Grants", []):
        keys = [key for key in _GRANTEE_KEYS if grant.get("Grantee", {}).get(key)]
        if keys and (parameter := _GRANT_PARAMETERS.get(grant["Permission"])):  # WRITE is for buckets only.
            grantees[parameter].add(f'{_GRANTEE_KEYS[keys[0]]}="{grant["Grantee"][keys[0]]}"')
    return {parameter: ",".join(sorted(values)) for parameter, values in grantees.items()}


def _has_acls_disabled(location: str) -> bool:
    with suppress(ClientError):
        response = s3.get_client().get_bucket_ownership_controls(Bucket=s3.parse_s3_uri(location)["Bucket"])
        return {"ObjectOwnership": "BucketOwnerEnforced"} in response["OwnershipControls"]["Rules"]
    return False


def _upload_if_absent(path: Path, location: str) -> None:
    with _require_permission(location, "s3:GetObject and s3:PutObject", 412), path.open("rb") as file:
        s3.get_client().put_object(**s3.parse_s3_uri(location), Body=file, IfNoneMatch="*")


@contextmanager
def _require_permission(location: str, permission: str, status_code: int = 403) -> Iterator[None]:
    """Report `status_code` as a missing `permission`. Ignore a read that the server does not support."""
    with s3.translate_s3_errors(location):
        try:
            yield
        except ClientError as error:
            if error.response.get("ResponseMetadata", {}).get("HTTPStatusCode") == status_code:
                cause = f"not replaced: keeping its attributes requires {permission}"
                raise InputError(location, cause, ErrorCode.ACCESS_DENIED) from error
            is_read = error.operation_name.startswith("Get")
            if not (is_read and error.response.get("Error", {}).get("Code") in _UNSUPPORTED_ERROR_CODES):
                raise
