"""Compares fetching 12 frames from an hour of video with decoding every frame. The target is under 5%."""

import random
import time
from pathlib import Path

import av

from benchmarks import CACHE_DIRECTORY
from chaptering import storage
from chaptering.media.frames import read_frames
from tests.media.synthetic import DEMO, write_repeated_media

FRAME_COUNT = 12
DURATION_SECONDS = 3600
_PERIOD_SECONDS = 120  # Seconds of the demo that are repeated, up to a keyframe.


def run_benchmark(round_count: int, scale: float) -> None:
    """Print one full-size measurement, regardless of `round_count` and `scale`."""
    for name, value in measure_frame_fetching(CACHE_DIRECTORY).items():
        print(f"{name}: {value:.4g}")


def measure_frame_fetching(cache_directory: Path) -> dict[str, float]:
    """Measure CPU seconds, so that threads favor neither case. The video is cached in `cache_directory`."""
    video = cache_directory / "frames-hour.mp4"
    if not video.exists():
        with storage.atomic_write(str(video)) as path:
            write_repeated_media(DEMO, path, DURATION_SECONDS // _PERIOD_SECONDS, _PERIOD_SECONDS)
    rng = random.Random(0)
    times = sorted(rng.uniform(0, DURATION_SECONDS) for _ in range(FRAME_COUNT))

    start_time = time.process_time()
    fetched_count = len(list(read_frames(str(video), times)))
    fetch_seconds = time.process_time() - start_time

    start_time = time.process_time()
    with av.open(video) as container:
        decoded_count = sum(1 for _ in container.decode(video=0))
    decode_seconds = time.process_time() - start_time
    return {
        "frames_fetched": fetched_count,
        "frames_decoded": decoded_count,
        "fetch_seconds": fetch_seconds,
        "decode_seconds": decode_seconds,
        "percent_of_decoding": 100 * fetch_seconds / decode_seconds,
    }
