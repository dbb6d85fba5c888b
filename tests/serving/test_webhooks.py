import threading

import pytest

from chaptering import storage
from chaptering.core.errors import TransientError, UsageError
from chaptering.serving import webhooks
from chaptering.serving.config import ServiceConfig
from chaptering.serving.store import JobStore
from tests.serving.harness import TRANSCRIPT, assert_error_response, serve_in_process, wait_until


@pytest.fixture(autouse=True)
def short_delays(monkeypatch):
    monkeypatch.setattr(webhooks, "RETRY_DELAYS_SECONDS", (0.01, 0.02, 0.04))
    monkeypatch.setattr(webhooks, "POLL_SECONDS", 0.02)


@pytest.fixture
def client(start_service, receiver):
    return start_service(allow_callbacks=(receiver.url + "/hooks",))


def test_each_run_sends_one_signed_event(client, receiver, llm, tmp_path):
    job_path = client.submit(callback_url=receiver.url + "/hooks/a?token=secret", metadata={"título": "é"})
    job = client.wait_for_success(job_path)
    [(_, event)] = receiver.wait_for_events(1)
    assert event == {"type": "job.done", "timestamp": job["finished"], "data": job}
    assert receiver.requests[0][0] == "/hooks/a?token=secret" and "secret" not in client.get(job_path).text

    with llm.block_requests():
        client.post(job_path + "/rerun").raise_for_status()
        client.post(job_path + "/cancel").raise_for_status()
    wait_until(lambda: client.get_metric("webhook_attempts_total") == 2)
    client.post(job_path + "/cancel").raise_for_status()
    assert not list(tmp_path.glob("store/webhooks/*"))
    events = dict(receiver.wait_for_events(2))
    assert [event["type"] for event in events.values()] == ["job.done", "job.cancelled"]


def test_failed_job_sends_its_error_code(client, receiver, llm, monkeypatch):
    monkeypatch.setattr(llm, "respond_to_prompt", lambda prompt: "")
    client.submit(callback_url=receiver.url + "/hooks")
    [(_, event)] = receiver.wait_for_events(1)
    assert (event["type"], event["data"]["code"]) == ("job.failed", "model_error")


@pytest.mark.parametrize(
    ("responses", "attempt_count"), [([500, "/hooks/moved", 404], 4), ([503] * 9, 4), ([410], 1)]
)
def test_event_is_retried_until_accepted_or_abandoned(client, receiver, tmp_path, responses, attempt_count):
    receiver.responses = list(responses)
    client.submit(callback_url=receiver.url + "/hooks")
    wait_until(lambda: receiver.requests and not list(tmp_path.glob("store/webhooks/*")))
    assert len({message_id for message_id, _ in receiver.wait_for_events(attempt_count)}) == 1
    assert [path for path, _, _ in receiver.requests] == ["/hooks"] * attempt_count


def test_unresponsive_receiver_times_out_and_is_retried(client, receiver, monkeypatch):
    monkeypatch.setattr(webhooks, "TIMEOUT_SECONDS", 0.5)
    receiver.responses = [release := threading.Event()]
    client.submit(callback_url=receiver.url + "/hooks")
    first, second = receiver.wait_for_events(2)[:2]
    release.set()
    assert first == second


def test_event_is_sent_after_restart_between_job_end_and_outbox(llm, receiver, bucket, monkeypatch):
    def fail(*_):
        raise TransientError("the service stopped")

    with (
        monkeypatch.context() as patch,
        serve_in_process(llm.settings, bucket, allow_callbacks=(receiver.url,)) as client,
    ):
        patch.setattr(JobStore, "finish_run", fail)
        job = client.wait_for_success(client.submit(callback_url=receiver.url))
    assert not receiver.requests
    with serve_in_process(llm.settings, bucket, allow_callbacks=(receiver.url,)):
        assert receiver.wait_for_events(1)[0][1]["data"] == job


def test_deleting_job_deletes_its_pending_event(client, receiver, tmp_path, monkeypatch):
    monkeypatch.setattr(webhooks, "RETRY_DELAYS_SECONDS", (3600,))
    receiver.responses = [500]
    job_path = client.submit(callback_url=receiver.url + "/hooks")
    wait_until(lambda: client.get_metric("webhook_attempts_total"))
    assert client.get_metric("webhooks_pending") == 1
    client.delete(job_path).raise_for_status()
    assert not list(storage.list_files(str(tmp_path / "store/webhooks")))


@pytest.mark.parametrize(
    "url",
    [
        "http://{host}/other",
        "http://{host}/hooks-private",
        "http://{host}/hooks/../other",
        "http://{host}/hooks/%2e%2e/other",
        "http://user@{host}/hooks",
        "https://{host}/hooks",
    ],
)
def test_callback_outside_allowed_prefixes_is_rejected(client, receiver, url):
    body = TRANSCRIPT | {"callback_url": url.format(host=receiver.url.removeprefix("http://"))}
    assert_error_response(client.post("/v1/jobs", json=body), 403, "callback_url: not under a prefix")


def test_callback_is_rejected_by_default_and_in_direct_request(client, start_service, receiver, tmp_path):
    body = TRANSCRIPT | {"callback_url": receiver.url + "/hooks"}
    assert_error_response(start_service(tmp_path / "other").post("/v1/jobs", json=body), 403, "callback_url")
    assert_error_response(client.post("/v1/chapters", json=body), 422, "needs a job")


@pytest.mark.parametrize("secret", ["", "a password", "whsec_c2hvcnQ="])
def test_serve_requires_valid_secret_for_callbacks(cli, monkeypatch, tmp_path, secret):
    monkeypatch.setenv("CHAPTERING_WEBHOOK_SECRET", secret)
    process = cli("serve", "--allow-callback", "http://127.0.0.1:1/hooks", "--store", tmp_path)
    assert (process.returncode, "set CHAPTERING_WEBHOOK_SECRET" in process.stderr) == (2, True)


@pytest.mark.parametrize("field_name", ["allow_callbacks", "allow_sources"])
@pytest.mark.parametrize(
    "prefix",
    ["https://", "hooks.example", "https://*.example", "https://a@b.example", "https://a.example/?b"],
)
def test_config_rejects_malformed_prefix(field_name, prefix):
    with pytest.raises(UsageError, match="each must be"):
        ServiceConfig.parse({field_name: [prefix]})
