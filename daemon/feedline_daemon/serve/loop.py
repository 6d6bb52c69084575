"""The supervisor's one event loop. Everything else runs in its callbacks."""

import contextlib
import signal
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import zmq

TICK_SECONDS = 0.2

T = TypeVar("T")


class Loop:
    def __init__(self) -> None:
        self.running = True
        # Seconds for which this loop has run. It stands still while the whole daemon is frozen.
        self.clock = 0.0
        self._poller = zmq.Poller()
        self._callbacks: dict[Any, Callable[[], None]] = {}
        self._posted: deque[Callable[[], None]] = deque()
        self._wake_in, self._wake_out = socket.socketpair()
        self._wake_out.setblocking(False)
        self.watch(self._wake_in.fileno(), self._run_posted)

    def watch(
        self, source: int | zmq.Socket, callback: Callable[[], None], *, writable: bool = False
    ) -> None:
        self._callbacks[source] = callback
        self._poller.register(source, zmq.POLLIN | (zmq.POLLOUT if writable else 0))

    def unwatch(self, source: int | zmq.Socket) -> None:
        del self._callbacks[source]
        self._poller.unregister(source)

    def post(self, callback: Callable[[], None]) -> None:
        """Safe from any thread, and from a signal handler."""
        self._posted.append(callback)
        with contextlib.suppress(OSError):
            self._wake_out.send(b"\0")

    def _run_posted(self) -> None:
        self._wake_in.recv(4096)
        while self._posted:
            self._posted.popleft()()

    def on_signal(self, number: int, callback: Callable[[], None]) -> None:
        signal.signal(number, lambda *_: self.post(callback))

    def in_background(self, work: Callable[[], T], then: Callable[[Future[T]], None]) -> None:
        """Slow work runs in a thread that does not hold up an exit; `then` runs in the loop."""
        future: Future[T] = Future()

        def run() -> None:
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)
            self.post(lambda: then(future))

        threading.Thread(target=run, daemon=True).start()

    def stop(self) -> None:
        self.running = False

    def run(self, after_events: Callable[[], None], on_tick: Callable[[], None]) -> None:
        last, next_tick = time.monotonic(), 0.0
        while self.running:
            events = self._poller.poll(int(TICK_SECONDS * 1000))
            now = time.monotonic()
            self.clock += min(now - last, 5 * TICK_SECONDS)
            last = now
            for source, _ in events:
                if callback := self._callbacks.get(source):
                    callback()
            if self.clock >= next_tick:
                next_tick = self.clock + TICK_SECONDS
                on_tick()
            after_events()
