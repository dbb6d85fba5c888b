"""Ray's real autoscaler on this machine: workers go from none to two under a batch, and back.

    python cluster/autoscale_locally.py [SOURCE DEST [BATCH OPTIONS]]

Each worker is a Ray node with a simulated GPU. The models are the small preset's, and run on the CPU.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import PIPE, STDOUT
from typing import Any

from chaptering.execution.ray_session import LOCAL_CLUSTER_ENVIRONMENT

ROOT = Path(__file__).resolve().parents[1]
HEAD_ID = "f" * 51 + "00000"  # The provider's fixed id for the head.
SCALE_DOWN_SECONDS = 300


def build_cluster_config(address: str, max_workers: int) -> dict[str, Any]:
    # As an external provider it needs no defaults file, which Ray's wheel leaves out.
    provider = {
        "type": "external",
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
        "gcs_address": address,
        "head_node_id": HEAD_ID,
        "launch_multiple": True,
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
    }
    worker = {"CPU": 4, "GPU": 1, "object_store_memory": 200_000_000}
    commands = ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray")
    return {f"{name}_commands": [] for name in commands} | {
        "cluster_name": "local",
        "provider": provider,
        "max_workers": max_workers,
        "idle_timeout_minutes": 0.15,
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "gpu": {"resources": worker, "node_config": {}, "min_workers": 0, "max_workers": max_workers},
        },
        "file_mounts": {},
        "cluster_synced_files": [],
    }


@contextmanager
def start_autoscaling_cluster(directory: Path, max_workers: int = 2) -> Iterator[str]:
    """Yield the cluster's address. Exit kills only its processes, unlike `ray stop`."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    address, config = f"127.0.0.1:{port}", directory / "ray_bootstrap_config.yaml"
    config.write_text(json.dumps(build_cluster_config(address, max_workers)))
    os.environ.update(LOCAL_CLUSTER_ENVIRONMENT, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    environment = os.environ | {
        "HOME": str(directory),  # With the config in its home, Ray queries no cloud metadata service.
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": "1",
        "RAY_CLOUD_INSTANCE_ID": HEAD_ID,
        "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD_ID,
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
    }
    command = [sys.executable, "-um", "ray.scripts.scripts", "start", "--head", "--block", "--num-cpus=0"]
    command += [f"--port={port}", "--node-ip-address=127.0.0.1", "--include-dashboard=false"]
    command += [f"--autoscaling-config={config}", "--object-store-memory=200000000"]
    import ray  # noqa: I001 (Ray brings psutil)
    import psutil

    head = psutil.Popen(
        command, env=environment, stdout=PIPE, stderr=STDOUT, text=True, start_new_session=True
    )
    try:
        output = ""
        while "Ray runtime started" not in output:
            output += head.stdout.readline() or sys.exit(f"Ray did not start:\n{output}")
        ray.init(address, logging_level="ERROR", log_to_driver=False)
        yield address
    finally:
        ray.shutdown()
        with suppress(psutil.Error):
            for process in [head, *head.children(recursive=True)]:
                with suppress(psutil.Error):
                    process.kill()


def monitor_worker_count(job: subprocess.Popen[bytes]) -> list[int]:
    """Return the worker count after each change, until `job` has ended and the cluster has scaled down."""
    import ray

    worker_counts: list[int] = []
    start_time = last_busy_time = time.monotonic()
    while (
        not worker_counts
        or job.poll() is None
        or (worker_counts[-1] and time.monotonic() < last_busy_time + SCALE_DOWN_SECONDS)
    ):
        worker_count = sum(node["Alive"] for node in ray.nodes()) - 1
        if worker_counts[-1:] != [worker_count]:
            worker_counts.append(worker_count)
            print(f"{time.monotonic() - start_time:5.0f} s  workers: {worker_count}", flush=True)
        last_busy_time = time.monotonic() if job.poll() is None else last_busy_time
        time.sleep(0.5)
    return worker_counts


def main(arguments: list[str]) -> int:
    with tempfile.TemporaryDirectory() as directory, start_autoscaling_cluster(Path(directory)) as address:
        if not arguments:
            config = f"{directory}/settings.yaml"
            Path(config).write_text("repair: false")  # The untuned LLM's response may be mostly fallback.
            arguments = [
                str(ROOT / "examples"),
                f"{directory}/results",
                "--include=demo.mp4",
                "--config",
                config,
            ]
        command = [sys.executable, str(ROOT / "jobs/chapter_corpus.py"), "--model=small", "--pools=separate"]
        arguments = ["--cpus=8", "--gpus=2", *arguments]
        with subprocess.Popen(command + arguments, env=os.environ | {"RAY_ADDRESS": address}) as job:
            worker_counts = monitor_worker_count(job)
    return job.returncode or int(max(worker_counts) < 2 or worker_counts[-1] > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
