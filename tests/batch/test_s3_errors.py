from types import SimpleNamespace

import pytest

from chaptering import storage
from chaptering.batch import driver
from chaptering.batch.report import read_report
from chaptering.core.errors import InputError, SetupError, TransientError
from chaptering.storage import s3


def fail_operation(operation, status_code, error_code):
    response = {"Error": {"Code": error_code}, "ResponseMetadata": {"HTTPStatusCode": status_code}}
    s3.get_client().meta.events.register(
        f"before-call.s3.{operation}", lambda **_: (SimpleNamespace(status_code=status_code), response)
    )


def record_headers():
    s3.get_client.cache_clear()
    headers = []
    s3.get_client().meta.events.register(
        "before-send.s3", lambda request, **_: headers.append(" ".join(request.headers).lower())
    )
    return headers


@pytest.mark.parametrize(
    ("status_code", "error_code", "error_type"),
    [
        (400, "RequestTimeout", TransientError),
        (400, "KMS.ThrottlingException", TransientError),
        (400, "ThrottlingException", TransientError),
        (400, "ExpiredToken", SetupError),
        (403, "InvalidAccessKeyId", SetupError),
        (403, "AccessDenied", InputError),
    ],
)
@pytest.mark.parametrize("operation", [storage.stat, storage.read_bytes])
def test_storage_classifies_error_by_code(bucket, operation, status_code, error_code, error_type):
    fail_operation("HeadObject", status_code, str(status_code))
    fail_operation("GetObject", status_code, error_code)
    with pytest.raises(error_type):
        operation(f"{bucket}/a.mp4")


@pytest.mark.parametrize(("max_failures", "exit_status"), [(2, 1), (3, 0)])
def test_batch_continues_after_archived_objects_and_applies_max_failures(
    bucket, without_ray, cli, tmp_path, monkeypatch, max_failures, exit_status
):
    monkeypatch.setattr(driver, "_MAX_CONSECUTIVE_FAILURES", 2)
    for name in ("a.mp4", "b.mp3", "c.srt"):
        s3.get_client().put_object(**s3.parse_s3_uri(f"{bucket}/{name}"), Body=b"x", StorageClass="GLACIER")
    process = cli("batch", bucket, tmp_path, "--max-failures", max_failures)
    report = read_report(str(tmp_path))
    assert (process.returncode, report.state, report.failed) == (exit_status, "finished", 3)
    assert all("restore the object" in cause for cause in report.causes)


@pytest.mark.parametrize("is_enabled", [False, True])
def test_client_sends_requester_pays_header_only_when_enabled(bucket, monkeypatch, is_enabled):
    monkeypatch.setenv("CHAPTERING_S3_REQUESTER_PAYS", str(int(is_enabled)))
    headers = record_headers()
    storage.write_bytes(f"{bucket}/a", b"a")
    assert [storage.read_bytes(entry.location) for entry in storage.list_files(bucket)] == [b"a"]
    assert ["x-amz-request-payer" in names for names in headers] == [is_enabled] * 3


@pytest.mark.parametrize("has_checksums", [False, True])
def test_client_omits_checksums_only_for_listed_hosts(bucket, monkeypatch, has_checksums):
    if not has_checksums:
        monkeypatch.setattr(s3, "_HOSTS_WITHOUT_CHECKSUMS", {"127.0.0.1"})
    headers = record_headers()
    storage.write_bytes(f"{bucket}/a", b"a")
    with storage.atomic_write(f"{bucket}/b") as path:
        path.write_bytes(b"b")
    assert ["checksum" in names for names in headers] == [has_checksums] * 2
