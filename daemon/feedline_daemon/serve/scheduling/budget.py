"""Sharing out the memory and the descriptors that batches take.

Only a stream's least slots count when another one opens, so the order of opening never matters. What is left
over is lent out in equal shares, and a stream hears of its share with each batch.
"""

import resource
from dataclasses import dataclass

from feedline import UsageError
from feedline.protocol.limits import MAX_BURST, SMALL_BATCH_BYTES, SPARE_SLOTS
from feedline_daemon.common.sizes import human_bytes
from feedline_daemon.ipc.slot_layout import check_size

LEAST_SLOTS = 1 + SPARE_SLOTS

_MIN_PREFETCH, _MAX_DEFAULT_PREFETCH = 4, 32
# Small batches go by quickly, so more of them are kept on order.
_PREFETCH_BYTES = 16 << 20
# One burst each for a reader, a decoder and the trainer, so that none of them waits.
_PREFETCH_IN_BURSTS = 3 * MAX_BURST
# More streams keep the workers busy anyway, and each slot takes a descriptor of the trainer's too.
_STREAMS_IN_BURSTS = 2
# One for its memory and one for its mapping; the third leaves room for sockets and files.
_DESCRIPTORS_FOR_EACH_SLOT = 3
_BASE_DESCRIPTORS, _DESCRIPTORS_FOR_EACH_DECODER = 64, 4
_ALIGNMENT_MARGIN = 4096


class NoRoomError(UsageError):
    """For another stream, beside those that are open."""


@dataclass(eq=False)
class Claim:
    """Slots of `batch_bytes` each: it has `slots` now, and always from `least` to `most`."""

    batch_bytes: int
    least: int
    most: int
    # Whether the user asked for that many. A default takes only half of its share.
    asked: bool = False
    slots: int = 0


class Budget:
    def __init__(self, total: int, max_batch_bytes: int, decoders: int) -> None:
        self.total = total
        self._max_batch_bytes = max_batch_bytes
        self.decoders = decoders
        self._descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0] - _BASE_DESCRIPTORS
        # Sums over all claims.
        self._claims = self._least_slots = self._least_bytes = self._slots = self.in_use = 0

    @property
    def _total_slots(self) -> int:
        return (
            self._descriptors - _DESCRIPTORS_FOR_EACH_DECODER * self.decoders
        ) // _DESCRIPTORS_FOR_EACH_SLOT

    def _count(self, claim: Claim, sign: int) -> None:
        self._claims += sign
        self._least_slots += sign * claim.least
        self._least_bytes += sign * claim.least * claim.batch_bytes
        self._slots += sign * claim.slots
        self.in_use += sign * claim.slots * claim.batch_bytes

    def admit(self, batch_bytes: int, prefetch: int | None, *, is_sized: bool) -> Claim:
        """Reserve a new stream's least slots. Unless it `is_sized`, its batches may be far larger."""
        check_size(batch_bytes, self._max_batch_bytes)
        if prefetch:
            self._check_memory(prefetch + SPARE_SLOTS, batch_bytes, self.total, "batch_size or prefetch")
        self._check_memory(LEAST_SLOTS, batch_bytes, self.total - self._least_bytes, "batch_size")
        if self._least_slots + LEAST_SLOTS > self._total_slots:
            raise NoRoomError(
                "the daemon is short of file descriptors; close other streams, or raise its `ulimit -n`"
            )
        small = _PREFETCH_BYTES // max(batch_bytes, 1) if is_sized else 0
        # A batch of unknown size begins with one part, which is often all of it.
        for_decoders = self.decoders // 2 if is_sized else self.decoders
        usual = min(max(_MIN_PREFETCH, for_decoders, small), _MAX_DEFAULT_PREFETCH)
        in_bursts = is_sized and batch_bytes < SMALL_BATCH_BYTES and self._claims < _STREAMS_IN_BURSTS
        wanted = prefetch or (_PREFETCH_IN_BURSTS if in_bursts else usual)
        claim = Claim(batch_bytes, LEAST_SLOTS, wanted + SPARE_SLOTS, bool(prefetch), LEAST_SLOTS)
        self._count(claim, 1)
        return claim

    def admit_optional(self, batch_bytes: int, most: int) -> Claim:
        """For memory that the daemon can do without."""
        self._count(claim := Claim(batch_bytes, 0, most), 1)
        return claim

    def _check_memory(self, slots: int, batch_bytes: int, room: int, lower: str) -> None:
        if slots * batch_bytes > room:
            raise (UsageError if slots * batch_bytes > self.total else NoRoomError)(
                f"this stream needs {slots} batches of {human_bytes(batch_bytes)}, and the daemon has "
                f"{human_bytes(max(room, 0))} of its memory limit left; lower {lower}, close other streams, "
                "or raise the daemon's `memory`"
            )

    def share(self, claim: Claim) -> int:
        """The slots that it may have now. It gets more only once others have given theirs back."""
        size, shares = max(claim.batch_bytes, 1), self._claims * (1 if claim.asked else 2)
        left_over = min((self.total - self._least_bytes) // size, self._total_slots - self._least_slots)
        unused = min((self.total - self.in_use) // size, self._total_slots - self._slots)
        return max(claim.least, min(claim.most, claim.least + left_over // shares, claim.slots + unused))

    def set_slots(self, claim: Claim, slots: int) -> None:
        self._slots += slots - claim.slots
        self.in_use += (slots - claim.slots) * claim.batch_bytes
        claim.slots = slots

    def batch_limit(self, claim: Claim) -> int:
        """How far each of its slots may grow."""
        room = max(0, self.total - self._least_bytes) // claim.least
        return min(self._max_batch_bytes, claim.batch_bytes + room + _ALIGNMENT_MARGIN)

    def grow(self, claim: Claim, batch_bytes: int) -> None:
        """Raises UsageError where that would take from what other streams need."""
        if batch_bytes > claim.batch_bytes:
            check_size(batch_bytes, self.batch_limit(claim))
            self.resize(claim, batch_bytes)

    def resize(self, claim: Claim, batch_bytes: int) -> None:
        self._count(claim, -1)
        claim.batch_bytes = batch_bytes
        self._count(claim, 1)

    def release(self, claim: Claim) -> None:
        self._count(claim, -1)
