"""Audio decoding and duration. Speech is located in the decoded audio by cross-correlation."""

import av
import numpy as np
import pytest
from mutagen.id3 import APIC, ID3

from chaptering.core.errors import InputError
from chaptering.media.audio import SAMPLE_RATE, read_audio, read_audio_windows, read_stereo
from chaptering.media.probe import probe_media
from chaptering.media.thumbnails import encode_jpeg
from tests.media.synthetic import (
    create_gray_image,
    decode_audio,
    find_audio_offset,
    generate_silence,
    read_demo_speech,
    remux,
    write_media,
)

IMAGES = [(time / 5, create_gray_image(100)) for time in range(60)]


def find_speech_time(path, start, track=None):
    """Return the time in `path` of the two seconds of demo speech from `start`, as an approximation."""
    return pytest.approx(
        find_audio_offset(read_demo_speech(start, start + 2), decode_audio(path, track)), abs=0.3
    )


def get_verified_duration(path):
    """Return the probed duration of `path`, after asserting that the decoded audio matches it."""
    duration = probe_media(str(path)).duration
    assert len(decode_audio(path)) / SAMPLE_RATE == pytest.approx(duration, abs=0.3)
    return pytest.approx(duration, abs=0.5)


def concatenate_files(path, *parts):
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path


@pytest.mark.parametrize(
    "suffix",
    [
        ".m4a",
        ".mov",
        ".mkv",
        ".webm",
        ".ts",
        ".mpg",
        ".flv",
        ".mp3",
        ".aac",
        ".opus",
        ".flac",
        ".wav",
        ".aiff",
    ],
)
def test_read_audio_preserves_timing_in_every_container(tmp_path, suffix):
    path = write_media(tmp_path / f"a{suffix}", read_demo_speech(0, 12))
    assert find_speech_time(path, 8) == 8
    assert get_verified_duration(path) == 12


def test_read_audio_yields_bounded_mono_float_blocks(tmp_path):
    path = write_media(tmp_path / "a.wav", np.tile(read_demo_speech(0, 35), (6, 1)), rate=48000)
    blocks = list(read_audio(str(path)))
    assert {(block.dtype.name, block.ndim) for block in blocks} == {("float32", 1)}
    assert max(map(len, blocks)) < 11 * SAMPLE_RATE
    assert sum(map(len, blocks)) == 35 * SAMPLE_RATE


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
@pytest.mark.parametrize("start_time", [0, 3600])
def test_read_audio_uses_presentation_time_with_start_offsets(tmp_path, suffix, start_time):
    path = write_media(
        tmp_path / f"a{suffix}", read_demo_speech(0, 8), IMAGES, audio_start=4, start_time=start_time
    )
    assert find_speech_time(path, 1) == 5
    assert get_verified_duration(path) == 12


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".webm"])
def test_read_audio_preserves_timing_after_gap(tmp_path, suffix):
    original = write_media(tmp_path / f"whole{suffix}", read_demo_speech(0, 14))
    first = av.open(original).start_time / av.time_base
    path = remux(
        original, tmp_path / f"a{suffix}", lambda packet: not 4 < packet.pts * packet.time_base - first < 9
    )
    assert find_speech_time(path, 1) == 1
    assert find_speech_time(path, 10) == 10
    assert not decode_audio(path)[5 * SAMPLE_RATE : 8 * SAMPLE_RATE].any()


@pytest.mark.parametrize("suffix", [".m4a", ".mkv", ".ts", ".opus", ".mp3", ".aac", ".flac"])
@pytest.mark.parametrize("noise", [True, False])
def test_read_audio_preserves_timing_after_corruption(tmp_path, suffix, noise):
    path = write_media(tmp_path / f"a{suffix}", read_demo_speech(0, 24))
    content = bytearray(path.read_bytes())
    start, count = len(content) // 3, len(content) // 10
    content[start : start + count] = np.random.default_rng(0).bytes(count) if noise else bytes(count)
    path.write_bytes(content)
    assert find_audio_offset(read_demo_speech(19, 22), decode_audio(path)) == pytest.approx(19, abs=1)
    assert probe_media(str(path)).duration == pytest.approx(24, abs=1)


@pytest.mark.parametrize("suffix", [".mp3", ".aac", ".ts", ".opus"])
def test_read_audio_handles_sample_rate_and_channel_change(tmp_path, suffix):
    first = write_media(tmp_path / f"1{suffix}", read_demo_speech(0, 8), rate=16000)
    second = write_media(tmp_path / f"2{suffix}", np.tile(read_demo_speech(8, 20), (2, 1)), rate=48000)
    path = concatenate_files(tmp_path / f"a{suffix}", first, second)
    assert find_speech_time(path, 3) == 3
    assert find_speech_time(path, 16) == 16
    assert get_verified_duration(path) == 20


@pytest.mark.parametrize("suffix", [".mp3", ".aac"])
def test_read_audio_ignores_tags_and_padding_between_frames(tmp_path, suffix):
    cover = np.random.default_rng(0).bytes(60_000)
    first, second = (
        write_media(tmp_path / f"{offset}{suffix}", read_demo_speech(offset, offset + 10))
        for offset in (0, 10)
    )
    tag = ID3()
    tag.add(APIC(mime="image/png", data=cover))
    tag.save(second)
    path = concatenate_files(tmp_path / f"a{suffix}", first, second)
    path.write_bytes(path.read_bytes() + bytes(20_000))
    assert find_audio_offset(read_demo_speech(16, 18), decode_audio(path)) == pytest.approx(16, abs=1)
    assert probe_media(str(path)).duration == pytest.approx(20, abs=1)


@pytest.mark.parametrize("repeats", [1, 40])
def test_probe_measures_duration_of_headerless_vbr_mp3(tmp_path, repeats):
    audio = np.concatenate([generate_silence(6), read_demo_speech(0, 10)])
    vbr = {"flags": "+qscale", "global_quality": "236"}
    headerless_options = {"write_xing": "0", "id3v2_version": "0"}
    part = write_media(tmp_path / "1.mp3", audio, rate=44100, audio_options=vbr, options=headerless_options)
    path = concatenate_files(tmp_path / "a.mp3", *[part] * repeats)
    expected_duration = repeats * len(decode_audio(part)) / SAMPLE_RATE
    assert abs(av.open(path).duration / av.time_base - expected_duration) > 5
    assert probe_media(str(path)).duration == pytest.approx(expected_duration, abs=0.1)
    assert find_speech_time(part, 5) == 11


@pytest.mark.parametrize("factor", [0.3, 3])
def test_probe_measures_duration_of_mp3_with_wrong_header(tmp_path, factor):
    path = write_media(tmp_path / "a.mp3", read_demo_speech(0, 12))
    content = bytearray(path.read_bytes())
    offset = content.index(b"Info") + 8
    content[offset : offset + 4] = round(int.from_bytes(content[offset : offset + 4]) * factor).to_bytes(4)
    path.write_bytes(content)
    assert get_verified_duration(path) == 12


@pytest.mark.parametrize("header_duration", [3, 500, 400_000])
def test_probe_measures_duration_of_matroska_with_wrong_header(tmp_path, header_duration):
    path = write_media(tmp_path / "a.mkv", read_demo_speech(0, 12), IMAGES)
    content = bytearray(path.read_bytes())
    offset = content.index(b"\x44\x89\x88") + 3
    content[offset : offset + 8] = np.array(header_duration * 1000, ">f8").tobytes()
    path.write_bytes(content)
    assert av.open(path).duration == header_duration * av.time_base
    assert get_verified_duration(path) == 12


@pytest.mark.parametrize("header_duration", [0, 3, 500])
def test_probe_measures_duration_of_mp4_with_wrong_header(tmp_path, header_duration):
    path = write_media(tmp_path / "a.mp4", read_demo_speech(0, 12), IMAGES)
    content = bytearray(path.read_bytes())
    offset = content.index(b"mvhd") + 20
    content[offset : offset + 4] = (header_duration * 1000).to_bytes(4)
    path.write_bytes(content)
    assert get_verified_duration(path) == 12


def test_probe_measures_duration_of_live_recording(tmp_path):
    path = write_media(tmp_path / "a.webm", read_demo_speech(0, 12), IMAGES, options={"live": "1"})
    assert av.open(path).duration is None
    assert get_verified_duration(path) == 12


@pytest.mark.parametrize("size", [0, 0x7FFFF024, 0xFFFFFFFF])
def test_probe_accepts_wav_with_placeholder_size(tmp_path, size):
    path = write_media(tmp_path / "a.wav", read_demo_speech(0, 12))
    content = bytearray(path.read_bytes())
    for offset in (4, content.index(b"data") + 4):
        content[offset : offset + 4] = size.to_bytes(4, "little")
    path.write_bytes(content)
    assert get_verified_duration(path) == 12


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_read_audio_uses_default_track_unless_specified(tmp_path, suffix):
    path = write_media(
        tmp_path / f"a{suffix}",
        read_demo_speech(0, 8),
        extra_audio_tracks=[read_demo_speech(60, 68)],
        default_track=1,
    )
    assert find_speech_time(path, 63) == 3
    assert find_speech_time(path, 3, track=0) == 3
    with pytest.raises(InputError, match="has no audio track 2; its last is 1"):
        decode_audio(path, track=2)


@pytest.mark.parametrize("gains", [(1, -1), (1, -0.8), (1, 1), (0, 1)])
def test_read_audio_downmix_keeps_speech_for_any_polarity(tmp_path, gains):
    path = write_media(tmp_path / "a.m4a", np.float32(gains)[:, None] * read_demo_speech(0, 12))
    assert find_speech_time(path, 8) == 8


@pytest.mark.parametrize("gains", [(1,), (1, -0.5)])
def test_read_stereo_keeps_channels_and_duplicates_mono(tmp_path, gains):
    path = write_media(tmp_path / "a.flac", np.float32(gains)[:, None] * read_demo_speech(0, 3))
    left, right = np.hstack(list(read_stereo(str(path), None, 48000)))
    assert left[::3] == pytest.approx(read_demo_speech(0, 3), abs=0.1)
    assert right == pytest.approx(gains[-1] * left, abs=0.001)


@pytest.mark.parametrize("padding", [0, 3_000_000])
def test_probe_does_not_report_cover_art_as_video(tmp_path, padding):
    path = write_media(tmp_path / "a.mp3", read_demo_speech(0, 12))
    tag = ID3(path)
    tag.add(APIC(mime="image/jpeg", type=3, data=encode_jpeg(create_gray_image(90)) + bytes(padding)))
    tag.save()
    assert av.open(path).streams.video
    info = probe_media(str(path))
    assert (info.has_audio, info.has_video, info.frame_rate) == (True, False, None)
    assert find_speech_time(path, 8) == 8
    assert get_verified_duration(path) == 12


def test_probe_reports_duration_of_video_without_audio(tmp_path):
    path = write_media(tmp_path / "a.mp4", None, IMAGES)
    info = probe_media(str(path))
    assert (info.duration, info.has_audio, info.has_video) == (12, False, True)
    with pytest.raises(InputError, match="has no audio"):
        decode_audio(path)


def test_read_audio_matches_duration_of_every_sample_file(shared_data_directory):
    paths = [
        path
        for path in (shared_data_directory / "samples/media").iterdir()
        if path.suffix not in (".txt", ".srt")
    ]
    assert len(paths) == 12
    for path in paths:
        assert get_verified_duration(path) == av.open(path).duration / av.time_base
        assert probe_media(str(path)).has_video == (path.suffix in (".mp4", ".webm"))


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".webm", ".mp3", ".aac", ".opus", ".flac", ".wav", ".ts"])
def test_audio_windows_start_at_reported_times(tmp_path, suffix):
    path = write_media(tmp_path / f"a{suffix}", read_demo_speech(0, 20))
    expected = decode_audio(path)
    windows = list(read_audio_windows(str(path), None, [0, 2, 12, 19], 2))
    assert [start for start, _ in windows] == pytest.approx([0, 2, 12, 19], abs=0.3)
    assert [len(samples) / SAMPLE_RATE for _, samples in windows] == pytest.approx([2, 2, 2, 1], abs=0.35)
    for start, samples in windows:
        assert find_audio_offset(samples, expected) == pytest.approx(start, abs=0.15)
