import pytest
import requests

from chaptering import storage
from chaptering.serving import uploads
from chaptering.serving.idempotency import IdempotencyKeys
from chaptering.serving.store import JobStore
from chaptering.storage import s3
from tests.media import synthetic
from tests.serving.harness import TRANSCRIPT, assert_error_response

CONTENT = synthetic.DEMO_TRANSCRIPT.read_bytes()


@pytest.fixture
def s3_client(start_service, bucket):
    return start_service(bucket, max_upload_mb=1, max_presigned_upload_mb=100)


def list_open_uploads(bucket):
    return s3.get_client().list_multipart_uploads(Bucket=bucket.removeprefix("s3://")).get("Uploads", [])


def test_direct_upload_becomes_one_job_and_is_deleted_with_it(s3_client, bucket, s3_endpoint):
    assert s3_client.get("/v1/service").json()["direct_uploads"]
    assert f"connect-src 'self' {s3_endpoint}" in s3_client.get("/").headers["Content-Security-Policy"]
    upload_id = s3_client.upload_directly("../talk é.mp4", synthetic.DEMO.read_bytes())
    job_path = s3_client.submit(None, synthetic.DEMO_TRANSCRIPT, upload=upload_id)
    job = s3_client.wait_for_success(job_path)
    assert (job["name"], job["result"]["source"], job["plays"]) == ("talk é.mp4", "talk é.mp4", "video")
    assert s3_client.get(job_path + "/media").content == synthetic.DEMO.read_bytes()

    assert s3_client.submit(None, synthetic.DEMO_TRANSCRIPT, upload=upload_id) == job_path
    other_request = s3_client.post("/v1/jobs", json=TRANSCRIPT | {"upload": upload_id, "chapters": 2})
    assert_error_response(other_request, 422, "already used")
    assert_error_response(s3_client.delete(f"/v1/uploads/{upload_id}"), 409, "a job uses this upload")
    s3_client.delete(job_path)
    assert not list(storage.list_files(bucket))


def test_incomplete_upload_names_missing_part_and_can_resume(s3_client, monkeypatch):
    monkeypatch.setattr(uploads, "_MIN_PART_BYTES", part_size := 5 * 2**20)
    content = b" " * part_size + CONTENT
    upload = s3_client.post("/v1/uploads", json={"name": "talk.json", "size": len(content)}).json()
    requests.put(upload["part_urls"][1], data=content[part_size:])
    response = s3_client.post("/v1/jobs", json={"upload": upload["id"]})
    assert_error_response(response, 422, f"part_urls[0] received 0 of {part_size} bytes")
    requests.put(upload["part_urls"][0], data=content[:part_size])
    assert s3_client.post("/v1/jobs", json={"upload": upload["id"], "chapters": 999}).status_code == 422
    assert len(s3_client.chapters(s3_client.submit(upload=upload["id"]))) == 3


def test_invalid_upload_is_reported_by_its_name_and_can_be_aborted(s3_client, bucket):
    upload_id = s3_client.upload_directly("talk.mp4", b"not media")
    response = s3_client.post("/v1/jobs", json={"upload": upload_id})
    assert response.status_code == 422 and response.json()["detail"].startswith("talk.mp4: ")
    assert s3_client.delete(f"/v1/uploads/{upload_id}").status_code == 204
    assert not list(storage.list_files(bucket))
    for missing_id in (upload_id, "../jobs/a"):
        assert_error_response(s3_client.post("/v1/jobs", json={"upload": missing_id}), 404, "no upload")


def test_cleanup_deletes_only_unused_uploads_until_keep_days(s3_client, bucket, monkeypatch):
    s3_client.upload_directly("unused.json", CONTENT)
    upload_id = s3_client.upload_directly("talk.mp4", synthetic.DEMO.read_bytes())
    s3_client.wait_for_success(job_path := s3_client.submit(upload=upload_id, **TRANSCRIPT))
    store = JobStore(bucket)
    uploads.UploadStore(store, IdempotencyKeys(store)).delete_expired()
    assert len(list_open_uploads(bucket)) == 1

    monkeypatch.setattr(uploads, "_DELETION_AGE_SECONDS", -1)
    uploads.UploadStore(store, IdempotencyKeys(store)).delete_expired()
    assert not list_open_uploads(bucket) and not storage.list_names(f"{bucket}/uploads")
    assert s3_client.get(job_path + "/media").ok
    store.delete_expired_files(keep_days=1e-9)
    assert s3_client.get(job_path + "/media").status_code == 410 and not storage.list_names(f"{bucket}/media")


def test_upload_is_rejected_past_limit_and_without_s3_store(s3_client, client):
    file = {"name": "talk.mp4", "size": 100_000_001}
    assert_error_response(s3_client.post("/v1/uploads", json=file), 413, "limit of 100 MB")
    assert_error_response(client.post("/v1/uploads", json=file), 422, "need an s3:// store")
    assert not client.get("/v1/service").json()["direct_uploads"]
