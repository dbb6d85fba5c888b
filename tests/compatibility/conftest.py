import pytest

from chaptering.models import highlights, light
from tests.compatibility.helpers import BUCKET_NAME, create_s3_client


@pytest.fixture
def release_bucket(bucket):
    """An empty bucket with the name that the fixtures were built in, which their fingerprints cover."""
    client = create_s3_client()
    client.create_bucket(Bucket=BUCKET_NAME)
    yield f"s3://{BUCKET_NAME}"
    for entry in client.list_objects_v2(Bucket=BUCKET_NAME).get("Contents", []):
        client.delete_object(Bucket=BUCKET_NAME, Key=entry["Key"])


@pytest.fixture
def release_model_versions(monkeypatch):
    """Restores 0.1.0's model versions, since new shipped weights expire their outputs on purpose."""
    monkeypatch.setitem(light.MODEL_VERSIONS, "boundaries", "light-boundaries-2")
    monkeypatch.setitem(light.MODEL_VERSIONS, "titles", "google/flan-t5-base+light-titles-4")
    monkeypatch.setattr(highlights, "VERSION", "hisum-2")


@pytest.fixture
def forbid_ray(monkeypatch):
    """Fails a test that starts Ray, as a command does when it does not find its stored work."""
    monkeypatch.setattr("ray.init", lambda *args, **kwargs: pytest.fail("the stored work was not found"))
