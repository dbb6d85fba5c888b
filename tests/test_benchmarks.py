import subprocess
import sys

from tests.conftest import ROOT

BLOCKED_IMPORTS_SCRIPT = """
import runpy, sys
sys.modules.update(dict.fromkeys(["av", "pydantic", "ray"]))
runpy.run_module("benchmarks.gpu", run_name="__main__")
"""


def test_gpu_benchmark_runs_with_only_model_libraries():
    command = [sys.executable, "-c", BLOCKED_IMPORTS_SCRIPT, "--tiny"]
    process = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert process.returncode == 0, process.stderr
    assert "over 100 videos" in process.stdout
