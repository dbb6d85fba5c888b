"""A replaced file or object keeps its attributes, or is not replaced."""

import os
import shutil
import stat
from pathlib import Path
from types import SimpleNamespace

import pytest

from chaptering import storage
from chaptering.media.read_chapters import read_embedded_chapters
from chaptering.storage import s3
from tests.batch.services import start_seaweedfs
from tests.media.synthetic import DEMO, DEMO_CHAPTERS

ATTRIBUTES = {
    "ContentType": "video/mp4",
    "CacheControl": "max-age=3600",
    "ContentDisposition": 'attachment; filename="episode 1.mp4"',
    "ContentLanguage": "en",
    "Expires": "2035-01-01",
    "Metadata": {"episode": "1"},
    "Tagging": "show=two%20words&state=a%2Bb",
    "StorageClass": "STANDARD_IA",
    "ServerSideEncryption": "AES256",
}


@pytest.fixture(scope="module")
def seaweedfs_endpoint(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS's `weed` on the PATH")
    with start_seaweedfs(tmp_path_factory.mktemp("s3")) as port:
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def object_location(request, bucket, monkeypatch):
    """The location of a public object with `ATTRIBUTES`, on moto unless the parameter is "seaweedfs"."""
    if getattr(request, "param", None) == "seaweedfs":
        monkeypatch.setenv("AWS_ENDPOINT_URL", request.getfixturevalue("seaweedfs_endpoint"))
        s3.get_client.cache_clear()
        s3.get_client().create_bucket(Bucket=s3.parse_s3_uri(bucket)["Bucket"])
    address = s3.parse_s3_uri(location := f"{bucket}/episode.mp4")
    s3.get_client().put_object(**address, Body=DEMO.read_bytes(), **ATTRIBUTES)
    s3.get_client().put_object_acl(**address, ACL="public-read")
    return location


def read_attributes(location):
    client, address = s3.get_client(), s3.parse_s3_uri(location)
    headers = client.head_object(**address)
    grants = client.get_object_acl(**address)["Grants"]
    return {name: headers.get(name) for name in ATTRIBUTES} | {
        "Tagging": {tag["Key"]: tag["Value"] for tag in client.get_object_tagging(**address)["TagSet"]},
        "ACL": {
            (grant["Grantee"].get("URI") or grant["Grantee"]["ID"], grant["Permission"]) for grant in grants
        },
    }


def record_requests():
    requests = []
    s3.get_client().meta.events.register(
        "provide-client-params.s3", lambda params, model, **_: requests.append((model.name, dict(params)))
    )
    return requests


def fail_operation(operation, status_code=403, error_code="AccessDenied"):
    response = {"Error": {"Code": error_code}, "ResponseMetadata": {"HTTPStatusCode": status_code}}
    s3.get_client().meta.events.register(
        f"before-call.s3.{operation}", lambda **_: (SimpleNamespace(status_code=status_code), response)
    )


@pytest.mark.parametrize(
    "object_location", ["moto", pytest.param("seaweedfs", marks=pytest.mark.system)], indirect=True
)
def test_replaced_object_keeps_attributes(cli, object_location):
    expected = read_attributes(object_location)
    assert len(expected["ACL"]) == 2 and all(expected.values())
    requests = record_requests()
    assert cli("embed", object_location, DEMO_CHAPTERS, "--in-place").returncode == 0
    assert (len(read_embedded_chapters(object_location)), read_attributes(object_location)) == (6, expected)
    [upload_parameters] = [parameters for name, parameters in requests if name == "PutObject"]
    assert "AllUsers" in upload_parameters["GrantRead"]

    storage.write_output(object_location, bytes(9 * 2**20))  # A multipart upload.
    assert read_attributes(object_location) == expected
    assert cli("export", DEMO_CHAPTERS, "-f", "vtt", "-o", object_location).returncode == 0
    assert read_attributes(object_location) == expected
    assert (
        not s3.get_client()
        .list_multipart_uploads(Bucket=s3.parse_s3_uri(object_location)["Bucket"])
        .get("Uploads")
    )


@pytest.mark.parametrize("operation", ["GetObjectAcl", "GetObjectTagging", "CreateMultipartUpload"])
def test_object_is_not_replaced_without_permission_for_attribute(cli, object_location, operation):
    fail_operation(operation)
    process = cli("embed", object_location, DEMO_CHAPTERS, "--in-place")
    assert process.returncode == 1
    assert (f"s3:{operation}" if operation.startswith("Get") else "access denied") in process.stderr
    assert storage.read_bytes(object_location) == DEMO.read_bytes()


@pytest.mark.parametrize("acl_error", [None, (403, "AccessDenied"), (501, "NotImplemented")])
def test_no_acl_is_sent_when_acls_are_disabled(cli, object_location, acl_error):
    s3.get_client().put_object_acl(**s3.parse_s3_uri(object_location), ACL="private")
    s3.get_client().put_bucket_ownership_controls(
        Bucket=s3.parse_s3_uri(object_location)["Bucket"],
        OwnershipControls={"Rules": [{"ObjectOwnership": "BucketOwnerEnforced"}]},
    )
    if acl_error:
        fail_operation("GetObjectAcl", *acl_error)
    requests = record_requests()
    assert cli("embed", object_location, DEMO_CHAPTERS, "--in-place").returncode == 0
    assert not [
        name for _, parameters in requests for name in parameters if name.startswith(("Grant", "ACL"))
    ]
    assert s3.get_client().head_object(**s3.parse_s3_uri(object_location))["ContentType"] == "video/mp4"


def test_write_only_credentials_create_but_never_replace(cli, object_location):
    fail_operation("HeadObject")
    assert cli("export", DEMO_CHAPTERS, "-o", f"{object_location}.vtt").returncode == 0
    assert cli("export", DEMO_CHAPTERS, "-f", "vtt", "-o", object_location).returncode == 1
    assert storage.read_bytes(object_location) == DEMO.read_bytes()


def test_internal_write_takes_one_request(object_location):
    requests = record_requests()
    storage.write_bytes(object_location, b"first")
    with storage.atomic_write(object_location) as path:
        path.write_bytes(b"second")
    assert [name for name, _ in requests] == ["PutObject", "PutObject"]


def test_replaced_file_keeps_attributes_and_symlink(cli, tmp_path):
    path, symlink, hard_link = Path(shutil.copy(DEMO, tmp_path)), tmp_path / "a.mp4", tmp_path / "b.mp4"
    symlink.symlink_to(path)
    hard_link.hardlink_to(path)
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(path, *owner)
    os.setxattr(path, "user.show", b"weekly")
    path.chmod(0o640)
    assert cli("embed", symlink, DEMO_CHAPTERS, "--in-place").returncode == 0
    status = path.stat()
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (*owner, 0o640)
    assert os.getxattr(path, "user.show") == b"weekly"
    assert symlink.is_symlink() and len(read_embedded_chapters(str(path))) == 6
    assert hard_link.read_bytes() == DEMO.read_bytes()


def test_file_is_not_replaced_if_attribute_cannot_be_kept(cli, tmp_path, monkeypatch):
    def raise_permission_error(*_):
        raise PermissionError(1, "Operation not permitted")

    path = Path(shutil.copy(DEMO, tmp_path))
    os.setxattr(path, "user.show", b"weekly")
    monkeypatch.setattr(os, "setxattr", raise_permission_error)
    process = cli("embed", path, DEMO_CHAPTERS, "--in-place")
    assert process.returncode == 1 and "not replaced" in process.stderr
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], DEMO.read_bytes())
