"""`chaptering serve` on real Ray, with real speech recognition and a blockable LLM server."""

import psutil
import pytest
import yaml

from chaptering import Pipeline
from chaptering.presets import load_settings
from chaptering.serving.config import is_loopback
from tests.media import synthetic
from tests.serving.harness import wait_until

pytestmark = pytest.mark.system


def test_jobs_finish_after_replica_or_service_is_killed(start_command, llm, tmp_path):
    config, clip = (
        tmp_path / "settings.yaml",
        synthetic.write_media(tmp_path / "clip.mp3", synthetic.read_demo_speech(0, 32)),
    )
    config.write_text(yaml.safe_dump(llm.overrides | {"runtime": {"precision": "fp32"}}))
    arguments = ("--config", config, "--store", tmp_path / "store")
    service = start_command(*arguments)
    expected = Pipeline(load_settings(config=str(config))).chapter(clip).to_dict() | {"source": "clip.mp3"}

    client = service.create_client()
    assert client.url.startswith("http://127.0.0.1:") and client.get("/readyz").ok
    assert not service.find_replicas("speech")

    with llm.block_requests():
        first_job = client.submit(clip)
        wait_until(lambda: llm.blocked_count == 1)
        listening_addresses = [
            (process.name(), connection.laddr.ip)
            for process in (service.process, *service.list_descendants())
            for connection in process.net_connections()
            if connection.status == psutil.CONN_LISTEN
        ]
        [replica] = service.find_replicas("chaptering")
        replica.kill()
        wait_until(lambda: llm.blocked_count == 2)
    assert client.wait_for_success(first_job)["result"] == expected
    assert (client.get_metric("retries_total"), client.get_metric("jobs_finished_total")) == (1, 1)

    with llm.block_requests():
        second_job = client.submit(clip)
        wait_until(lambda: llm.blocked_count == 1)
        service.list_descendants()
        service.process.kill()
        psutil.wait_procs(service.list_descendants(), timeout=20)  # Ray's agents alone take over a minute.
        assert not service.list_descendants()

    service = start_command(*arguments)
    client = service.create_client()
    assert client.wait_for_success(second_job)["result"] == client.get(first_job).json()["result"] == expected
    assert client.get_metric("jobs_finished_total") == 1
    assert not service.find_replicas("speech")  # The transcript was kept.
    assert service.interrupt() == 0
    assert [(name, address) for name, address in listening_addresses if not is_loopback(address)] == []
