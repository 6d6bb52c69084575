"""Slow repairs that must not hold up the thread that finds the fault."""

import threading
import time
from collections.abc import Callable

from feedline import DatasetError


class Repair:
    """Runs in a thread, one at a time. A failure stands for `pause` seconds before the next try."""

    def __init__(self, pause: float) -> None:
        self._pause = pause
        self._running = threading.Lock()
        self._failed_at = 0.0
        self.failure: str | None = None

    @property
    def is_running(self) -> bool:
        return self._running.locked()

    def start(self, work: Callable[[], None]) -> bool:
        """False while a failure stands."""
        if self.failure and time.monotonic() - self._failed_at < self._pause:
            return False
        if self._running.acquire(blocking=False):
            try:
                threading.Thread(target=self._run, args=(work,), daemon=True).start()
            except RuntimeError:  # no thread is to be had now; the next call tries again
                self._running.release()
        return True

    def _run(self, work: Callable[[], None]) -> None:
        try:
            work()
            self.failure = None
        except Exception as error:
            self._failed_at = time.monotonic()
            self.failure = str(error) if isinstance(error, DatasetError) else repr(error)
        finally:
            self._running.release()
