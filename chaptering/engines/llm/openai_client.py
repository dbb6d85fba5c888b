"""Creates the OpenAI client, and decides which credentials each server receives."""

import os
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import openai

from chaptering.core.errors import SetupError
from chaptering.core.redaction import REDACTED

OPENAI_KEY_VARIABLE = "OPENAI_API_KEY"
SERVER_KEY_VARIABLE = "CHAPTERING_LLM_API_KEY"

_DEFAULT_PORTS = {"http": 80, "https": 443}
# The client adds headers from OPENAI_ORG_ID, OPENAI_PROJECT_ID and OPENAI_CUSTOM_HEADERS.
# An allowlist also covers the variables that its later releases may read.
_STANDARD_HEADERS = {
    *("accept", "accept-encoding", "authorization", "connection"),
    *("content-length", "content-type", "host", "user-agent"),
}


def create_client(url: str, timeout_seconds: float, max_retries: int) -> openai.OpenAI:
    """Create a client for the server at `url`, with the key in `get_key_variable(url)`."""
    if not _parse_origin(url):
        # The value is omitted because credentials cannot be located in a malformed URL.
        raise SetupError("the LLM's url is not a valid URL; expected http(s)://HOST[:PORT]/PATH")
    if REDACTED in url:
        raise SetupError(f"the credentials in {url} were removed when the settings were saved; restore them")
    api_key = get_api_key(url) or "none"  # The client requires a key, and local servers do not.
    if not (api_key.isascii() and api_key.isprintable()):
        raise SetupError(f"{get_key_variable(url)} contains a character that is not printable ASCII")
    base_url, _, query = url.partition("?")
    return openai.OpenAI(
        base_url=base_url,
        api_key=api_key,
        # This overrides an Authorization header in OPENAI_CUSTOM_HEADERS.
        default_headers=None if _is_openai_url(url) else {"Authorization": f"Bearer {api_key}"},
        default_query=dict(parse_qsl(query, keep_blank_values=True)),
        timeout=timeout_seconds,
        max_retries=max_retries,
        http_client=openai.DefaultHttpxClient(event_hooks={"request": [_remove_openai_headers]}),
    )


def get_key_variable(url: str) -> str:
    """Return the name of the environment variable whose key the server at `url` may receive."""
    return OPENAI_KEY_VARIABLE if _is_openai_url(url) else SERVER_KEY_VARIABLE


def get_api_key(url: str) -> str:
    return os.environ.get(get_key_variable(url), "").strip()


def _is_openai_url(url: str) -> bool:
    """Whether `url` is OpenAI's API over HTTPS, in any region, or has the origin of `OPENAI_BASE_URL`."""
    if not (origin := _parse_origin(url)):
        return False
    scheme, host, port = origin
    is_official = (scheme, port) == ("https", 443) and f".{host}".endswith(".api.openai.com")
    return is_official or origin == _parse_origin(os.environ.get("OPENAI_BASE_URL", "").strip())


def _parse_origin(url: str) -> tuple[str, str, int] | None:
    """Return the scheme, host and port of `url`, or None if it is not a valid HTTP URL."""
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        return None
    if parts.scheme not in _DEFAULT_PORTS or not parts.hostname or not url.isprintable():
        return None
    return parts.scheme, parts.hostname, port or _DEFAULT_PORTS[parts.scheme]


def _remove_openai_headers(request: Any) -> None:
    """Runs on redirected requests too. HTTPX itself removes Authorization when the host or port changes."""
    if not _is_openai_url(str(request.url)):
        for name in set(request.headers) - _STANDARD_HEADERS:
            del request.headers[name]
