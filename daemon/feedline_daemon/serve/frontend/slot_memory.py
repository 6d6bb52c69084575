"""The memory of one stream's slots, and which of it the client has."""

import socket

from ..scheduling.resources import Buffer
from ..scheduling.worker_pool import WorkerPool
from .descriptor_passing import DescriptorPassing


class SlotMemory:
    def __init__(self, stream_id: bytes, pool: WorkerPool, descriptor_passing: DescriptorPassing) -> None:
        self._stream_id, self._pool, self._descriptor_passing = stream_id, pool, descriptor_passing
        self.socket: socket.socket | None = None
        self.buffers: dict[int, Buffer] = {}
        self._passed: set[int] = set()

    def buffer(self, slot: int) -> Buffer:
        if slot not in self.buffers:
            self.buffers[slot] = Buffer("batch")
        return self.buffers[slot]

    def drop(self, slot: int) -> None:
        """It is never used again, since the client may still hold a batch in it."""
        if buffer := self.buffers.pop(slot, None):
            self._pool.forget(buffer)
            self._passed.discard(slot)

    def share(self, slot: int) -> tuple[bool, bool]:
        """Whether the client has this slot's memory, and whether it got it just now."""
        if slot in self._passed:
            return True, False
        self.socket = self.socket or self._descriptor_passing.claim(self._stream_id)
        if self.socket is None:
            return False, False
        try:
            socket.send_fds(self.socket, [b"\0"], [self.buffers[slot].memory.fileno()])
        except OSError:
            return False, False
        self._passed.add(slot)
        return True, True
