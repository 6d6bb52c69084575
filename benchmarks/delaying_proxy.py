"""Delays each request on its way to the S3 server, keeps it, and counts the bytes sent back."""

import collections
import contextlib
import fcntl
import os
import re
import socket
import socketserver
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from . import BenchmarkError
from .s3_server import ADDRESS

_PIPE_BYTES = 1 << 20
_CONNECTIONS = 32
_SUCCESS = re.compile(rb"HTTP/1.1 20[06] .*\nContent-Length: (\d+)", re.DOTALL)


class _Forwarding(socketserver.BaseRequestHandler):
    server: "DelayingProxy"

    def handle(self) -> None:
        with socket.create_connection(ADDRESS) as upstream:
            for each in (upstream, self.request):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = threading.Thread(target=self._pass_answers, args=(upstream,), daemon=True)
            answers.start()
            with contextlib.suppress(OSError):
                while request := self.request.recv(1 << 16):  # a GET comes in one piece
                    self.server.requests.append(request)
                    time.sleep(self.server.delay)
                    upstream.sendall(request)
            with contextlib.suppress(OSError):
                upstream.shutdown(socket.SHUT_RDWR)
            answers.join()

    def _pass_answers(self, upstream: socket.socket) -> None:
        """Through a pipe, which copies nothing, so that the proxy takes little of the cores."""
        out, into = os.pipe()
        with contextlib.suppress(OSError):
            fcntl.fcntl(into, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        with contextlib.suppress(OSError):
            while left := os.splice(upstream.fileno(), into, _PIPE_BYTES):
                self.server.count_sent(left)
                while left:
                    left -= os.splice(out, self.request.fileno(), left)
            self.request.shutdown(socket.SHUT_RDWR)
        os.close(out)
        os.close(into)


class DelayingProxy(socketserver.ThreadingTCPServer):
    request_queue_size = 1024
    daemon_threads = True

    def __init__(self, delay: float) -> None:
        super().__init__(("127.0.0.1", 0), _Forwarding)
        self.delay, self.endpoint = delay, "http://{}:{}".format(*self.server_address)
        self.requests: list[bytes] = []
        self.sent = 0
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def count_sent(self, size: int) -> None:
        with self._lock:
            self.sent += size

    def send_for(self, requests: Sequence[bytes]) -> None:
        """The least work that makes the server answer these: its bytes are dropped without a copy."""
        left, room = collections.deque(requests), bytearray(_PIPE_BYTES)

        def ask(_: int) -> None:
            with (
                socket.create_connection(self.server_address, 60) as connection,
                contextlib.suppress(IndexError),
            ):
                while True:
                    connection.sendall(left.popleft())
                    head, _, body = connection.recv(4096).partition(b"\r\n\r\n")
                    if not (found := _SUCCESS.match(head)):
                        raise BenchmarkError(f"the server answers {head[:40]!r}")
                    due = int(found[1]) - len(body)
                    while due and (dropped := connection.recv_into(room, 0, socket.MSG_TRUNC)):
                        due -= dropped

        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            list(pool.map(ask, range(min(_CONNECTIONS, len(requests)))))

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
