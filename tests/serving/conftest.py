import secrets
import shutil
from contextlib import ExitStack, closing

import pytest

from chaptering.storage import s3
from tests.batch.services import start_seaweedfs
from tests.media import synthetic
from tests.serving.harness import BlockingChatServer, ServiceProcess, serve_in_process
from tests.serving.receiver import SECRET, Receiver


@pytest.fixture(scope="package")
def llm():
    with closing(BlockingChatServer()) as server:
        yield server


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture(scope="module")
def client(llm, store):
    """Yield a client of a service with default limits, shared by a module's tests."""
    with serve_in_process(llm.settings, store) as client:
        yield client


@pytest.fixture
def start_service(llm, tmp_path):
    """Yield a function that starts an in-process service for one test."""
    with ExitStack() as stack:
        yield lambda store=tmp_path / "store", **options: stack.enter_context(
            serve_in_process(llm.settings, store, **options)
        )


@pytest.fixture
def start_command(tmp_path):
    """Yield a function that starts `chaptering serve` as a subprocess."""
    with ExitStack() as stack:

        def start_process(*arguments, **environment):
            log_path = tmp_path / f"{len(list(tmp_path.glob('*.log')))}.log"
            return stack.enter_context(closing(ServiceProcess(log_path, *arguments, **environment)))

        yield start_process


@pytest.fixture(scope="module")
def seaweedfs_endpoint(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS's `weed` on the PATH")
    with start_seaweedfs(directory := tmp_path_factory.mktemp("s3")) as port:
        yield f"http://127.0.0.1:{port}"
    shutil.rmtree(directory)


@pytest.fixture
def seaweedfs_bucket(seaweedfs_endpoint, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", seaweedfs_endpoint)
    s3.get_client.cache_clear()
    s3.get_client().create_bucket(Bucket=(name := "bucket-" + secrets.token_hex(4)))
    yield f"s3://{name}"
    s3.get_client.cache_clear()


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setenv("CHAPTERING_WEBHOOK_SECRET", SECRET)
    with Receiver() as server:
        yield server


@pytest.fixture
def video_job_path(client):
    job_path = client.submit(synthetic.DEMO, synthetic.DEMO_TRANSCRIPT)
    client.wait_for_success(job_path)
    return job_path
