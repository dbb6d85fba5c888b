"""All four stages from video to chapters, on whisper-base, SmolVLM-256M and SmolLM2-135M."""

import math

from benchmarks import baselines
from benchmarks.harness import BenchmarkCase, compare_cases
from benchmarks.inputs import build_narrated_video

_GENERATION_OPTIONS = {"completion_tokens": 80}  # Five or six chapters.


def run_benchmark(round_count: int, scale: float) -> None:
    paths = [build_narrated_video(5, index)["path"] for index in range(math.ceil(8 * scale))]
    chaptering_case = BenchmarkCase(
        "chaptering, light selector",
        "benchmarks.workloads:create_end_to_end_runner",
        options=_GENERATION_OPTIONS.copy,
    )
    baseline_case = BenchmarkCase(
        "WhisperX, then sequential generate",
        "benchmarks.baselines:create_end_to_end_runner",
        baselines.WHISPERX_PYTHON,
    )
    # Both caption the same frames.
    baseline_case.options = lambda: (
        _GENERATION_OPTIONS | {"frame_times": dict(zip(paths, chaptering_case.output, strict=True))}
    )
    print(f"{len(paths)} videos of about five minutes")
    compare_cases(
        [chaptering_case, baseline_case], [build_narrated_video(0.3, 0)["path"]], paths, round_count
    )
