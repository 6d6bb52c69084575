"""A running total, and how fast it has grown lately."""

import time
from collections import deque

WINDOW_SECONDS = 5.0
_MARK_SECONDS = 0.25


class Meter:
    def __init__(self) -> None:
        self.total = 0.0
        self._began = time.monotonic()
        self._marks: deque[tuple[float, float]] = deque(maxlen=int(WINDOW_SECONDS / _MARK_SECONDS) + 1)

    def add(self, amount: float) -> None:
        now = time.monotonic()
        if not self._marks or now - self._marks[-1][0] >= _MARK_SECONDS:
            self._marks.append((now, self.total))
        self.total += amount

    def rate(self) -> float:
        """For each second, over the last few."""
        now = time.monotonic()
        before = next((total for when, total in self._marks if when >= now - WINDOW_SECONDS), self.total)
        return (self.total - before) / min(WINDOW_SECONDS, max(now - self._began, _MARK_SECONDS))
