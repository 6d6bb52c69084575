"""The bounds on the memory and the descriptors that all streams' batches take together."""

import resource

from feedline import UsageError
from feedline._slots import SPARE_SLOTS

from ..sizes import human_bytes
from ..workers.layout import check_size

_MIN_PREFETCH, _MAX_DEFAULT_PREFETCH = 4, 32
# Small batches go by quickly, so more of them are kept on order.
_PREFETCH_BYTES = 16 << 20
# One for its memory and one for its mapping; the third leaves room for sockets, files and staging.
_DESCRIPTORS_FOR_EACH_SLOT = 3
_BASE_DESCRIPTORS = 64


class Budget:
    def __init__(self, total: int, max_batch_bytes: int, decoders: int) -> None:
        self.total = total
        self.in_use = 0
        self._max_batch_bytes = max_batch_bytes
        self._decoders = decoders
        self._reserved: dict[object, tuple[int, int]] = {}  # each stream's slots, and the bytes of each
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0] - _BASE_DESCRIPTORS
        self._slots_left = descriptors // _DESCRIPTORS_FOR_EACH_SLOT

    def admit(self, stream: object, batch_bytes: int, prefetch: int | None, *, may_grow: bool) -> int:
        """Reserve a new stream's slots. Returns its prefetch; a default that does not fit is lowered."""
        check_size(batch_bytes, self._max_batch_bytes)
        affordable = (self.total - self.in_use) // max(batch_bytes, 1) - SPARE_SLOTS
        if prefetch is None:
            small = 0 if may_grow else _PREFETCH_BYTES // max(batch_bytes, 1)
            wanted = min(max(_MIN_PREFETCH, self._decoders // 2, small), _MAX_DEFAULT_PREFETCH)
            prefetch = max(1, min(wanted, affordable, self._slots_left // 4))
        slots = prefetch + SPARE_SLOTS
        if prefetch > affordable:
            raise UsageError(
                f"this stream needs {slots} batches of {human_bytes(batch_bytes)}, and the daemon has "
                f"{human_bytes(self.total - self.in_use)} of its memory limit left; lower batch_size or "
                "prefetch, close other streams, or raise the daemon's `memory`"
            )
        if slots > self._slots_left:
            raise UsageError(
                "the daemon is short of file descriptors; close other streams, or raise its `ulimit -n`"
            )
        self._slots_left -= slots
        self._reserved[stream] = slots, 0
        self.grow(stream, batch_bytes)
        return prefetch

    def batch_limit(self, stream: object) -> int:
        """How far each of a stream's slots may grow. The margin is for the alignment of its arrays."""
        slots, size = self._reserved[stream]
        return min(self._max_batch_bytes, size + max(0, self.total - self.in_use) // slots + 4096)

    def grow(self, stream: object, batch_bytes: int) -> None:
        slots, size = self._reserved[stream]
        if batch_bytes > size:
            self._reserved[stream] = slots, batch_bytes
            self.in_use += slots * (batch_bytes - size)

    def release(self, stream: object) -> None:
        slots, size = self._reserved.pop(stream)
        self._slots_left += slots
        self.in_use -= slots * size
