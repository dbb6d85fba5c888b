"""Memory does not grow with a recording's length."""

import subprocess
import sys

import pytest

from tests.media.synthetic import DEMO, write_repeated_media

PERIOD_SECONDS = 120

# In a process of its own. Unlike getrusage, VmHWM leaves out what the parent held.
DECODE_SCRIPT = r"""
import re, sys
from chaptering.stages.transcribe import decode_speech

spoken = last = 0
for chunk in decode_speech(sys.argv[1], None):
    spoken, last = spoken + chunk.spoken_seconds, chunk.times[-1]
print(spoken, last, int(re.search(r"VmHWM:\s*(\d+)", open("/proc/self/status").read())[1]) / 1024)
"""


def measure_peak_megabytes(directory, hours):
    path = write_repeated_media(DEMO, directory / "long.mp4", hours * 3600 // PERIOD_SECONDS, PERIOD_SECONDS)
    spoken_seconds, last_time, peak = map(
        float, subprocess.check_output([sys.executable, "-c", DECODE_SCRIPT, path]).split()
    )
    path.unlink()
    assert last_time == pytest.approx(hours * 3600, abs=1)
    assert spoken_seconds > 0.7 * hours * 3600
    return peak


@pytest.mark.acceptance
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_decode_speech_memory_is_similar_for_one_and_ten_hours(tmp_path):
    one_hour_mb, ten_hours_mb = measure_peak_megabytes(tmp_path, 1), measure_peak_megabytes(tmp_path, 10)
    print(
        f"peak memory: {one_hour_mb:.0f} MB for one hour, {ten_hours_mb:.0f} MB for ten; "
        f"{ten_hours_mb / one_hour_mb:.2f} times"
    )
    assert ten_hours_mb <= 1.3 * one_hour_mb
