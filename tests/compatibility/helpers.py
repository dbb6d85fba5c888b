"""Access to the files that release 0.1.0 wrote. `build_fixtures.sh` builds them; never edit them."""

import json
from pathlib import Path

import boto3

FIXTURES = Path(__file__).parent / "fixtures"
BUCKET_NAME = "release-0-1-0"


def create_s3_client():
    return boto3.client("s3")


def read_fixture_json(name):
    return json.loads((FIXTURES / name).read_text(encoding="utf-8"))


def read_fixture_files(name):
    """Returns the content of each file under the fixture directory `name`, by relative path."""
    paths = [path for path in (FIXTURES / name).rglob("*") if path.is_file()]
    assert paths, f"the fixture {name} has no files"
    return {path.relative_to(FIXTURES / name).as_posix(): path.read_bytes() for path in paths}


def upload_fixture(name, prefix=""):
    client = create_s3_client()
    for key, content in read_fixture_files(name).items():
        client.put_object(Bucket=BUCKET_NAME, Key=prefix + key, Body=content)


def download_objects(prefix):
    """Returns the content of each object under `prefix`, by the rest of its key."""
    client = create_s3_client()
    keys = [entry["Key"] for entry in client.list_objects_v2(Bucket=BUCKET_NAME, Prefix=prefix)["Contents"]]
    return {
        key.removeprefix(prefix): client.get_object(Bucket=BUCKET_NAME, Key=key)["Body"].read()
        for key in keys
    }


def assert_contains(actual, expected, path="$"):
    """Asserts that two JSON values are equal, except that objects in `actual` may have more fields."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, f"{path}.{key} is missing"
            assert_contains(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), f"{path} has {len(actual)} items, expected {len(expected)}"
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{path}[{index}]")
    else:
        assert actual == expected, f"{path} is {actual!r}, expected {expected!r}"
