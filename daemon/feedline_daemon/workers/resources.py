"""What the supervisor has defined for this worker, by number."""

import errno
from collections.abc import Callable
from typing import Any, TypeVar

from feedline_daemon.ipc import messages
from feedline_daemon.ipc.shared_memory import SharedMemory

T = TypeVar("T")


class Resources:
    def __init__(self) -> None:
        self._memory: dict[int, SharedMemory] = {}
        self.definitions: dict[int, messages.Definition] = {}
        self._built: dict[int, Any] = {}

    def add_memory(self, number: int, descriptor: int | None) -> None:
        if descriptor is not None:
            self._memory[number] = SharedMemory(descriptor)

    def memory(self, number: int) -> SharedMemory:
        if number not in self._memory:
            raise OSError(errno.EMFILE, "its descriptor did not arrive")
        return self._memory[number]

    def built(self, number: int, build: Callable[[Any], T]) -> T:
        """On first use, so that a fault in a definition becomes the answer to a task."""
        if number not in self._built:
            self._built[number] = build(self.definitions[number])
        return self._built[number]

    def forget(self, number: int) -> None:
        for table in (self._memory, self.definitions, self._built):
            table.pop(number, None)
