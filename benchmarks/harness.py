"""Times benchmark cases alternately, each in a new process of its own environment.

A case names a factory that loads its models and returns a function from inputs to outputs.
Loading and the warm-up call are not timed.
"""

import json
import os
import pkgutil
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from tempfile import NamedTemporaryFile


@dataclass
class BenchmarkCase:
    name: str
    function: str  # As `module:name`.
    python: str = sys.executable
    options: Callable[[], dict] = dict  # Called just before the case runs.
    measurements: list[dict] = field(default_factory=list)

    @property
    def output(self):
        return self.measurements[-1]["output"]

    def run(self, warmup_inputs: list, inputs: list) -> None:
        with NamedTemporaryFile("r") as output_file:
            request = json.dumps([self.function, self.options(), warmup_inputs, inputs, output_file.name])
            subprocess.run(
                [self.python, "-m", __name__], input=request, text=True, check=True, stdout=sys.stderr
            )
            self.measurements.append(json.load(output_file))


def compare_cases(cases: list[BenchmarkCase], warmup_inputs: list, inputs: list, round_count: int) -> None:
    """Print each case's time as a multiple of the first case's time in the same round."""
    for _ in range(round_count):
        for case in cases:
            case.run(warmup_inputs, inputs)
    print(f"{'':44} seconds   ratio  peak MB")
    for case in cases:
        seconds = [measurement["seconds"] for measurement in case.measurements]
        ratio = median(
            case_seconds / measurement["seconds"]
            for case_seconds, measurement in zip(seconds, cases[0].measurements, strict=True)
        )
        peak = max(measurement["megabytes"] for measurement in case.measurements)
        print(f"{case.name:44} {median(seconds):7.1f} {ratio:7.2f} {peak:8.0f}", flush=True)


def _measure_case() -> None:
    function, options, warmup_inputs, inputs, path = json.load(sys.stdin)
    os.environ.setdefault("PYANNOTE_METRICS_ENABLED", "0")
    run = pkgutil.resolve_name(function)(**options)
    run(warmup_inputs)
    start_time = time.perf_counter()
    output = run(inputs)
    seconds = time.perf_counter() - start_time
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    Path(path).write_text(json.dumps({"seconds": seconds, "megabytes": peak, "output": output}))


if __name__ == "__main__":
    _measure_case()
