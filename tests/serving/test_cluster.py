"""cluster/serve.yaml behind Ray Serve's proxy, with a SeaweedFS store and one simulated GPU."""

import socket
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest
import requests
import yaml

from chaptering import Pipeline, storage
from chaptering.core.errors import UsageError
from chaptering.storage import s3
from tests.media import synthetic
from tests.serving.harness import (
    Client,
    ServiceProcess,
    build_long_transcript,
    measure_added_memory,
    upload_silence,
    upload_silence_directly,
    wait_until,
)

CONFIG = Path(__file__).parents[2] / "cluster/serve.yaml"
KEY = "a key for tests"
SERVE_RUN = """
from chaptering.execution.ray_session import open_ray_session
with open_ray_session(num_cpus=0, num_gpus=1, object_store_memory=2**28):
    from ray.serve.scripts import run
    run()
"""


@pytest.fixture(scope="module")
def cluster(llm, seaweedfs_endpoint, tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    config = yaml.safe_load(CONFIG.read_text().replace("YOUR-BUCKET", "cluster"))
    config["http_options"] = {"host": "127.0.0.1", "port": port}
    [application] = config["applications"]
    application["args"] |= {"model": "light", "settings": llm.overrides}
    application["args"]["hardware"] |= {"cpus": 0, "idle_seconds": 1, "max_replicas": 2}
    application["deployments"][0]["num_replicas"] = 1
    directory = tmp_path_factory.mktemp("cluster")
    (directory / "serve.yaml").write_text(yaml.safe_dump(config))

    with pytest.MonkeyPatch.context() as patch, Client(f"http://127.0.0.1:{port}") as client:
        patch.setenv("AWS_ENDPOINT_URL", seaweedfs_endpoint)
        patch.setenv("CHAPTERING_API_KEY", KEY)
        s3.get_client.cache_clear()
        s3.get_client().create_bucket(Bucket="cluster")
        client.headers["Authorization"] = f"Bearer {KEY}"
        with closing(
            ServiceProcess(directory / "log", directory / "serve.yaml", program=("-c", SERVE_RUN))
        ) as service:
            wait_until(lambda: is_ready(client))
            yield service, client
    s3.get_client.cache_clear()


def is_ready(client):
    with suppress(requests.ConnectionError):
        return client.get("/readyz").ok


@pytest.mark.system
def test_shipped_config_shares_one_gpu_and_scales_to_zero():
    from ray.serve.schema import ServeDeploySchema

    from chaptering.presets import load_settings
    from chaptering.serving.app import Arguments, Ingress
    from chaptering.serving.app import build as build_application
    from chaptering.serving.deployments import build_deployments

    [application] = ServeDeploySchema.model_validate(yaml.safe_load(CONFIG.read_text())).applications
    arguments = Arguments.parse(application.args)
    pools = build_deployments(load_settings(arguments.model), arguments.hardware)
    gpu_fractions = {name: pool.ray_actor_options["num_gpus"] for name, pool in pools.items()}
    assert gpu_fractions == pytest.approx(
        {"media": 0, "speech": 8 / 44, "chaptering": 28 / 44, "captions": 8 / 44}, abs=1e-3
    )
    assert [pool._deployment_config.autoscaling_config.min_replicas for pool in pools.values()] == [
        1,
        0,
        0,
        0,
    ]
    with pytest.raises(UsageError, match="must be an s3:// prefix"):
        build_application(application.args | {"store": "store"})
    with pytest.MonkeyPatch.context() as patch, pytest.raises(UsageError, match="needs an API key"):
        patch.delenv("CHAPTERING_API_KEY", raising=False)
        Ingress(arguments, load_settings(), {})


@pytest.mark.system
def test_cluster_matches_pipeline_for_s3_source_and_upload(cluster, llm):
    _, client = cluster
    assert client.get("/v1/service", headers={"Authorization": None}).status_code == 401
    storage.write_bytes(source := "s3://cluster/videos/talk.json", synthetic.DEMO_TRANSCRIPT.read_bytes())
    expected = Pipeline(llm.settings).chapter(source).to_dict()
    assert client.post("/v1/chapters", json={"source": source}).json() == expected
    job_path = client.submit(synthetic.DEMO, synthetic.DEMO_TRANSCRIPT)
    assert client.chapters(job_path) == expected["chapters"]
    assert client.get(job_path + "/thumbnail?start=0&end=40").content[:2] == b"\xff\xd8"
    assert b"Part 1 of" in client.get(job_path + "/embedded").content
    assert client.get("/page/main.js").ok


@pytest.mark.acceptance
def test_cancel_stops_task_on_replica(cluster, llm):
    _, client = cluster
    with llm.block_requests():
        job_path = client.submit(**build_long_transcript(hours=3))
        wait_until(lambda: llm.blocked_count)
        client.post(job_path + "/cancel")
        time.sleep(2)
        request_count = len(llm.requests)
    client.wait_for_success(client.submit())
    assert len(llm.requests) == request_count + 1


@pytest.mark.acceptance
def test_job_finishes_after_ingress_is_killed(cluster, llm):
    service, client = cluster
    with llm.block_requests():
        job_path = client.submit()
        wait_until(lambda: llm.blocked_count)
        [ingress] = service.find_replicas("ingress")
        ingress.kill()
    wait_until(lambda: is_ready(client))
    assert len(client.chapters(job_path)) == 3
    assert client.get_metric("jobs_finished_total") == 1


@pytest.mark.acceptance
def test_proxy_accepts_500_mb_upload(cluster):
    service, client = cluster
    job_path, added_mb = upload_silence(client, service, megabytes=500)
    print(f"A 500 MB upload through Ray Serve's proxy to S3 added {added_mb:.0f} MB")
    assert client.wait_for_success(job_path)["duration"] == pytest.approx(500e6 / 192000, abs=0.1)


@pytest.mark.acceptance
def test_direct_upload_of_2_gb_adds_under_100_mb(cluster):
    service, client = cluster

    def upload_and_submit(megabytes):
        return client.submit(
            None, synthetic.DEMO_TRANSCRIPT, upload=upload_silence_directly(client, megabytes)
        )

    client.post(upload_and_submit(60) + "/cancel")  # The first request loads libraries.
    start_time = time.perf_counter()
    job_path, added_mb = measure_added_memory(service, lambda: upload_and_submit(2000))
    print(f"A 2 GB direct upload took {time.perf_counter() - start_time:.1f} s and added {added_mb:.0f} MB")
    assert added_mb < 100
    assert client.wait_for_success(job_path)["duration"] == pytest.approx(2e9 / 192000, abs=0.1)


@pytest.mark.acceptance
def test_deployment_adds_replica_under_load_and_removes_it(cluster, llm):
    service, client = cluster
    start_time = time.perf_counter()
    with llm.block_requests():
        job_paths = [client.submit() for _ in range(32)]
        wait_until(lambda: len(service.find_replicas("chaptering")) == 2)
        print(f"32 jobs brought a second replica after {time.perf_counter() - start_time:.0f} s")
    assert all(len(client.chapters(job_path)) == 3 for job_path in job_paths)
    start_time = time.perf_counter()
    wait_until(lambda: len(service.find_replicas("chaptering")) < 2)
    print(f"It stopped {time.perf_counter() - start_time:.0f} s after the last job")


@pytest.mark.acceptance
def test_deployment_scales_to_zero_when_idle(cluster):
    service, client = cluster
    client.wait_for_success(client.submit())
    assert service.find_replicas("chaptering")
    wait_until(lambda: not service.find_replicas("chaptering"))
    assert service.find_replicas("media")
