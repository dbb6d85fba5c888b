"""Authorizes each request before routing or reading its body, and adds security headers."""

import hmac
import re
import time

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from chaptering.serving.config import API_KEY_VARIABLE, is_loopback
from chaptering.serving.error_responses import build_error_response
from chaptering.serving.metrics import Metrics
from chaptering.serving.submissions import MAX_JSON_MB

COOKIE_NAME = "chaptering"
_PUBLIC_PATHS = re.compile(
    r"/(healthz|readyz|docs|openapi\.json|page/.*|static-offline-docs/.*)?"
)  # These routes expose no user data.
_UPLOAD_PATHS = ("/v1/chapters", "/v1/jobs")  # These routes enforce `max_upload_mb` instead.
_MAX_BODY_MB = 1
_METHODS = ("GET", "HEAD", "POST", "PUT", "DELETE")
_CONTENT_POLICY = (
    "default-src 'self'; img-src 'self' blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_DOCS_CONTENT_POLICY = "default-src 'self' 'unsafe-inline' data:; frame-ancestors 'none'"
_SECURITY_HEADERS = {
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
}


def derive_session_cookie(api_key: str) -> str:
    """Derive the session cookie from `api_key`, for media elements and links that cannot send headers."""
    return hmac.new(api_key.encode(), b"chaptering page", "sha256").hexdigest()


class SecurityMiddleware:
    def __init__(
        self, app: ASGIApp, api_key: str | None, metrics: Metrics, upload_origin: str | None
    ) -> None:
        self._app = app
        self._api_key = api_key
        self._metrics = metrics
        self._content_policy = _CONTENT_POLICY + (
            f"; connect-src 'self' {upload_origin}" if upload_origin else ""
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        request, start_time = Request(scope), time.perf_counter()
        path = scope["path"].removeprefix(scope.get("root_path", ""))

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_SECURITY_HEADERS)
                headers["content-security-policy"] = (
                    _DOCS_CONTENT_POLICY if path == "/docs" else self._content_policy
                )
                headers.setdefault("cache-control", "private, no-cache")
                method = request.method if request.method in _METHODS else "other"
                route = getattr(scope.get("route"), "path", "other")  # Never the path: it holds an id.
                self._metrics.requests.labels(method, route, message["status"]).observe(
                    time.perf_counter() - start_time
                )
            await send(message)

        try:
            self._authorize(request, requires_auth=not _PUBLIC_PATHS.fullmatch(path))
        except HTTPException as error:
            await build_error_response(request, error)(scope, receive, send_with_headers)
        else:
            if path not in _UPLOAD_PATHS:
                receive = _limit_body_size(
                    receive, MAX_JSON_MB if path.endswith("/transcript") else _MAX_BODY_MB
                )
            await self._app(scope, receive, send_with_headers)

    def _authorize(self, request: Request, requires_auth: bool) -> None:
        if not self._api_key and not _is_local(request):
            raise HTTPException(403, f"without {API_KEY_VARIABLE}, the service answers only localhost")
        if requires_auth and _is_cross_site(request):
            raise HTTPException(403, "requests from another site's page are rejected")
        if requires_auth and self._api_key and not _has_api_key(request, self._api_key):
            challenge = {"WWW-Authenticate": "Bearer"}
            raise HTTPException(401, "send the API key as `Authorization: Bearer KEY`", challenge)


def _limit_body_size(receive: Receive, max_megabytes: float) -> Receive:
    received_bytes = 0

    async def receive_with_limit() -> Message:
        nonlocal received_bytes
        message = await receive()
        if (received_bytes := received_bytes + len(message.get("body", b""))) > max_megabytes * 1e6:
            raise HTTPException(413, f"the request is larger than the limit of {max_megabytes:g} MB")
        return message

    return receive_with_limit


def _is_local(request: Request) -> bool:
    """Check that both the peer address and the Host header are loopback, to prevent DNS rebinding."""
    host = request.headers.get("host", "")
    name, _, port = host.rpartition(":")
    return bool(request.client and is_loopback(request.client.host)) and is_loopback(
        name if name and port.isdigit() else host
    )


def _is_cross_site(request: Request) -> bool:
    """Check Sec-Fetch-Site, or Origin where browsers omit it (plain HTTP to a remote host)."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")


def _has_api_key(request: Request, api_key: str) -> bool:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return hmac.compare_digest(token.strip().encode("latin-1"), api_key.encode())
    return hmac.compare_digest(
        request.cookies.get(COOKIE_NAME, "").encode(), derive_session_cookie(api_key).encode()
    )
