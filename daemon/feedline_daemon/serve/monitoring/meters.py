"""Running totals, and how fast they have grown lately."""

import time
from collections import deque

_WINDOW_SECONDS = 3.0
_MARK_SECONDS = 0.2


class Meter:
    def __init__(self) -> None:
        self.total = 0.0
        self._began = time.monotonic()
        self._marks: deque[tuple[float, float]] = deque(maxlen=int(_WINDOW_SECONDS / _MARK_SECONDS) + 1)

    def add(self, amount: float) -> None:
        now = time.monotonic()
        if not self._marks or now - self._marks[-1][0] >= _MARK_SECONDS:
            self._marks.append((now, self.total))
        self.total += amount

    def rate(self) -> float:
        """For each second, over the last few."""
        now = time.monotonic()
        before = next((total for when, total in self._marks if when >= now - _WINDOW_SECONDS), self.total)
        return (self.total - before) / min(_WINDOW_SECONDS, max(now - self._began, _MARK_SECONDS))

    def share(self) -> float:
        """Of the time, for a meter of seconds."""
        return round(min(self.rate(), 1.0), 3)


class Stopwatch(Meter):
    """The seconds for which something was on. While it is, it must be set now and then."""

    def __init__(self) -> None:
        super().__init__()
        self._on_since: float | None = None

    def set(self, on: bool) -> None:
        now = time.monotonic()
        if self._on_since is not None:
            self.add(now - self._on_since)
        self._on_since = now if on else None
