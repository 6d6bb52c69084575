"""Plans that add to what another plan reads ahead. They remember the last step, which changes no batch."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from feedline.protocol.address import Address, History

from .rank_plan import BatchRows, DealtPlan, Plan
from .shuffle import LEAD_IN_PIECE

# A daemon of a pool gets only some of the steps, and those not quite in order.
_NEARBY_STEPS = 64
_MOST_STEPS_AT_ONCE = 32


class _Following(Plan):
    def __init__(self, inner: Plan) -> None:
        self._inner = inner
        self._last: Address | None = None

    def steps(self, history: History = ()) -> int:
        return self._inner.steps(history)

    def _begin(self, address: Address) -> None:
        """At the start of an epoch, or where a stream resumes."""
        raise NotImplementedError

    def _more(self, address: Address) -> list[np.ndarray]:
        raise NotImplementedError

    def _rows(self, address: Address) -> BatchRows:
        rows, last, self._last = self._inner.rows(address), self._last, address
        if last is None or last[:2] != address[:2] or abs(last.step - address.step) > _NEARBY_STEPS:
            self._begin(address)
        if not (more := self._more(address)):
            return rows
        pieces = more if rows.ahead is None else [*more, rows.ahead]
        return replace(rows, ahead=np.concatenate([piece.ravel() for piece in pieces]))


class WithLeadIn(_Following):
    """Its first steps also read the window that they lie in, in long runs."""

    def __init__(self, inner: DealtPlan) -> None:
        super().__init__(inner)
        self._lead_in = inner.lead_in
        self._pieces: Iterator[np.ndarray] = iter(())

    def _begin(self, address: Address) -> None:
        self._pieces = self._lead_in(address)

    def _more(self, address: Address) -> list[np.ndarray]:
        piece = next(self._pieces, None)
        return [] if piece is None else [piece]


class WithStepsAhead(_Following):
    """For any sampler: it reads ahead the very records of the next `lead` steps of the epoch."""

    def __init__(self, inner: Plan, lead: int) -> None:
        super().__init__(inner)
        self._lead = lead
        self._next_step = 0

    def _begin(self, address: Address) -> None:
        self._next_step = 0

    def _more(self, address: Address) -> list[np.ndarray]:
        first = max(self._next_step, address.step + 1)
        stop = min(address.step + 1 + self._lead, first + _MOST_STEPS_AT_ONCE, self.steps(address.history))
        more, records = [], 0
        for step in range(first, stop):
            more.append(self._inner.rows(address._replace(step=step)).index)
            self._next_step = step + 1
            if (records := records + more[-1].size) >= LEAD_IN_PIECE:
                break
        return more
