"""Tests reels of a video in which each second has a distinct gray level and tone."""

import json
import subprocess
from fractions import Fraction
from itertools import pairwise

import av
import numpy as np
import pytest

from chaptering import storage
from chaptering.core.errors import InputError, UsageError
from chaptering.core.recording import Span
from chaptering.media.audio import SAMPLE_RATE
from chaptering.media.frames import read_frames
from chaptering.media.probe import probe_media
from chaptering.media.reel import cut_reel
from tests.media import synthetic

DURATION_SECONDS = 12
SEGMENTS = [Span(1.4, 2.6, 1), Span(4.5, 5.5, 1), Span(9.6, 10.6, 1)]
EXPECTED_SOURCE_SECONDS = [1, 2, 4, 5, 9, 10]
EXPECTED_TRANSITION_TIMES = [0.6, 1.2, 1.7, 2.2, 2.6]


def generate_tones(first=0, last=DURATION_SECONDS):
    time = np.arange(first * SAMPLE_RATE, last * SAMPLE_RATE) / SAMPLE_RATE
    return (0.3 * np.sin(2 * np.pi * 400 * (1 + time.astype(int)) * time)).astype(np.float32)


def write_counter_video(path, frame_rate=25, samples=True, size=(64, 48), **options):
    times = [Fraction(index) / frame_rate for index in range(int(DURATION_SECONDS * frame_rate))]
    frames = [(float(time), synthetic.create_gray_image(20 * int(time), size)) for time in times]
    samples = generate_tones() if samples is True else samples
    return str(synthetic.write_media(path, samples, frames, frame_rate=frame_rate, **options))


def find_transitions(timed_seconds):
    """Return the sequence of source seconds and the times of the transitions, ignoring blended samples."""
    times, seconds = np.array(timed_seconds).T
    steady_indices = [index for index in range(len(seconds) - 2) if len({*seconds[index : index + 3]}) == 1]
    run_starts = [
        steady_indices[0],
        *(current for previous, current in pairwise(steady_indices) if seconds[previous] != seconds[current]),
    ]
    return seconds[run_starts].tolist(), times[run_starts[1:]]


def decode_video_seconds(path):
    with av.open(path) as reel:
        start_time = reel.start_time / av.time_base
        return find_transitions(
            [
                (frame.time - start_time, round(frame.to_ndarray(format="rgb24").mean() / 20))
                for frame in reel.decode(video=0)
            ]
        )


def decode_audio_seconds(path):
    audio = synthetic.decode_audio(path)
    windows = audio[: len(audio) // 160 * 160].reshape(-1, 160)
    pitches = np.abs(np.fft.rfft(windows)).argmax(1) / 4 - 1
    loud = np.abs(windows).max(1) > 0.1
    return find_transitions([(index / 100, pitch) for index, pitch in enumerate(pitches) if loud[index]])


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_counter_video(tmp_path_factory.mktemp("source") / "counting.mp4")


def assert_in_sync(reel):
    (frames, video_times), (audio_seconds, audio_times) = (
        decode_video_seconds(reel),
        decode_audio_seconds(reel),
    )
    assert frames == audio_seconds == EXPECTED_SOURCE_SECONDS
    assert video_times == pytest.approx(audio_times, abs=0.045)
    assert video_times == pytest.approx(EXPECTED_TRANSITION_TIMES, abs=0.12)
    assert 3.05 < probe_media(reel).duration < 3.26


@pytest.mark.parametrize("suffix", [".mp4", ".MOV", ".mkv", ".webm"])
def test_reel_keeps_segments_in_sync_in_each_container(source, tmp_path, suffix):
    fractions = []
    cut_reel(source, SEGMENTS, reel := str(tmp_path / f"reel{suffix}"), progress=fractions.append)
    assert_in_sync(reel)
    assert fractions == sorted(fractions) and fractions[-1] == 1


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("broadcast.mp4", {"frame_rate": Fraction(30000, 1001), "rate": 44100}),
        ("slides.mp4", {"frame_rate": 1}),
        ("fast.mp4", {"frame_rate": 120}),
        ("late-clock.ts", {"start_time": 100}),
        ("late-sound.mkv", {"samples": generate_tones(1), "audio_start": 1}),
        ("surround.mkv", {"samples": np.tile(generate_tones(), (6, 1)) / 2}),
        ("vp8.webm", {"size": (63, 47)}),
    ],
)
def test_reel_stays_in_sync_for_each_source_format(tmp_path, name, options):
    cut_reel(write_counter_video(tmp_path / name, **options), SEGMENTS, reel := str(tmp_path / "reel.mp4"))
    assert_in_sync(reel)


def test_reel_has_no_drift_after_many_cuts(tmp_path):
    video = write_counter_video(tmp_path / "broadcast.mp4", Fraction(30000, 1001))
    snippets = [Span(start, start + 0.083, 1) for start in np.arange(0, 9, 0.1)]
    cut_reel(video, [*snippets, Span(9.5, 10.5, 1)], reel := str(tmp_path / "reel.mp4"))
    assert decode_video_seconds(reel)[1][-1] == pytest.approx(decode_audio_seconds(reel)[1][-1], abs=0.045)


def test_reel_preserves_rotation_of_silent_video(tmp_path):
    video = write_counter_video(tmp_path / "phone.mp4", samples=None, rotation=90)
    cut_reel(video, SEGMENTS, reel := str(tmp_path / "reel.mp4"))
    assert decode_video_seconds(reel)[0] == EXPECTED_SOURCE_SECONDS and not probe_media(reel).has_audio
    assert [image.size for _, image in read_frames(reel, [0])] == [(48, 64)]


def test_reel_uses_selected_track_and_pads_with_silence(tmp_path):
    video = write_counter_video(
        tmp_path / "two.mkv",
        samples=synthetic.generate_silence(DURATION_SECONDS),
        extra_audio_tracks=[generate_tones(0, 5)],
    )
    cut_reel(video, SEGMENTS, reel := str(tmp_path / "reel.mp4"), track=1)
    assert (
        decode_audio_seconds(reel)[0] == [1, 2, 4]
        and decode_video_seconds(reel)[0] == EXPECTED_SOURCE_SECONDS
    )


def test_reel_reads_and_writes_s3(source, bucket, tmp_path):
    storage.write_bytes(f"{bucket}/in.mp4", storage.read_bytes(source))
    cut_reel(f"{bucket}/in.mp4", SEGMENTS, f"{bucket}/reel.mp4")
    (reel := tmp_path / "reel.mp4").write_bytes(storage.read_bytes(f"{bucket}/reel.mp4"))
    assert_in_sync(str(reel))


def test_reel_failure_preserves_existing_file(source, tmp_path):
    (reel := tmp_path / "reel.mp4").write_bytes(b"old")
    with pytest.raises(InputError, match="no audio track 3"):
        cut_reel(source, SEGMENTS, str(reel), track=3)
    with pytest.raises(InputError, match="long enough"):
        cut_reel(source, [], str(reel))
    with pytest.raises(UsageError, match="replace the input"):
        cut_reel(source, SEGMENTS, source)
    assert list(tmp_path.iterdir()) == [reel] and reel.read_bytes() == b"old"


@pytest.mark.system
def test_reel_decodes_in_ffmpeg_without_warnings(source, tmp_path):
    cut_reel(source, SEGMENTS, reel := str(tmp_path / "reel.mp4"))
    process = subprocess.run(["ffmpeg", "-v", "warning", "-i", reel, "-f", "null", "-"], capture_output=True)
    assert (process.returncode, process.stderr) == (0, b"")
    probe_output = subprocess.check_output(["ffprobe", "-v", "error", "-show_streams", "-of", "json", reel])
    video, audio = json.loads(probe_output)["streams"]
    assert (video["codec_name"], video["pix_fmt"], audio["codec_name"]) == ("h264", "yuv420p", "aac")
    assert float(video["duration"]) == pytest.approx(float(audio["duration"]), abs=0.001)
    content = storage.read_bytes(reel)
    assert content.index(b"moov") < content.index(b"mdat")  # So it plays while it downloads.
