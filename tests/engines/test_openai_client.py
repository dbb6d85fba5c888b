"""Which credentials each server receives. A mock transport handles every request, so none is sent."""

import base64

import httpx2
import pytest

from chaptering.core.errors import ModelError, SetupError
from chaptering.engines.llm.base import GenerationRequest
from chaptering.engines.llm.openai_llm import ServerModel

OPENAI_URL = "https://api.openai.com/v1"
GATEWAY_URL = "http://gateway.test:8080/v1"
SERVER_URL = "https://llm.test/v1"
COMPLETION = {"choices": [{"message": {"content": "0:00 - Bread"}, "finish_reason": "stop"}]}


@pytest.fixture
def send_request(monkeypatch):
    """Requests a completion from `url`, which returns `responses` first. Returns the HTTP requests."""
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", f"openai-secret-{name}")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: openai-secret-header")
    monkeypatch.setenv("OPENAI_BASE_URL", GATEWAY_URL)
    monkeypatch.setenv("CHAPTERING_LLM_API_KEY", "server-secret\n")

    def send(url, *responses):
        requests, pending_responses = [], list(responses)

        def handle_request(request):
            requests.append(request)
            return pending_responses.pop(0) if pending_responses else httpx2.Response(200, json=COMPLETION)

        monkeypatch.setattr(
            httpx2.Client, "_transport_for_url", lambda *_: httpx2.MockTransport(handle_request)
        )
        ServerModel("model", url, 1, 5).generate(GenerationRequest("prompt", 10))
        return requests

    return send


def get_secret_headers(request):
    return {name: value for name, value in request.headers.items() if "secret" in value}


@pytest.mark.parametrize(
    "url", [OPENAI_URL, "https://EU.api.openai.com:443/v1", GATEWAY_URL, "http://gateway.test:8080/other"]
)
def test_openai_credentials_are_sent_to_openai_and_to_the_base_url_origin(send_request, url):
    [request] = send_request(url)
    assert get_secret_headers(request) == {
        "authorization": "Bearer openai-secret-API_KEY",
        "openai-organization": "openai-secret-ORG_ID",
        "openai-project": "openai-secret-PROJECT_ID",
        "x-gateway": "openai-secret-header",
    }


@pytest.mark.parametrize(
    "url",
    [
        SERVER_URL,
        "http://api.openai.com/v1",
        "https://api.openai.com:8443/v1",
        "https://api.openai.com.llm.test/v1",
        "https://notapi.openai.com/v1",
        "https://llm.test/api.openai.com",
        "http://gateway.test:8081/v1",
        "https://gateway.test:8080/v1",
    ],
)
def test_other_servers_receive_only_their_own_key(send_request, monkeypatch, url):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: openai-secret\nauthorization: openai-secret")
    [request] = send_request(url)
    assert get_secret_headers(request) == {"authorization": "Bearer server-secret"}


def test_user_information_is_basic_authentication_and_not_the_host(send_request):
    [request] = send_request("https://api.openai.com:password@llm.test/v1?api-version=1")
    assert get_secret_headers(request) == {}
    assert (
        request.headers["authorization"] == "Basic " + base64.b64encode(b"api.openai.com:password").decode()
    )
    assert request.url.raw_path == b"/v1/chat/completions?api-version=1"


@pytest.mark.parametrize("url", [OPENAI_URL, GATEWAY_URL, SERVER_URL])
@pytest.mark.parametrize("location", ["https://other.test/v1", "http://api.openai.com/v1"])
def test_redirect_to_another_origin_carries_no_credentials(send_request, url, location):
    _, redirected_request = send_request(url, httpx2.Response(307, headers={"Location": location}))
    assert get_secret_headers(redirected_request) == {}


def test_unauthorized_error_gives_the_upgrade_step(send_request, monkeypatch):
    monkeypatch.delenv("CHAPTERING_LLM_API_KEY")
    with pytest.raises(SetupError, match=r"is not set\. Set CHAPTERING_LLM_API_KEY .* OPENAI_BASE_URL"):
        send_request(SERVER_URL, httpx2.Response(401))


def test_key_in_a_response_body_is_redacted(send_request):
    with pytest.raises(ModelError, match=r"no credit for \*\*\*"):
        send_request(
            SERVER_URL, httpx2.Response(402, json={"error": {"message": "no credit for server-secret"}})
        )


@pytest.mark.parametrize("url", ["user:secret@llm.test/v1", "https://user:secret/x@llm.test", "ftp://secret"])
def test_malformed_url_is_rejected_without_being_printed(send_request, url):
    with pytest.raises(SetupError, match="not a valid URL") as raised:
        send_request(url)
    assert "secret" not in str(raised.value)
