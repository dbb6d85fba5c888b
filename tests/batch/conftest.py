import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from chaptering.batch import driver
from chaptering.batch.watchdog import CrashCounter, Watchdog
from chaptering.batch.worker import Worker, WorkItem
from chaptering.storage import s3
from tests.batch import corpus, services
from tests.conftest import ROOT
from tests.media import synthetic


@pytest.fixture
def without_ray(monkeypatch):
    """The real workers, on threads of this process."""

    def on_threads(job, tasks, report):
        worker = Worker(job, job.stages, Watchdog(CrashCounter().add))
        with ThreadPoolExecutor(1) as threads:
            for task in tasks:
                yield threads.submit(worker, WorkItem.from_task(task, job.options)).result()

    monkeypatch.setattr(driver, "_run_on_ray", on_threads)


@pytest.fixture(scope="session")
def video(tmp_path_factory):
    """Two seconds of music and a gray image."""
    frames = [(0, synthetic.create_gray_image(40)), (1, synthetic.create_gray_image(200))]
    return synthetic.write_media(
        tmp_path_factory.mktemp("video") / "a.mp4", synthetic.generate_music(2), frames
    ).read_bytes()


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    with (
        services.start_seaweedfs(tmp_path_factory.mktemp("s3")) as port,
        pytest.MonkeyPatch.context() as patch,
    ):
        proxy = services.TcpProxy(port)
        patch.setenv("AWS_ENDPOINT_URL", proxy.url)
        s3.get_client.cache_clear()
        yield proxy
        proxy.shutdown()
    s3.get_client.cache_clear()


@pytest.fixture(scope="module")
def cluster(proxy):
    import ray

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT))
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        local_cluster = services.LocalRayCluster()
        patch.setenv("RAY_ADDRESS", local_cluster.cluster.address)
        try:
            ray.init(local_cluster.cluster.address)
            yield local_cluster
        finally:
            ray.shutdown()
            local_cluster.cluster.shutdown()


@pytest.fixture(scope="module")
def short_video(tmp_path_factory):
    directory = tmp_path_factory.mktemp("videos")

    def get_video(number):
        path = directory / f"{number}.mp4"
        return path.read_bytes() if path.exists() else corpus.short_video(path, number)

    return get_video
