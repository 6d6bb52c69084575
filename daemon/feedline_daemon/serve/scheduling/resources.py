"""What workers know by number: datasets, streams and memory."""

import itertools

from feedline_daemon.ipc import messages
from feedline_daemon.ipc.shared_memory import SharedMemory

_numbers = itertools.count(1)


class Resource:
    """Something that a worker is told of before its first task with it, and later told to forget."""

    def __init__(self, definition: messages.Definition, memory: SharedMemory | None = None) -> None:
        self.id = next(_numbers)
        self.definition = definition
        self.memory = memory


class Buffer(Resource):
    memory: SharedMemory

    def __init__(self, purpose: str) -> None:
        super().__init__(messages.MemoryDefinition(), SharedMemory.create(purpose))
