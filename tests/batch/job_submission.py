"""The job as users start it, and `run` to compare it with."""

import json
import os
import subprocess
import sys
import time

from tests.batch.fake_stages import read_records
from tests.conftest import ROOT


def submit(cluster, *arguments):
    command = [
        "ray",
        "job",
        "submit",
        f"--address={cluster.url}",
        "--",
        "python",
        f"{ROOT}/jobs/chapter_corpus.py",
    ]
    environment = os.environ | {"RAY_ADDRESS": cluster.url}
    return subprocess.run([*command, *arguments], env=environment, capture_output=True, text=True)


def run_timed(source, ids, *arguments):
    """What `run` gives for each id, and when each came."""
    command = [sys.executable, "-m", "chaptering", "run", "--format", "json", *arguments]
    with subprocess.Popen(command + [f"{source}/{id}" for id in ids], stdout=subprocess.PIPE) as run:
        lines = [(json.loads(line), time.time()) for line in run.stdout]
    assert run.returncode == 0
    results, times = zip(*lines, strict=True)
    return dict(zip(ids, results, strict=True)), times


def assert_same_as_run(source, dest, *arguments):
    results = read_records(dest, "chapters")
    assert results
    assert run_timed(source, list(results), *arguments)[0] == results
