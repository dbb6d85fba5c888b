"""Measures the latency of each user interface, and the peak memory summed over its processes."""

import json
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
import psutil

CHAPTERING_COMMAND = [sys.executable, "-m", "chaptering"]
Measurement = tuple[float, float]  # Seconds, and peak megabytes.


def measure_command(*arguments: str) -> Measurement:
    """Measure a cold start of the command. `{out}` in `arguments` stands for an empty directory."""
    with TemporaryDirectory() as output_directory:
        command_line = [
            *CHAPTERING_COMMAND,
            *(argument.replace("{out}", output_directory) for argument in arguments),
        ]
        return _measure(lambda: subprocess.run(command_line, check=True, stdout=subprocess.DEVNULL))


def measure_batch(path: str, *options: str) -> Measurement:
    """Measure a batch of the one file at `path`, including Ray's start-up."""
    with TemporaryDirectory() as source:
        Path(source, Path(path).name).write_bytes(Path(path).read_bytes())
        return measure_command("batch", source, "{out}", *options)


@contextmanager
def start_service() -> Iterator[Callable[..., Measurement]]:
    """Yield a function that measures uploading a file as a job and fetching its named resources."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    client = httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=None, trust_env=False)

    def run_job(path: str, resources: tuple[str, ...], options: dict[str, str]) -> None:
        with Path(path).open("rb") as file:
            response = client.post("/v1/jobs", data=options, files={"file": file}).raise_for_status()
        job_url = f"/v1/jobs/{response.json()['id']}"
        while (job_state := client.get(job_url).json())["status"] in ("queued", "running"):
            time.sleep(0.2)
        assert job_state["status"] == "done", json.dumps(job_state)
        for resource in resources:
            client.get(f"{job_url}/{resource}").raise_for_status()

    with TemporaryDirectory() as store:
        server = subprocess.Popen([*CHAPTERING_COMMAND, "serve", "--port", str(port), "--store", store])
        try:
            while not _is_ready(client):
                assert server.poll() is None, "the service did not start"
                time.sleep(0.5)
            yield lambda path, *resources, **options: _measure(lambda: run_job(path, resources, options))
        finally:
            server.terminate()
            server.wait()


def _is_ready(client: httpx2.Client) -> bool:
    with suppress(httpx2.TransportError):
        return client.get("/readyz").is_success
    return False


def _measure(operation: Callable[[], object]) -> Measurement:
    rss_samples, is_finished = [0], threading.Event()

    def sample_memory() -> None:
        while not is_finished.wait(0.1):
            with suppress(psutil.Error):
                rss_samples.append(
                    sum(child.memory_info().rss for child in psutil.Process().children(recursive=True))
                )

    threading.Thread(target=sample_memory, daemon=True).start()
    start_time = time.perf_counter()
    try:
        operation()
    finally:
        is_finished.set()
    return time.perf_counter() - start_time, max(rss_samples) / 1e6
