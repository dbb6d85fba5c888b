"""A webhook receiver on loopback that verifies signatures with the reference library."""

import base64
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

from tests.serving.harness import wait_until

SECRET = "whsec_" + base64.b64encode(b"a webhook secret for the tests").decode()


class Receiver(ThreadingHTTPServer):
    """Responds with each of `responses` in turn (a status, a redirect's target or an event to wait for)."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), ReceiverHandler)
        self.url, self.responses, self.requests = f"http://127.0.0.1:{self.server_port}", [], []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def wait_for_events(self, count):
        """Return the `webhook-id` and the verified event of each request, once there are `count`."""
        wait_until(lambda: len(self.requests) >= count)
        return [
            (headers["webhook-id"], Webhook(SECRET).verify(body, headers))
            for _, headers, body in self.requests
        ]

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class ReceiverHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        response = self.server.responses.pop(0) if self.server.responses else 204
        self.server.last_request_time = time.time()
        self.server.requests.append((self.path, dict(self.headers), body))
        if isinstance(response, threading.Event):
            response.wait()
            return
        with suppress(ConnectionError):
            self.send_response(307 if isinstance(response, str) else response)
            self.send_header("Location", response)
            self.end_headers()

    def log_message(self, *_):
        pass
