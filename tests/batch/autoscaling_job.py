"""A job with no end in sight, under the real autoscaler. It succeeds if the cluster grows to its size."""

import os
import sys
import time
from multiprocessing import get_context
from pathlib import Path

from chaptering.batch.driver import run_batch
from cluster.autoscale_locally import start_autoscaling_cluster
from tests.batch import fake_stages
from tests.batch.services import wait_until

GPUS, SPARE = 5, 1


class SlowWrite(fake_stages.FakeWriteStage):
    def process(self, recording, on_progress):
        time.sleep(8)
        super().process(recording, on_progress)


def main(directory):
    (source := directory / "in").mkdir()
    for number in range(3000):
        (source / f"{number}.srt").write_text("1\n00:00:00,000 --> 00:01:00,000\nHello.\n")
    job = fake_stages.build_fake_job(source, directory / "out", cpus=4 * GPUS, gpus=GPUS)
    job.stages[-1] = SlowWrite(job.settings)
    with start_autoscaling_cluster(directory, GPUS + SPARE) as address:
        import ray

        os.environ["RAY_ADDRESS"] = address
        driver = get_context("spawn").Process(target=run_batch, args=[job])
        driver.start()
        began = time.monotonic()
        try:
            wait_until(lambda: ray.cluster_resources().get("GPU", 0) >= GPUS, 120)
        finally:
            driver.kill()
            print(f"{ray.cluster_resources().get('GPU', 0):.0f} GPUs after {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    from tests.batch import autoscaling_job  # Workers must find the stage by this name.

    autoscaling_job.main(Path(sys.argv[1]))
