"""The memory that batches arrive in, and who may touch it when."""

import mmap
import os
import weakref
from collections import deque

import numpy as np

from ..protocol.limits import SPARE_SLOTS

_all_slots: "weakref.WeakSet[Slots]" = weakref.WeakSet()


class Slots:
    """A slot is free, then named in a request, then leased until the last view of its bytes has died."""

    def __init__(self) -> None:
        self._count = 0
        self._free: list[int] = []
        self._taken: set[int] = set()
        # Finalizers run in any thread and at any point, so they do no more than append here.
        self._returned: deque[int] = deque()
        self._lent: set[int] = set()
        self._to_renew: set[int] = set()
        self._shared: dict[int, mmap.mmap] = {}
        self._private: dict[int, np.ndarray] = {}
        _all_slots.add(self)

    def resize(self, count: int) -> None:
        """Those past the count give up their memory as soon as they are free."""
        if count != self._count:
            new = [slot for slot in reversed(range(self._count, count)) if slot not in self._taken]
            self._count, free, self._free = count, self._free, new
            for slot in free:
                self._set_free(slot)

    def _set_free(self, slot: int) -> None:
        if slot < self._count:
            self._free.append(slot)
        else:
            self._shared.pop(slot, None)
            self._private.pop(slot, None)
            self._to_renew.add(slot)

    def _collect(self) -> None:
        while self._returned:
            slot = self._returned.popleft()
            self._lent.discard(slot)
            self._taken.discard(slot)
            self._set_free(slot)

    def available(self) -> bool:
        self._collect()
        return bool(self._free)

    def take(self) -> tuple[int, bool]:
        """The slot that was used last, whose pages are warm, and whether it needs new memory."""
        self._taken.add(slot := self._free.pop())
        renew = slot in self._to_renew
        self._to_renew.discard(slot)
        return slot, renew

    def give_back(self, slot: int) -> None:
        self._returned.append(slot)

    def adopt(self, slot: int, descriptor: int) -> None:
        """Take over the shared memory that the daemon has made for a slot."""
        try:
            self._shared[slot] = mmap.mmap(descriptor, 0)
        finally:
            os.close(descriptor)  # the mapping has one of its own

    def lease(self, slot: int, size: int, *, shared: bool) -> np.ndarray:
        """The slot's first bytes. It returns by itself once this array and its views are gone."""
        if shared and len(self._shared[slot]) < size:
            self._shared[slot].resize(self._shared[slot].size())
        elif not shared and len(self._private.get(slot, ())) < size:
            self._private[slot] = np.empty(size, np.uint8)
        memory = self._shared[slot] if shared else self._private[slot]
        # Through a memoryview, so that numpy makes this array, and not the memory, the base of its views.
        leased = np.frombuffer(memoryview(memory), np.uint8, size)  # type: ignore[arg-type]
        weakref.finalize(leased, self._returned.append, slot).atexit = False
        return leased

    def lend(self, slot: int) -> bool:
        """Whether the trainer may keep this slot without ever starving the stream."""
        self._collect()
        if len(self._lent) >= SPARE_SLOTS:
            return False
        self._lent.add(slot)
        return True

    def note_fork(self) -> None:
        """A child has inherited the lent batches, and may hold them for longer than this process does."""
        self._to_renew |= self._lent.difference(self._returned)

    def close(self) -> None:
        """Batches that are still held keep their own mappings."""
        self._shared.clear()
        self._private.clear()


def _note_fork() -> None:
    for slots in list(_all_slots):
        slots.note_fork()


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(before=_note_fork)
