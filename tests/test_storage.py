import io

import pytest

from chaptering import storage
from chaptering.core.errors import InputError, SetupError, TransientError
from chaptering.storage import s3

SPECIAL_NAMES = ["a b.mp4", "a+b.mp4", "100%25.mp4", "no#1?.mp4", "講義/Привет.mp4"]


@pytest.fixture(params=["local", "s3"])
def root(request, tmp_path):
    return str(tmp_path) if request.param == "local" else request.getfixturevalue("bucket") + "/prefix"


@pytest.fixture
def requests(bucket):
    """Record the operation and parameters of each subsequent request."""
    recorded_requests = []
    s3.get_client().meta.events.register(
        "provide-client-params.s3",
        lambda params, model, **_: recorded_requests.append((model.name, dict(params))),
    )
    return recorded_requests


def test_special_characters_in_names_are_literal(root):
    for name in SPECIAL_NAMES:
        storage.write_bytes(storage.join(root, name), name.encode())
    listing = {entry.name: storage.read_bytes(entry.location) for entry in storage.list_files(root + "/")}
    assert listing == {name: name.encode() for name in SPECIAL_NAMES}


def test_version_changes_when_file_is_replaced(root):
    location = storage.join(root, "a.bin")
    storage.write_bytes(location, b"")
    first = storage.stat(location)
    storage.write_bytes(location, b"new")
    [listing] = storage.list_files(root)
    assert listing == storage.stat(location)
    assert (first.size, listing.size) == (0, 3)
    assert listing.version != first.version


def test_missing_file_has_no_entry_and_raises_on_read(root):
    location = storage.join(root, "nothing")
    storage.delete(location)
    assert storage.stat(location) is None
    assert storage.stat(root) is None
    assert list(storage.list_files(location)) == []
    for read in (storage.read_bytes, storage.open_read):
        with pytest.raises(InputError, match="nothing: no such"):
            read(location)


def test_atomic_write_keeps_old_content_on_error(root):
    location = storage.join(root, "a.txt")
    with storage.atomic_write(location) as path:
        path.write_text("old")
    with pytest.raises(ZeroDivisionError), storage.atomic_write(location) as path:
        path.write_text("half")
        assert [entry.name for entry in storage.list_files(root)] == ["a.txt"]
        raise ZeroDivisionError
    assert storage.read_text(location) == "old"


def test_list_with_sidecars_returns_files_with_same_stem(root):
    names = ["a/talk.mp4", "a/talk.en.vtt", "b/bare", "c/d/last.mkv"]
    for name in names:
        storage.write_bytes(storage.join(root, name), b"x")
    locations = [storage.join(root, name) for name in ("a/talk.mp4", "b/bare", "c/d/last.mkv", "e/gone.mp4")]
    assert {entry.location for entry in storage.list_with_sidecars(locations)} == {
        storage.join(root, name) for name in names
    }


def test_s3_listing_paginates_and_skips_gaps(bucket, requests):
    for number in range(40):
        storage.write_bytes(f"{bucket}/{number:02}-a.mp4", b"")
    s3.get_client().meta.events.register(
        "before-parameter-build.s3", lambda params, **_: params.update(MaxKeys=4)
    )
    assert len(list(storage.list_files(bucket))) == 40
    requests.clear()
    locations = {f"{bucket}/{number:02}-a.mp4" for number in (1, 2, 3, 39)}
    assert locations <= {entry.location for entry in storage.list_with_sidecars(locations)}
    assert len(requests) == 2


def test_open_read_fetches_only_requested_ranges(bucket, requests):
    content = bytes(range(256)) * 16_000
    storage.write_bytes(f"{bucket}/a.bin", content)
    with storage.open_read(f"{bucket}/a.bin") as file:
        file.seek(-10, io.SEEK_END)
        assert file.read() == content[-10:]
        file.seek(1_000_000)
        assert file.read(10) == content[1_000_000:1_000_010]
        ranges = [params["Range"][6:].split("-") for name, params in requests if name == "GetObject"]
        assert sum(int(last) - int(first) for first, last in ranges) < 100_000
        file.seek(0)
        assert file.read() == content
    assert len(requests) < 25


def test_open_read_raises_transient_error_when_object_is_replaced(bucket):
    storage.write_bytes(f"{bucket}/a.bin", bytes(500_000))
    with storage.open_read(f"{bucket}/a.bin") as file:
        file.read(10)
        storage.write_bytes(f"{bucket}/a.bin", b"1" * 500_000)
        with pytest.raises(TransientError):
            file.read()


def test_missing_bucket_raises_setup_error(bucket):
    with pytest.raises(SetupError, match="NoSuchBucket"):
        list(storage.list_files("s3://no-such-bucket/videos"))
    with (
        pytest.raises(SetupError, match="NoSuchBucket"),
        storage.atomic_write("s3://no-such-bucket/a") as path,
    ):
        path.write_text("text")


def test_is_same_file_resolves_symlinks_and_relative_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a").touch()
    (tmp_path / "link").symlink_to("a")
    assert storage.is_same_file("link", str(tmp_path / "a"))
    assert storage.is_same_file("./new", str(tmp_path / "new"))
    assert not storage.is_same_file("s3://bucket/a", "s3://bucket/b")


def test_write_if_unchanged_rejects_stale_version(root, tmp_path):
    location = storage.join(root, "job.json")
    storage.write_bytes(location, b"first")
    version = storage.stat(location).version
    with storage.lock(storage.join(root, "lock")):
        assert not storage.write_if_unchanged(location, b"lost", '"0"')
        assert storage.write_if_unchanged(location, b"second", version)
    assert storage.read_range(location, 1, 3) == b"eco"


def test_write_if_unchanged_creates_only_missing_file(root):
    location = storage.join(root, "claim.json")
    assert storage.write_if_unchanged(location, b"first", None)
    assert not storage.write_if_unchanged(location, b"lost", None)
    assert storage.read_bytes(location) == b"first"


def test_directory_is_listed_fetched_and_deleted(root):
    directory = storage.join(root, "adapter")
    storage.create_directory(directory)
    for name in ("a", "b/c", "b/d"):
        storage.write_bytes(storage.join(directory, name), name.encode())
    assert sorted(storage.list_names(directory)) == ["a", "b"]
    assert (storage.fetch_files(directory, ["b/c"]) / "b/c").read_text() == "b/c"
    with pytest.raises(InputError, match="no such"):
        storage.fetch_files(directory, ["missing"])
    storage.delete_directory(directory)
    assert list(storage.list_files(root)) == []
