"""An HTTP file server on loopback that records its requests."""

import hashlib
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class FileServer(ThreadingHTTPServer):
    """`files` maps a path to its bytes, to a redirect's target or to a status code."""

    def __init__(self, files, supports_ranges=True, has_etags=True):
        super().__init__(("127.0.0.1", 0), FileHandler)
        self.files, self.supports_ranges, self.has_etags = files, supports_ranges, has_etags
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.sent_bytes = [], 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class FileHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        content, status_code, headers = self.server.files.get(self.path.partition("?")[0], 404), 200, {}
        if isinstance(content, str):
            content, status_code, headers = b"", 302, {"Location": content}
        elif isinstance(content, int):
            content, status_code = b"", content
        else:
            if self.server.has_etags:
                headers["ETag"] = f'"{hashlib.md5(content[:65536]).hexdigest()}"'
            match = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
            if match and self.server.supports_ranges:
                first, size = int(match[1]), len(content)
                content = content[first : int(match[2]) + 1]
                status_code = 206 if content else 416
                byte_range = f"{first}-{first + len(content) - 1}" if content else "*"
                headers["Content-Range"] = f"bytes {byte_range}/{size}"
        self.server.sent_bytes += len(content)
        with suppress(ConnectionError):
            self.send_response(status_code)
            for name, value in (headers | {"Content-Length": len(content)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass
