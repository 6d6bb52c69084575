"""Trying a request again until the object store is back, or has been away for too long."""

import asyncio
import math
import os
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from feedline import DatasetError, UsageError

from .messages import Counts
from .objects import UnavailableError

T = TypeVar("T")

OUTAGE_VARIABLE = "FEEDLINE_OUTAGE_SECONDS"
_DEFAULT_SECONDS = 300.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0
_WORTH_TELLING_SECONDS = 1.0
# After this long without a failure, the next one begins another outage.
_FORGOTTEN_SECONDS = 30.0


def outage_seconds() -> float:
    text = os.environ.get(OUTAGE_VARIABLE, "").strip()
    try:
        if 0 < (seconds := float(text or _DEFAULT_SECONDS)) < math.inf:
            return seconds
    except ValueError:
        pass
    raise UsageError(f"{OUTAGE_VARIABLE} must be a number of seconds above 0, not {text!r}")


class Retries:
    """For the requests to one URL."""

    def __init__(self, url: str, deadline: float, counts: Counts) -> None:
        self._url, self._deadline, self._counts = url, deadline, counts
        # For each request that is being tried again, since when it has failed.
        self._failing: dict[object, float] = {}
        self._cause = ""
        # Since when all have failed, so that those which waited for their turn do not each wait anew.
        self._down_since: float | None = None
        self._failed_at = 0.0

    def outage(self) -> str | None:
        seconds = time.monotonic() - min(self._failing.values(), default=math.inf)
        if seconds < _WORTH_TELLING_SECONDS:
            return None
        return (
            f"the object store of {self._url} has been unavailable for {seconds:.0f} s ({self._cause}); "
            f"waiting for up to {self._deadline:g} s"
        )

    def _check_deadline(self, since: float | None) -> None:
        if since is not None and (seconds := self._failed_at - since) >= self._deadline:
            raise DatasetError(
                f"the object store of {self._url} was unavailable for {seconds:.0f} s: {self._cause}. Check "
                f"the server and its endpoint, or raise {OUTAGE_VARIABLE}"
            )

    def _note_failure(self, request: object, began: float, cause: str) -> None:
        if self._down_since is None or began - self._failed_at > _FORGOTTEN_SECONDS:
            self._down_since = began
        self._failed_at, self._cause = time.monotonic(), cause
        self._check_deadline(min(self._failing.setdefault(request, began), self._down_since))

    async def run(self, request: Callable[[], Awaitable[T]]) -> T:
        if time.monotonic() - self._failed_at < _LONGEST_PAUSE:
            self._check_deadline(self._down_since)
        pause = _FIRST_PAUSE
        try:
            while True:
                began = time.monotonic()
                self._counts.requests += 1
                try:
                    result = await request()
                except UnavailableError as error:
                    self._note_failure(request, began, str(error))
                else:
                    self._down_since = None
                    return result
                self._counts.retries += 1
                await asyncio.sleep(pause * random.uniform(0.5, 1))
                pause = min(2 * pause, _LONGEST_PAUSE)
        finally:
            self._failing.pop(request, None)
