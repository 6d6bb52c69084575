"""The bound on the memory that all streams' batches take together."""

from feedline import UsageError
from feedline._slots import SPARE_SLOTS

from ..sizes import human_bytes
from ..workers.layout import check_size

_MIN_PREFETCH, _MAX_DEFAULT_PREFETCH = 4, 16
# Small batches go by quickly, so more of them are kept on order.
_PREFETCH_BYTES = 16 << 20


class Budget:
    def __init__(self, total: int, max_batch_bytes: int, decoders: int) -> None:
        self.total = total
        self._max_batch_bytes = max_batch_bytes
        self._decoders = decoders
        self._reserved: dict[object, int] = {}
        self.in_use = 0

    def admit(self, stream: object, batch_bytes: int, prefetch: int | None) -> int:
        """Reserve a new stream's slots. Returns its prefetch; a default that does not fit is lowered."""
        check_size(batch_bytes, self._max_batch_bytes)
        affordable = (self.total - self.in_use) // max(batch_bytes, 1) - SPARE_SLOTS
        if prefetch is None:
            small = _PREFETCH_BYTES // batch_bytes if batch_bytes else 0
            wanted = min(max(_MIN_PREFETCH, self._decoders // 2, small), _MAX_DEFAULT_PREFETCH)
            prefetch = max(1, min(wanted, affordable))
        if prefetch > affordable:
            raise UsageError(
                f"this stream needs {prefetch + SPARE_SLOTS} batches of {human_bytes(batch_bytes)}, and "
                f"the daemon has {human_bytes(self.total - self.in_use)} of its memory limit left; lower "
                "batch_size or prefetch, close other streams, or raise the daemon's `memory`"
            )
        self.reserve(stream, batch_bytes * (prefetch + SPARE_SLOTS))
        return prefetch

    def batch_limit(self, stream: object, slots: int) -> int:
        """How far each of a stream's slots may grow."""
        return min(self._max_batch_bytes, (self.total - self.in_use + self._reserved[stream]) // slots + 4096)

    def reserve(self, stream: object, size: int) -> None:
        before = self._reserved.get(stream, 0)
        self._reserved[stream] = max(before, size)
        self.in_use += self._reserved[stream] - before

    def release(self, stream: object) -> None:
        self.in_use -= self._reserved.pop(stream, 0)
