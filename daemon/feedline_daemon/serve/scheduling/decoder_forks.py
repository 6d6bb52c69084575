"""Copies of a decoder that has loaded a stream's code, from the request until each is ready or declined."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass

from feedline_daemon.common.processes import AdoptedProcess, adopt_orphans
from feedline_daemon.ipc import messages
from feedline_daemon.ipc.channel import Channel

from ..event_loop import EventLoop
from .resources import Resource
from .worker_process import WorkerProcess, channel_pair

_READY_SECONDS = 30.0


@dataclass(eq=False)
class _Fork:
    channel: Channel
    original: WorkerProcess
    # What the original knew when it was asked, and the stream that it is copied for.
    known: set[int]
    stream: Resource


class DecoderForks:
    """`adopt` gets each copy that is ready, with its original and its stream."""

    def __init__(
        self, loop: EventLoop, adopt: Callable[[WorkerProcess, WorkerProcess, Resource], None]
    ) -> None:
        self._loop, self._adopt = loop, adopt
        self._pending: list[_Fork] = []

    def are_pending(self, stream: Resource) -> bool:
        return any(fork.stream is stream for fork in self._pending)

    def request(self, original: WorkerProcess, count: int, stream: Resource) -> None:
        with contextlib.suppress(OSError):  # without descriptors for it, each decoder loads for itself
            for _ in range(count):
                channel, theirs = channel_pair()
                adopt_orphans(on=True)
                self._pending.append(fork := _Fork(channel, original, set(original.known), stream))
                self._loop.watch(channel.socket.fileno(), functools.partial(self._attend, fork))
                self._loop.later(_READY_SECONDS, functools.partial(self._give_up, fork))
                original.channel.send(messages.Fork(), theirs)

    def forget(self, resource: Resource) -> None:
        for fork in self._pending:
            if resource.id in fork.known:
                fork.known.remove(resource.id)
                fork.channel.send(messages.Forget(resource.id))

    def _attend(self, fork: _Fork) -> None:
        try:
            for ready in fork.channel.receive():
                self._end_waiting(fork)
                worker = WorkerProcess("decoder", AdoptedProcess(ready.pid), fork.channel, self._loop.clock)
                worker.ready, worker.known = True, fork.known
                self._adopt(worker, fork.original, fork.stream)
        except EOFError:
            self._give_up(fork)

    def _give_up(self, fork: _Fork) -> None:
        if fork in self._pending:
            self._end_waiting(fork)
            fork.channel.socket.close()

    def _end_waiting(self, fork: _Fork) -> None:
        self._pending.remove(fork)
        self._loop.unwatch(fork.channel.socket.fileno())
        adopt_orphans(on=bool(self._pending))
