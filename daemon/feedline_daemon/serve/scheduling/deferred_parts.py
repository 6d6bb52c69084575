"""Parts that a reader could not read yet. They hold no worker and no staging while they wait."""

from collections import deque
from collections.abc import Callable, Iterable

from ..monitoring.meters import Stopwatch
from .jobs import Part

# Then a part is tried again anyway, since a ticket is lost with a downloader that dies.
_TICKS_FOR_A_TICKET = 5
_REMEMBERED_TICKETS = 1024


class DeferredParts:
    """`resume` gets each part when it is worth another try."""

    def __init__(self, resume: Callable[[Part], None]) -> None:
        self._resume = resume
        # Each one's ticket, and the ticks that it has left.
        self._parts: dict[Part, tuple[int | None, int]] = {}
        # A ticket may end before its reader's answer is here.
        self._ended: deque[int] = deque(maxlen=_REMEMBERED_TICKETS)
        self.downloading = Stopwatch()

    def add(self, part: Part, ticket: int | None) -> None:
        self._parts[part] = ticket, 1 if ticket is None else _TICKS_FOR_A_TICKET
        part.job.queue.deferred_samples += part.count
        self._release([part] if ticket in self._ended or part.job.abandoned else [])

    def _release(self, parts: Iterable[Part]) -> None:
        for part in list(parts):
            if self._parts.pop(part, None):  # resuming one may have released another
                part.job.queue.deferred_samples -= part.count
                self._resume(part)
        self.downloading.set(any(ticket is not None for ticket, _ in self._parts.values()))

    def end_tickets(self, tickets: list[int]) -> None:
        self._ended += tickets
        self._release(part for part, (ticket, _) in self._parts.items() if ticket in tickets)

    def release_abandoned(self) -> None:
        self._release(part for part in self._parts if part.job.abandoned)

    def tick(self) -> None:
        self._parts = {part: (ticket, ticks - 1) for part, (ticket, ticks) in self._parts.items()}
        self._release(part for part, (_, ticks) in self._parts.items() if ticks <= 0 or part.job.abandoned)
