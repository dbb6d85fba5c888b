"""A resume is planned from listings alone. They are generated, as so many uploads would take hours."""

import json
import resource
import subprocess
import sys
import time
from collections import Counter
from types import SimpleNamespace

import pytest

from chaptering.batch.plan import build_plan
from chaptering.storage import s3
from tests.batch.fake_stages import build_fake_job


def measure(count):
    """Plan `count` videos, a third with a transcript, of which nine in ten are done."""
    done, requests = [], Counter()

    def keys(prefix):
        if prefix == "in/":
            names = (f"show-{number // 500}/episode-{number}" for number in range(count))
            return (
                name + suffix
                for n, name in enumerate(names)
                for suffix in [".mp4", ".srt"][: 1 + (n % 3 == 0)]
            )
        if prefix == "out/chapters/":
            return (id + ".json" for id, _ in done)
        return (marker for _, marker in done if prefix == "out/stages/settled/")

    def paginate(Bucket, Prefix):
        for number, key in enumerate(keys(Prefix)):
            requests[Prefix] += number % 1000 == 0
            yield {"Contents": [{"Key": Prefix + key, "Size": 10**8, "ETag": f'"{number:032}"'}]}

    # It can only list, so any request for one object fails.
    s3.get_client = lambda: SimpleNamespace(get_paginator=lambda _: SimpleNamespace(paginate=paginate))
    job = build_fake_job("s3://bucket/in", "s3://bucket/out")
    done += [(task.input.id, task.marker) for task in build_plan(job).tasks[: count * 9 // 10]]
    requests.clear()
    began = time.process_time()
    plan = build_plan(job)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    counts = {"done": plan.done, "left": len(plan.tasks), "requests": requests.total()}
    return counts | {"seconds": time.process_time() - began, "gigabytes": peak / 1e9}


def measured(count):
    return json.loads(
        subprocess.check_output([sys.executable, "-m", "tests.batch.test_planning_at_scale", str(count)])
    )


def test_build_plan_makes_one_request_per_thousand_objects():
    assert measured(3000).items() >= {"done": 2700, "left": 300, "requests": 4 + 3 + 3}.items()


@pytest.mark.acceptance
def test_build_plan_scales_to_500k_inputs():
    small, large = measured(50_000), measured(500_000)
    print(f"\n50,000: {small}\n500,000: {large}")
    assert (large["done"], large["left"]) == (450_000, 50_000)
    assert large["gigabytes"] < 2
    assert large["seconds"] <= 12 * small["seconds"]


if __name__ == "__main__":
    print(json.dumps(measure(int(sys.argv[1]))))
