"""An OpenAI-compatible server on loopback with scripted responses."""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from chaptering.core.recording import format_timestamp
from chaptering.formats.timestamps import parse_timestamp


@dataclass
class ErrorResponse:
    status: int
    message: str = "refused"
    param: str | None = None


@dataclass
class TruncatedResponse:
    text: str


@dataclass
class ChatServer:
    """`script` maps a prompt to text, a `TruncatedResponse`, an `ErrorResponse` or a whole JSON body.

    Subclasses in `server_simulators` override `respond` and `respond_to_metadata_request`.
    """

    script: object
    requests: list = field(default_factory=list)
    keys: set = field(default_factory=set)

    def __post_init__(self):
        self.closing = threading.Event()
        self._http = _HttpServer(("127.0.0.1", 0), _Handler)
        self._http.chat = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def prompts(self):
        return [request["messages"][0]["content"] for request in self.requests]

    @property
    def flags(self):
        return "--llm", "scripted", "--llm-url", self.url

    def writer(self, **overrides):
        return {"engine": "openai", "model": "scripted", "url": self.url, **overrides}

    def respond(self, request):
        return self.script(request["messages"][0]["content"])

    def respond_to_metadata_request(self, path, body):
        return ErrorResponse(404, "no such route")

    def close(self):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()


def parse_prompt_duration(prompt):
    return parse_timestamp(re.search(r"duration ([\d:]+)", prompt)[1])


def is_title_prompt(prompt):
    return "\n\nExcerpt of " in prompt


def respond_with_thirds(prompt):
    """Return three valid chapters per window, titled with a checksum of `prompt`."""
    if prompt == "Reply with OK.":  # The check that `batch` runs first.
        return "OK"
    checksum = abs(sum(prompt.encode())) % 100_000
    if is_title_prompt(prompt):
        return json.dumps({"title": f"Part of {checksum}"})
    return "\n".join(
        f"{format_timestamp(parse_prompt_duration(prompt) * index / 3)} - Part {index} of {checksum}"
        for index in range(3)
    )


class _HttpServer(ThreadingHTTPServer):
    request_queue_size = 64  # Concurrent windows overflow the default of 5, and each then waits a second.


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send_response(self.server.chat.respond_to_metadata_request(urlsplit(self.path).path, None))

    def do_POST(self):
        chat, path = self.server.chat, urlsplit(self.path).path
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not path.endswith("/chat/completions"):
            self._send_response(chat.respond_to_metadata_request(path, request))
            return
        chat.requests.append(request)
        chat.keys.add(self.headers["Authorization"])
        self._send_response(chat.respond(request))

    def _send_response(self, response):
        if isinstance(response, ErrorResponse):
            status, body = response.status, {"error": {"message": response.message, "param": response.param}}
        elif isinstance(response, dict):
            status, body = 200, response
        else:
            text, reason = (
                (response.text, "length") if isinstance(response, TruncatedResponse) else (response, "stop")
            )
            status, body = 200, {"choices": [{"message": {"content": text}, "finish_reason": reason}]}
        if not self.server.chat.closing.is_set():
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
