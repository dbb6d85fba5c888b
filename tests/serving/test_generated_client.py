"""A client that openapi-python-client generates from the OpenAPI document.

The generator needs another release of Typer, so install it on its own: `pipx install openapi-python-client`.
"""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.media import synthetic

KEY = "a key for tests"
PROGRAM = """
import json, sys, time
from generated import AuthenticatedClient
from generated.api.jobs import get_job, list_jobs, submit_job
from generated.models import SubmitJobFilesBody, SubmitJobJsonBody
from generated.types import File

url, key, path = sys.argv[1:]
client = AuthenticatedClient(url, key)
bodies = [
    SubmitJobJsonBody.from_dict(json.load(open(path)) | {"metadata": {"episode": 12}}),
    SubmitJobFilesBody(file=File(open(path, "rb"), "talk.json"), chapters=3),
]
for index, body in enumerate(bodies):
    job = submit_job.sync(client=client, body=body, idempotency_key=str(index))
    while job.status in ("queued", "running"):
        time.sleep(0.05)
        job = get_job.sync(job.id, client=client)
    assert job.status == "done" and len(job.result.chapters) == 3, job
page = list_jobs.sync(client=client, metadata=["episode:12"])
print(json.dumps([job.metadata.to_dict() for job in page.jobs]))
"""


def test_operations_have_plain_unique_ids_and_security_scheme(client):
    document = client.get("/openapi.json").json()
    operations = [
        (path, operation) for path, methods in document["paths"].items() for operation in methods.values()
    ]
    operation_ids = [operation["operationId"] for _, operation in operations]
    assert all(re.fullmatch(r"[a-z]+(_[a-z]+){1,3}", operation_id) for operation_id in operation_ids)
    assert len(set(operation_ids)) == len(operation_ids)
    assert document["components"]["securitySchemes"]["HTTPBearer"]["scheme"] == "bearer"
    assert [path for path, operation in operations if "security" not in operation] == ["/healthz", "/readyz"]


@pytest.mark.system
def test_generated_client_runs_job(start_service, tmp_path):
    if not (generator := shutil.which("openapi-python-client")):
        pytest.skip("needs `openapi-python-client` on the PATH")
    client = start_service(api_key=KEY)
    (tmp_path / "openapi.json").write_bytes(client.get("/openapi.json").content)
    (tmp_path / "config.json").write_text('{"post_hooks": []}')
    options = ("--path=openapi.json", "--config=config.json", "--meta=none", "--output-path=generated")
    subprocess.run([generator, "generate", *options], cwd=tmp_path, check=True)
    python = Path(generator).resolve().with_name("python")  # Its environment has the client's dependencies.
    output = subprocess.check_output(
        [python, "-c", PROGRAM, client.url, KEY, synthetic.DEMO_TRANSCRIPT], cwd=tmp_path
    )
    assert json.loads(output) == [{"episode": 12}]
