"""An S3 server for the builders. On S3, fingerprints and stored files hold no local path or mtime."""

import os
from concurrent.futures import ThreadPoolExecutor

from chaptering.batch.guard import Guard, Ledger
from moto.server import ThreadedMotoServer

import tests.conftest  # noqa: F401  Sets the test credentials.
from chaptering import s3, storage
from chaptering.batch import runner
from chaptering.batch.worker import Work, Worker
from chaptering.cli import main

BUCKET = "s3://release-0-1-0"


def start_s3_server():
    """Starts a server with an empty `BUCKET`, on a daemon thread."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    os.environ["AWS_ENDPOINT_URL"] = "http://{}:{}".format(*server.get_host_and_port())
    s3.client().create_bucket(Bucket=BUCKET.removeprefix("s3://"))


def copy_files(source, destination):
    for entry in storage.list_files(str(source)):
        storage.write_bytes(f"{destination}/{entry.name}", storage.read_bytes(entry.location))


def run_batch_command(directory, *flags):
    """Runs `batch` from `directory`/source to `directory`/destination through S3. Returns its exit status."""
    start_s3_server()
    copy_files(directory / "source", f"{BUCKET}/source")
    runner._on_ray = _run_without_ray
    try:
        main(["batch", f"{BUCKET}/source", f"{BUCKET}/destination", *flags])
    except SystemExit as system_exit:
        copy_files(f"{BUCKET}/destination", directory / "destination")
        return system_exit.code


def _run_without_ray(job, tasks, report):
    worker = Worker(job, job.stages, Guard(Ledger().add))
    with ThreadPoolExecutor(1) as executor:
        yield from executor.map(worker, [Work.on(task, job.options) for task in tasks])
