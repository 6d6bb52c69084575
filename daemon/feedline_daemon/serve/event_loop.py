"""The supervisor's one event loop. Everything else runs in its callbacks."""

import contextlib
import heapq
import itertools
import logging
import signal
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import zmq

from feedline import DaemonError, FeedlineError

_log = logging.getLogger("feedline")

TICK_SECONDS = 0.2

T = TypeVar("T")


class EventLoop:
    def __init__(self) -> None:
        self.running = True
        # Seconds for which this loop has run. It stands still while the whole daemon is frozen.
        self.clock = 0.0
        self._poller = zmq.Poller()
        self._callbacks: dict[Any, Callable[[], None]] = {}
        self._posted: deque[Callable[[], None]] = deque()
        self._timers: list[tuple[float, int, Callable[[], None]]] = []
        self._timer_numbers = itertools.count()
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
            _guarded(self._posted.popleft())

    def later(self, seconds: float, callback: Callable[[], None]) -> None:
        heapq.heappush(self._timers, (self.clock + seconds, next(self._timer_numbers), callback))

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

        try:
            threading.Thread(target=run, daemon=True).start()
        except RuntimeError as error:
            future.set_exception(DaemonError(f"the daemon {error}; raise its limit on tasks, or `ulimit -u`"))
            self.post(lambda: then(future))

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
                    _guarded(callback)
            while self._timers and self._timers[0][0] <= self.clock:
                _guarded(heapq.heappop(self._timers)[2])
            if self.clock >= next_tick:
                next_tick = self.clock + TICK_SECONDS
                _guarded(on_tick)
            _guarded(after_events)


def _guarded(callback: Callable[[], None]) -> None:
    """A FeedlineError that nobody has caught ends the daemon on purpose. Nothing else does."""
    try:
        callback()
    except FeedlineError:
        raise
    except Exception:
        _log.exception("the daemon goes on after this fault of its own")
