"""A test client, and the service, either in process without Ray or as a subprocess."""

import json
import os
import re
import signal
import socket
import struct
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from itertools import repeat
from pathlib import Path

import psutil
import requests
import uvicorn

from chaptering.presets import load_settings
from chaptering.serving.api import create_app
from chaptering.serving.config import ServiceConfig
from chaptering.serving.service import Service
from chaptering.serving.workers import run_task
from tests.chat_server import ChatServer, respond_with_thirds
from tests.media import synthetic

TIMEOUT_SECONDS = 180  # Only a failing test waits this long.
FORM_HEADERS = {"Content-Type": "multipart/form-data; boundary=cut"}
TRANSCRIPT = json.loads(synthetic.DEMO_TRANSCRIPT.read_text())


def build_long_transcript(hours):
    repeat_count, period = round(hours * 3600 / TRANSCRIPT["duration"]), TRANSCRIPT["duration"]
    cues = [
        {
            "start": round(cue["start"] + repeat_index * period, 2),
            "end": None,
            "text": f"Round {repeat_index}: {cue['text']}",
        }
        for repeat_index in range(repeat_count)
        for cue in TRANSCRIPT["transcript"]
    ]
    return {"duration": round(repeat_count * period), "transcript": cues}


def wait_until(condition):
    deadline, delay_seconds = time.monotonic() + TIMEOUT_SECONDS, 0.005
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition was not met before the timeout"
        time.sleep(delay_seconds := min(2 * delay_seconds, 0.25))
    return value


def assert_error_response(response, status, cause):
    assert (response.status_code, cause in response.json()["detail"]) == (status, True), response.text


class BlockingChatServer(ChatServer):
    """A scripted LLM server whose responses can be blocked, to pause a running job."""

    def __init__(self):
        self._semaphore = None
        self.respond_to_prompt = respond_with_thirds
        super().__init__(self._respond_when_released)

    def _respond_when_released(self, prompt):
        if semaphore := self._semaphore:
            self.blocked_count += 1
            semaphore.acquire()
        return self.respond_to_prompt(prompt)

    @contextmanager
    def block_requests(self):
        """Block all requests, and yield a semaphore whose `release` unblocks one."""
        self.blocked_count, self._semaphore = 0, threading.Semaphore(0)
        try:
            yield self._semaphore
        finally:
            semaphore, self._semaphore = self._semaphore, None
            semaphore.release(1000)

    @property
    def overrides(self):
        return {"writer": self.writer(prompt={"inputs": "speech"}, template="paper")}  # Sequential windows.

    @property
    def settings(self):
        return load_settings().with_overrides(**self.overrides)


class Client(requests.Session):
    def __init__(self, url):
        super().__init__()
        self.url, self.trust_env = url, False

    def request(self, method, path, **options):
        return super().request(method, self.url + path, **{"timeout": TIMEOUT_SECONDS} | options)

    def upload(self, route, file, transcript=None, **fields):
        with ExitStack() as stack:
            paths_by_part = {"file": file, "transcript": transcript}
            files = {
                part: stack.enter_context(Path(path).open("rb"))
                for part, path in paths_by_part.items()
                if path
            }
            return self.post(route, files=files, data=fields)

    def submit(self, *files, **fields):
        """Submit a job and return its path. Without `files`, `fields` extend the demo's JSON body."""
        if files:
            response = self.upload("/v1/jobs", *files, **fields)
        else:
            response = self.post(
                "/v1/jobs", json=fields if fields.keys() & {"source", "upload"} else TRANSCRIPT | fields
            )
        assert response.status_code == 202, response.text
        return response.headers["Location"]

    def upload_directly(self, name, content):
        """Send `content` to the S3 store, and return the upload's ID."""
        upload = self.post("/v1/uploads", json={"name": name, "size": len(content)}).json()
        for index, url in enumerate(upload["part_urls"]):
            part = content[index * upload["part_size"] : (index + 1) * upload["part_size"]]
            requests.put(url, data=part, timeout=TIMEOUT_SECONDS).raise_for_status()
        return upload["id"]

    def events(self, job_path):
        with self.get(job_path + "/events", stream=True) as response:
            assert response.headers["Content-Type"].startswith("text/event-stream"), response.text
            for line in response.iter_lines(chunk_size=None):
                field, _, value = line.decode().partition(": ")
                if field == "event":
                    name = value
                elif field == "data":
                    yield name, json.loads(value)

    def wait_for_end(self, job_path):
        return list(self.events(job_path))[-1][1]

    def wait_for_success(self, job_path):
        ended_job = self.wait_for_end(job_path)
        assert ended_job["status"] == "done", ended_job
        return ended_job

    def chapters(self, job_path):
        return self.wait_for_success(job_path)["result"]["chapters"]

    def get_metric(self, name):
        values = re.findall(rf"^chaptering_{name}\S* (\S+)$", self.get("/metrics").text, re.MULTILINE)
        return sum(map(float, values))


def run_on_threads(pool, task):
    return run_task(task)


@contextmanager
def serve_in_process(settings, store, api_key=None, workers=run_on_threads, **limits):
    service = Service(ServiceConfig(store=str(store), **limits), settings, workers, api_key)
    server = uvicorn.Server(uvicorn.Config(create_app(service), log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with Client(url) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


class ServiceProcess:
    """Runs `chaptering serve`, or `program`. `close` kills it and its descendants."""

    def __init__(
        self, log_path, *arguments, program=("-m", "chaptering", "serve", "--port", "0"), **environment
    ):
        self._log_path, self._descendants = Path(log_path), set()
        with self._log_path.open("w") as output:
            self.process = psutil.Popen(
                [sys.executable, *program, *map(str, arguments)],
                stdout=output,
                stderr=output,
                env=os.environ | environment,
            )

    @property
    def output(self):
        return self._log_path.read_text()

    def create_client(self):
        def find_url():
            assert self.process.poll() is None, self.output
            return re.search(r"Serving on (\S+)", self.output)

        return Client(wait_until(find_url)[1])

    def list_descendants(self):
        """Return the running descendant processes, including orphans."""
        with suppress(psutil.NoSuchProcess):
            self._descendants.update(self.process.children(recursive=True))
        return [process for process in self._descendants if _get_command_line(process)]

    def find_replicas(self, pool):
        return [
            process
            for process in self.list_descendants()
            if re.match(rf"ray::ServeReplica:\w+:{pool}\b", _get_command_line(process))
        ]

    def get_memory_mb(self):
        """Return the total resident memory of the process and its descendants."""
        total = 0
        for process in [*self._descendants, self.process]:
            with suppress(psutil.Error):
                total += process.memory_info().rss
        return total / 1e6

    def interrupt(self):
        """Send SIGINT, and return the exit status after all descendants have exited."""
        self.list_descendants()
        self.process.send_signal(signal.SIGINT)
        status = self.process.wait(TIMEOUT_SECONDS)
        wait_until(lambda: not self.list_descendants())
        return status

    def kill(self):
        """Kill every process without cleanup, as in a power failure."""
        for process in [self.process, *self.list_descendants()]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()

    def close(self):
        self.kill()
        print(self.output)


def build_file_part(name, filename):
    return f'--cut\r\nContent-Disposition: form-data; name="{name}"; filename="{filename}"\r\n\r\n'.encode()


def build_wav_header(size):
    """Return the 44-byte header of a WAV with `size` bytes of samples, at 192,000 bytes per second."""
    fields = (b"RIFF", size + 36, b"WAVEfmt ", 16, 1, 2, 48000, 192000, 4, 16, b"data", size)
    return struct.pack("<4sI8sIHHIIHH4sI", *fields)


def measure_added_memory(service, operation):
    """Return the value of `operation`, and the peak memory in MB that it added to `service`."""
    service.list_descendants()
    peak_mb = baseline_mb = service.get_memory_mb()
    with ThreadPoolExecutor() as pool:
        future = pool.submit(operation)
        while wait([future], 0.05).not_done:
            peak_mb = max(peak_mb, service.get_memory_mb())
    return future.result(), peak_mb - baseline_mb


def upload_silence(client, service, megabytes):
    """Upload a WAV of `megabytes`, and return its job path and the peak added memory in MB."""

    def iter_body():
        yield build_file_part("transcript", "talk.json") + synthetic.DEMO_TRANSCRIPT.read_bytes() + b"\r\n"
        yield build_file_part("file", "talk.wav") + build_wav_header(megabytes * 10**6)
        yield from repeat(bytes(10**6), megabytes)
        yield b"\r\n--cut--\r\n"

    response, added_mb = measure_added_memory(
        service, lambda: client.post("/v1/jobs", data=iter_body(), headers=FORM_HEADERS)
    )
    assert response.status_code == 202, response.text
    return response.headers["Location"], added_mb


def upload_silence_directly(client, megabytes):
    """Send a WAV of `megabytes` to the S3 store, and return the upload's ID."""
    size = megabytes * 10**6
    upload = client.post("/v1/uploads", json={"name": "talk.wav", "size": size}).json()
    for index, url in enumerate(upload["part_urls"]):
        part_size = min(upload["part_size"], size - index * upload["part_size"])
        part = (b"" if index else build_wav_header(size - 44)).ljust(part_size, b"\0")
        requests.put(url, data=part, timeout=TIMEOUT_SECONDS).raise_for_status()
    return upload["id"]


def _get_command_line(process):
    with suppress(psutil.Error):
        return " ".join(process.cmdline()) if process.is_running() else ""
