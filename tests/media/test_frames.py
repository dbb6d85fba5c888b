import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image, ImageFilter

from chaptering.core.errors import InputError
from chaptering.core.recording import Chapter
from chaptering.media.frames import read_frames
from chaptering.media.probe import probe_media
from chaptering.media.shots import find_cuts
from chaptering.media.thumbnails import select_thumbnails, write_thumbnails
from tests.media.synthetic import DEMO, create_gray_image, read_demo_speech, write_media


def create_indexed_images(times):
    """Return (time, image) pairs in which brightness encodes the index."""
    return [(time, create_gray_image(4 * index)) for index, time in enumerate(times)]


def read_frame_indices(path, times):
    frames = list(read_frames(str(path), times))
    assert [time for time, _ in frames] == list(times)
    return [round(np.mean(image) / 4) for _, image in frames]


@pytest.mark.parametrize(
    ("suffix", "start_time"),
    [(".mp4", 0), (".mp4", 3600), (".mkv", 0), (".mkv", 3600), (".ts", 3600), (".webm", 0)],
)
def test_read_frames_returns_displayed_frame_at_variable_frame_rate(tmp_path, suffix, start_time):
    rng = np.random.default_rng(0)
    starts = np.cumsum([0, *rng.choice([0.2, 0.2, 0.4, 3], 49)])
    quality = {"qmin": "1", "qmax": "4", "crf": "4"} | ({} if suffix == ".webm" else {"b_strategy": "0"})
    path = write_media(
        tmp_path / f"a{suffix}",
        read_demo_speech(0, 5),
        create_indexed_images(starts),
        start_time=start_time,
        video_options=quality,
    )
    shuffled = rng.permutation(50).tolist()
    for order in (range(50), range(0, 50, 7), shuffled):
        assert read_frame_indices(path, [starts[index] + 0.15 for index in order]) == list(order)
    assert read_frame_indices(path, [start - 0.03 for start in starts[1:]]) == list(range(49))


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".avi", ".flv"])
def test_read_frames_clamps_times_outside_video(tmp_path, suffix):
    images = create_indexed_images(np.arange(30) / 5)
    path = write_media(
        tmp_path / f"a{suffix}", read_demo_speech(0, 12), images[:], video_options={"qmax": "2"}
    )
    assert read_frame_indices(path, [11, 0, 500]) == [29, 0, 29]


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_read_frames_applies_rotation_flag(tmp_path, rotation):
    expected = create_gray_image(0, (48, 64))
    expected.paste("white", (0, 0, 24, 16))
    stored = expected.rotate(-rotation, expand=True)
    path = write_media(
        tmp_path / "a.mp4", read_demo_speech(0, 2), [(0, stored), (1, stored)], rotation=rotation
    )
    ((_, image),) = read_frames(str(path), [0.5])
    assert image.size == expected.size
    assert np.abs(np.int16(image) - np.int16(expected)).mean() < 3


def test_read_frames_downscales_but_never_upscales():
    sizes = [next(read_frames(str(DEMO), [5], side))[1].size for side in (None, 320, 5000)]
    assert sizes == [(960, 540), (320, 180), (960, 540)]


def test_read_frames_rejects_audio_only_media(tmp_path):
    with pytest.raises(InputError, match="has no video"):
        list(read_frames(str(write_media(tmp_path / "a.mp3", read_demo_speech(0, 1))), [0]))


def test_probe_returns_exact_frame_rate_and_timecode(tmp_path):
    rate = Fraction(30000, 1001)
    images = [(index / rate, create_gray_image(9)) for index in range(60)]
    path = write_media(tmp_path / "a.mov", None, images, frame_rate=rate, tags={"timecode": "01:00:00;00"})
    info = probe_media(str(path))
    assert (info.frame_rate, info.start_timecode, info.width, info.height) == (rate, "01:00:00;00", 64, 48)


def create_texture(seed, size=(160, 96)):
    squares = np.random.default_rng(seed).integers(256, size=(6, 10, 3), dtype=np.uint8)
    return Image.fromarray(squares).resize(size, Image.Resampling.NEAREST)


def test_find_cuts_detects_cuts_and_ignores_motion(tmp_path):
    times = [*np.arange(0, 4, 0.2), 4, 7, *np.arange(9, 12, 0.2)]
    images = [
        (time, create_texture(int(time >= 2) + int(time >= 7)).rotate(0, translate=(index, 0)))
        for index, time in enumerate(times)
    ]
    path = str(write_media(tmp_path / "a.mkv", None, images, start_time=3600))
    assert find_cuts(path) == pytest.approx([2, 7])
    assert find_cuts(path, 1.9, 7) == pytest.approx([2])
    assert find_cuts(path, 2, 7.1) == pytest.approx([7])


def test_find_cuts_detects_text_only_slide_change():
    frame_times = []
    assert find_cuts(str(DEMO), 20, 30, lambda time, image: frame_times.append(time)) == [23.8]
    assert frame_times == pytest.approx(np.arange(20, 30, 0.2))


def test_find_cuts_ignores_keyframes_of_static_video(shared_data_directory):
    assert find_cuts(str(shared_data_directory / "samples/media/manifesto.mp4"), 5, 22) == []


def test_select_thumbnails_skips_blank_and_blurred_frames(tmp_path):
    sharp, black = create_texture(0), create_gray_image(0, (160, 96))
    blurred = sharp.filter(ImageFilter.GaussianBlur(3))
    images_per_second = [black] * 2 + [blurred] * 2 + [sharp] * 6 + [create_texture(1)] * 10 + [black] * 10
    path = str(write_media(tmp_path / "a.mp4", None, list(enumerate(images_per_second)), frame_rate=1))
    chapters = [Chapter(start, start + 10, "") for start in (0, 10, 20)]
    assert [time for time, _ in select_thumbnails(path, chapters)] == [5, 10.5, 20.5]

    locations = write_thumbnails(path, chapters, str(tmp_path / "images"))
    assert locations == [str(tmp_path / f"images/00{index}.jpg") for index in (1, 2, 3)]
    assert np.abs(np.int16(Image.open(locations[0])) - np.int16(sharp)).mean() < 15


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_process_can_fork_after_thread_reads_frames():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(list, read_frames(str(DEMO), [1], 320)).result()
        child = multiprocessing.get_context("fork").Process()
        child.start()
        child.join(60)
        child.kill()
    assert child.exitcode == 0
