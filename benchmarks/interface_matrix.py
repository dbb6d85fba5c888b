"""Each feature through each interface, on a typical input and on one ten times as long."""

import json
from collections.abc import Callable
from pathlib import Path

from benchmarks import CACHE_DIRECTORY
from benchmarks.harness import BenchmarkCase
from benchmarks.inputs import build_long_transcript, build_narrated_video
from benchmarks.interfaces import Measurement, measure_batch, measure_command, start_service


def run_benchmark(round_count: int, scale: float) -> None:
    """Run one round, regardless of `round_count`."""
    videos = [build_narrated_video(5, 1)["path"], build_narrated_video(60 * scale, 4)["path"]]
    transcripts = [build_long_transcript(1), build_long_transcript(10 * scale)]
    measure_batch(
        build_narrated_video(0.3, 0)["path"], "--highlights"
    )  # So that no row includes a model's download.
    print(f"videos of 5 and {60 * scale:g} minutes; transcripts of 1 and {10 * scale:g} hours")
    print(f"{'':40} {'seconds':>15} {'peak MB':>15}")

    def print_row(name: str, inputs: list[str], measure: Callable[[str], Measurement]) -> None:
        (seconds, megabytes), (long_seconds, long_megabytes) = map(measure, inputs)
        print(
            f"{name:40} {seconds:7.1f} {long_seconds:7.1f} {megabytes:7.0f} {long_megabytes:7.0f}", flush=True
        )

    for kind, inputs in (("a transcript", transcripts), ("a video", videos)):
        print_row(f"{kind}, run", inputs, lambda path: measure_command("run", path))
        print_row(f"{kind}, Python (warm)", inputs, _measure_python)
        print_row(f"{kind}, batch", inputs, measure_batch)
    print_row("transcribe", videos, lambda path: measure_command("transcribe", path))
    print_row(
        "export",
        transcripts,
        lambda path: measure_command("export", _write_chapter_file(path), "--format", "vtt"),
    )
    print_row(
        "embed",
        videos,
        lambda path: measure_command("embed", path, _write_chapter_file(path), "--output", "{out}/copy.mp4"),
    )
    print_row(
        "evaluate",
        transcripts,
        lambda path: measure_command("evaluate", path + "l", "--predictions", path + "l"),
    )
    print_row(
        "highlights", videos, lambda path: measure_command("highlights", path, "--output", "{out}/reel.mp4")
    )
    print_row("highlights, Python (warm)", videos, lambda path: _measure_python(path, "create_reel_runner"))
    print_row("highlights and chapters, batch", videos, lambda path: measure_batch(path, "--highlights"))
    with start_service() as measure_job:
        measure_job(build_narrated_video(0.3, 0)["path"])
        measure_job(build_long_transcript(0.1))
        print_row(
            "a transcript, HTTP (warm)", transcripts, lambda path: measure_job(path, "chapters?format=vtt")
        )
        print_row("a video and its copy, HTTP (warm)", videos, lambda path: measure_job(path, "embedded"))
        measure_job(build_narrated_video(0.3, 0)["path"], highlights="true")
        print_row(
            "highlights and chapters, HTTP (warm)",
            videos,
            lambda path: measure_job(path, "reel", highlights="true"),
        )


def _measure_python(path: str, factory: str = "create_chapter_runner") -> Measurement:
    case = BenchmarkCase("chaptering", f"benchmarks.workloads:{factory}")
    case.run(
        [build_narrated_video(0.3, 0)["path"] if path.endswith(".mp4") else build_long_transcript(0.1)],
        [path],
    )
    return case.measurements[0]["seconds"], case.measurements[0]["megabytes"]


def _write_chapter_file(path: str) -> str:
    """Write a chapter for every three minutes of the input at `path`, and return the file path."""
    duration = json.loads(Path(path).with_suffix(".json").read_text())["duration"]
    chapters = [{"start": start, "title": f"From {start} s"} for start in range(0, int(duration) - 10, 180)]
    (CACHE_DIRECTORY / "chapters.json").write_text(json.dumps({"duration": duration, "chapters": chapters}))
    return str(CACHE_DIRECTORY / "chapters.json")
