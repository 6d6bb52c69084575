"""A proxy that spoils the S3 server's answers."""

import contextlib
import http.client
import http.server
import threading
from typing import NamedTuple

from benchmarks import s3_server
from benchmarks.s3_server import KEY, SECRET


class Sent(NamedTuple):
    name: str
    bytes: int


def error(status, code):
    """As S3 does, it quotes the request."""
    return status, f"<Error><Code>{code}</Code><Message>{KEY} {SECRET}</Message></Error>".encode()


class _Forwarding(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        name = "" if "?" in self.path else self.path.rpartition("/")[2]
        fault, headers = self.server.fault(name), []
        self.close_connection = True
        with contextlib.suppress(OSError, http.client.HTTPException):
            if isinstance(fault, tuple):
                status, body = fault
            else:
                with contextlib.closing(s3_server.connection()) as connection:
                    connection.request("GET", self.path, headers=dict(self.headers))
                    answer = connection.getresponse()
                    status, headers, body = answer.status, answer.getheaders(), answer.read()
                self.server.sent.append(Sent(name, len(body)))
            self.send_response_only(status)
            for header in headers or [("Content-Length", len(body))]:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)
            self.close_connection = fault == "cut"

    do_PUT = do_GET


class Proxy(http.server.ThreadingHTTPServer):
    """`fault` gets an object's name, or "" for a listing. It may wait, or give "cut" or an `error`."""

    request_queue_size = 1024

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Forwarding)
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.fault = lambda name: None
        self.sent = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_):
        """A client that is killed resets its connections."""

    def bytes_of(self, prefix=""):
        return sum(each.bytes for each in self.sent if each.name.startswith(prefix))

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
