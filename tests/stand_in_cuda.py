"""torch's CUDA API on the CPU, with streams that run their work as late as CUDA would allow.

Memory is used again as early as torch's allocators would allow, so a missing wait shows as wrong values.
"""

import contextlib
import threading
import weakref
from dataclasses import dataclass, field

import pytest
import torch

from feedline._stream import devices

GARBAGE = 0xAB
_plain_to = torch.Tensor.to


class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    device = property(lambda self: self.gpu)


class Stream:
    def __init__(self, device=None):
        # It only grows, so that one thread can record an event while another runs the work.
        self.queue, self.done = [], 0

    def record_event(self):
        return Event(self, len(self.queue))

    def wait_event(self, event):
        self.queue.append(event.synchronize)


@dataclass
class Event:
    stream: Stream
    position: int
    lock = threading.RLock()

    def query(self):
        return self.stream.done >= self.position

    def synchronize(self):
        with self.lock:
            while not self.query():
                self.stream.queue[self.stream.done]()
                self.stream.queue[self.stream.done] = None
                self.stream.done += 1


@dataclass
class Block:
    memory: torch.Tensor
    pool: Stream | None  # None for pinned memory
    users: list = field(default_factory=list)  # streams that the allocator was told of
    freed: list | None = None  # their events, once the tensor is gone

    def free(self):
        self.freed = [stream.record_event() for stream in self.users]


class Cuda:
    def __init__(self):
        self.blocks, self.default, self.thread = [], Stream(), threading.local()
        self.copies, self.failures = [], 0  # each copy's stream, and how many of the next ones fail

    def current_stream(self, device=None):
        return getattr(self.thread, "stream", self.default)

    @contextlib.contextmanager
    def stream(self, stream):
        before, self.thread.stream = self.current_stream(), stream
        try:
            yield
        finally:
            self.thread.stream = before

    def allocate(self, like, pool):
        def fits(block):
            is_free = block.freed is not None and all(event.query() for event in block.freed)
            return is_free and block.pool is pool and len(block.memory) == like.nbytes

        with Event.lock:
            if (block := next(filter(fits, self.blocks), None)) is None:
                self.blocks.append(
                    block := Block(torch.full([like.nbytes], GARBAGE, dtype=torch.uint8), pool)
                )
            block.users, block.freed = [], None
        tensor = block.memory.view(like.dtype).view(like.shape)
        tensor = tensor if pool is None else tensor.as_subclass(OnGpu)
        tensor.block = block
        weakref.finalize(tensor, block.free)
        return tensor

    def is_pinned(self, tensor):
        return hasattr(tensor, "block") and tensor.block.pool is None

    def pin_memory(self, tensor):
        return tensor if self.is_pinned(tensor) else self.allocate(tensor, None).copy_(tensor)

    def to(self, tensor, device=None, dtype=None, non_blocking=False):
        if not isinstance(tensor, OnGpu) and (device is None or torch.device(device).type != "cuda"):
            return _plain_to(tensor, device=device, dtype=dtype)
        if isinstance(tensor, OnGpu) and dtype is None:
            return tensor
        if self.failures:
            self.failures -= 1
            raise torch.OutOfMemoryError("CUDA out of memory")
        stream = self.current_stream()
        target = self.allocate(torch.empty(tensor.shape, dtype=dtype or tensor.dtype), stream)
        target.gpu = (
            tensor.device if device is None else torch.device("cuda", torch.device(device).index or 0)
        )
        source, destination = _bare(tensor), _bare(target)
        with Event.lock:
            stream.queue.append(lambda: destination.copy_(source))
        self.copies.append(stream)
        if self.is_pinned(tensor):
            tensor.block.users.append(stream)
        if not non_blocking and not isinstance(tensor, OnGpu):
            stream.record_event().synchronize()
        return target

    def launch(self, tensor):
        """Queue a kernel that reads the tensor, and keep no hold on it. The result waits for the values."""
        stream, source, result = self.current_stream(), _bare(tensor), []
        stream.queue.append(lambda: result.append(source.clone()))
        ended = stream.record_event()
        return lambda: ended.synchronize() or result[0]

    def read(self, tensor):
        return self.launch(tensor)()

    def finish_copies(self):
        """As when the copies are quick, and the kernels slow."""
        for stream in set(self.copies) - {self.default}:
            stream.record_event().synchronize()

    def held(self):
        return sum(block.freed is None for block in self.blocks)


def _bare(tensor):
    """The same memory, which this keeps neither from an allocator nor from a stream's slots."""
    if hasattr(tensor, "block"):
        return tensor.block.memory.view(tensor.dtype).view(tensor.shape)
    tensor = tensor.detach()
    size = tensor.untyped_storage().nbytes()
    storage = torch._C._construct_storage_from_data_pointer(
        tensor.untyped_storage().data_ptr(), tensor.device, size
    )
    return tensor.new_empty(0).set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


@pytest.fixture
def cuda(monkeypatch):
    cuda = Cuda()
    for name, stand_in in {
        "is_available": lambda: True,
        "current_device": lambda: 0,
        "set_device": lambda index: None,
        "current_stream": cuda.current_stream,
        "stream": cuda.stream,
        "Stream": Stream,
    }.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    for name, stand_in in {
        "to": lambda tensor, *arguments, **named: cuda.to(tensor, *arguments, **named),
        "pin_memory": lambda tensor: cuda.pin_memory(tensor),
        "is_pinned": lambda tensor: cuda.is_pinned(tensor),
        "record_stream": lambda tensor, stream: tensor.block.users.append(stream),
    }.items():
        monkeypatch.setattr(torch.Tensor, name, stand_in)
    yield cuda
    devices.copier.cache_clear()
