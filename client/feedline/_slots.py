"""The memory that batches arrive in, and who may touch it when."""

import mmap
import os
import weakref
from collections import deque

import numpy as np

# Beyond those in flight: the batch in use, the one before it, and one for a copy still under way.
SPARE_SLOTS = 3

_all_slots: "weakref.WeakSet[Slots]" = weakref.WeakSet()


class Slots:
    """A slot is free, then named in a request, then leased until the last view of its bytes has died."""

    def __init__(self, count: int) -> None:
        self._free = list(reversed(range(count)))
        # Finalizers run in any thread and at any point, so they do no more than append here.
        self._returned: deque[int] = deque()
        self._lent: set[int] = set()
        self._forked: set[int] = set()
        self._descriptors: dict[int, int] = {}
        self._memory: dict[int, mmap.mmap | np.ndarray] = {}
        _all_slots.add(self)

    def _collect(self) -> None:
        while self._returned:
            slot = self._returned.popleft()
            self._lent.discard(slot)
            self._free.append(slot)

    def available(self) -> bool:
        self._collect()
        return bool(self._free)

    def take(self) -> tuple[int, bool]:
        """The slot that was used last, whose pages are warm, and whether it needs new memory."""
        slot = self._free.pop()
        renew = slot in self._forked
        self._forked.discard(slot)
        return slot, renew

    def give_back(self, slot: int) -> None:
        self._returned.append(slot)

    def adopt(self, slot: int, descriptor: int) -> None:
        """Take over the shared memory that the daemon has made for a slot."""
        if slot in self._descriptors:
            os.close(self._descriptors[slot])
        self._descriptors[slot] = descriptor
        self._memory.pop(slot, None)

    def lease(self, slot: int, size: int, *, shared: bool) -> np.ndarray:
        """The slot's first bytes. It returns by itself once this array and its views are gone."""
        memory = self._memory.get(slot)
        if memory is None or len(memory) < size or isinstance(memory, mmap.mmap) != shared:
            memory = mmap.mmap(self._descriptors[slot], 0) if shared else np.empty(size, np.uint8)
            self._memory[slot] = memory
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
        self._forked |= self._lent.difference(self._returned)

    def close(self) -> None:
        """Batches that are still held keep their own mappings."""
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])
        self._memory.clear()


def _note_fork() -> None:
    for slots in list(_all_slots):
        slots.note_fork()


os.register_at_fork(before=_note_fork)
