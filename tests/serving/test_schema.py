"""Schemathesis, over every route and on a real job."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.system


@pytest.mark.usefixtures("allow_fallbacks")
def test_api_returns_no_server_error_for_generated_requests(client, video_job_path, tmp_path):
    client.put(video_job_path + "/chapters", json={"chapters": [{"start": 0, "title": "All"}]})
    (tmp_path / "schemathesis.toml").write_text(
        f"""
        [parameters]
        id = "{video_job_path[-40:]}"

        # The job must outlast the run, and choosing highlights takes a model.
        [[operations]]
        include-operation-id-regex = "delete_job|find_highlights"
        parameters = {{ id = "{"0" * 40}" }}
        """
    )
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    completed_process = subprocess.run(
        [
            *(Path(sys.executable).with_name("schemathesis"), "run", client.url + "/openapi.json"),
            *("--checks", checks, "--phases", "examples,coverage,fuzzing"),
            *("--max-examples", "15", "--seed", "7", "--suppress-health-check", "all"),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    print(completed_process.stdout, completed_process.stderr)
    assert completed_process.returncode == 0
    assert client.get(video_job_path).ok
    assert 'status="200"' in client.get("/metrics").text and 'status="5' not in client.get("/metrics").text
