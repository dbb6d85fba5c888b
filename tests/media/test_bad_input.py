import av
import numpy as np
import pytest

from chaptering.core.errors import InputError, TransientError
from chaptering.media.audio import read_audio
from chaptering.media.frames import read_frames
from chaptering.media.probe import probe_media
from chaptering.storage import s3, write_bytes
from tests.media.synthetic import (
    DEMO,
    create_gray_image,
    decode_audio,
    read_demo_speech,
    write_demo_clip,
    write_media,
)


def get_rejection_cause(path, readers=(probe_media, decode_audio)):
    """Return the cause of the `InputError` for `path`, which must be the same for all `readers`."""
    causes = set()
    for read in readers:
        with pytest.raises(InputError) as error_info:
            read(str(path))
        assert str(error_info.value) == f"{path}: {error_info.value.cause}"
        causes.add(error_info.value.cause)
    (cause,) = causes
    assert "\n" not in cause
    return cause


@pytest.mark.parametrize("suffix", [".mp4", ".mp3"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file or directory"),
        (b"", "the file is empty"),
        (b"<html><body>404 Not Found</body></html>" * 50, "not an audio or video file"),
        (np.random.default_rng(0).bytes(50_000), "not an audio or video file"),
    ],
    ids=["missing", "empty", "page", "noise"],
)
def test_non_media_input_raises_one_line_error(tmp_path, capfd, suffix, content, cause):
    path = tmp_path / f"a{suffix}"
    if content is not None:
        path.write_bytes(content)
    assert get_rejection_cause(path) == cause
    assert capfd.readouterr().err == ""


def test_directory_and_image_inputs_are_rejected(tmp_path):
    create_gray_image(9).save(tmp_path / "a.png")
    assert get_rejection_cause(tmp_path) == "is a directory"
    assert get_rejection_cause(tmp_path / "a.png") == "not an audio or video file"


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        (".mp4", {"movflags": "faststart"}),
        (".mp4", {"movflags": "empty_moov", "frag_duration": "2000000"}),
        *(
            (suffix, {})
            for suffix in (".mp4", ".mkv", ".webm", ".mp3", ".opus", ".wav", ".aiff", ".flac", ".flv", ".avi")
        ),
    ],
)
def test_truncated_file_is_rejected(tmp_path, suffix, options):
    path = write_media(tmp_path / f"a{suffix}", read_demo_speech(0, 20), options=options)
    content = path.read_bytes()
    for fraction in (0.3, 0.6, 0.9):
        path.write_bytes(content[: round(fraction * len(content))])
        # These two state a length but no size, so it takes the probe that comes before all decoding.
        readers = [probe_media] if suffix in (".flac", ".flv") else [probe_media, decode_audio]
        assert get_rejection_cause(path, readers).startswith("truncated")


def test_ogg_truncated_at_page_start_is_rejected(tmp_path):
    path = write_media(tmp_path / "a.opus", read_demo_speech(0, 5))
    content = path.read_bytes()
    for byte_count in (1, 4, 5, 27):
        path.write_bytes(content[: content.rindex(b"OggS") + byte_count])
        assert get_rejection_cause(path).startswith("truncated")


def test_probe_detects_format_from_content(tmp_path):
    path = write_media(tmp_path / "a.opus", read_demo_speech(0, 3)).rename(tmp_path / "concat:it's 100%.MP4")
    assert probe_media(str(path)).duration == pytest.approx(3, abs=0.1)


@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("a.ffconcat", "ffconcat version 1.0\nfile other.ts\n"),
        ("a.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\nother.ts\n#EXT-X-ENDLIST\n"),
    ],
)
def test_playlist_cannot_open_another_file(tmp_path, monkeypatch, name, script):
    monkeypatch.chdir(tmp_path)
    write_media(tmp_path / "other.ts", read_demo_speech(0, 3))
    (tmp_path / name).write_text(script)
    assert av.open(name).streams.audio  # FFmpeg left to itself does follow it.
    assert get_rejection_cause(name) == "not an audio or video file"


@pytest.mark.parametrize("suffix", [".mkv", ".mp4"])
def test_probe_rejects_media_over_48_hours(tmp_path, suffix):
    def write_long_media(hours):
        images = [(3600 * hour, create_gray_image(9)) for hour in range(hours + 1)]
        return str(
            write_media(
                tmp_path / f"{hours}{suffix}", read_demo_speech(0, 2), images, video_options={"bf": "0"}
            )
        )

    assert probe_media(write_long_media(47)).duration == pytest.approx(47 * 3600, abs=1)
    with pytest.raises(InputError, match="longer than the limit of 48 hours"):
        probe_media(write_long_media(49))


@pytest.mark.parametrize("successful_requests", [0, 2])
@pytest.mark.parametrize(
    "read", [read_audio, lambda location: read_frames(location, range(0, 300, 30))], ids=["audio", "frames"]
)
def test_readers_raise_transient_error_during_storage_outage(
    bucket, monkeypatch, capfd, read, successful_requests
):
    write_bytes(f"{bucket}/a.mp4", DEMO.read_bytes())
    get_object, remaining_requests = s3.get_object, iter(range(successful_requests * 3))

    def get_object_or_fail(*arguments, **options):
        if next(remaining_requests, None) is None:
            raise TransientError("the store is down")
        return get_object(*arguments, **options)

    monkeypatch.setattr(s3, "get_object", get_object_or_fail)
    with pytest.raises(TransientError, match="the store is down"):
        list(read(f"{bucket}/a.mp4"))
    assert "Traceback" not in capfd.readouterr().err


def test_randomly_corrupted_file_is_read_or_raises_input_error(tmp_path):
    rng = np.random.default_rng(0)
    outcomes = set()
    for suffix in (".mp4", ".mkv", ".ts"):
        path = write_demo_clip(tmp_path / f"a{suffix}", 0, 3)
        content = np.fromfile(path, np.uint8)
        for _ in range(25):
            damaged = content.copy()
            damaged[rng.integers(-1500, 1500, 12)] = rng.integers(256, size=12)
            damaged.tofile(path)
            try:
                info = probe_media(str(path))
                next(read_audio(str(path)))
                list(read_frames(str(path), [0, info.duration / 2], 64))
                outcomes.add("read")
            except InputError:
                outcomes.add("rejected")
    assert outcomes == {"read", "rejected"}
