"""Looking at the datasets' files now and then, off the event loop and one look at a time."""

import logging
from collections.abc import Callable
from concurrent.futures import Future

from ..catalog import Catalog, ServedDataset
from ..event_loop import EventLoop

_log = logging.getLogger("feedline")
_INTERVAL_SECONDS = 10.0
_OVERDUE_SECONDS = 3.0


def _check_each(datasets: list[ServedDataset]) -> None:
    for served in datasets:
        try:
            served.check_files()
        except Exception as error:  # the other datasets are still looked at
            if served.fault != (fault := f"its files cannot be checked: {error!r}"):
                _log.exception("dataset %r: %s", served.name, fault)
            served.fault = fault


class FileWatch:
    def __init__(self, loop: EventLoop, catalog: Catalog) -> None:
        self._loop = loop
        self._catalog = catalog
        self._began = 0.0
        self._looking = False
        self._waiting: list[Callable[[], None]] = []

    @property
    def is_overdue(self) -> bool:
        return self._looking and self._loop.clock - self._began > _OVERDUE_SECONDS

    def after_a_look(self, callback: Callable[[], None]) -> None:
        """Or without one, if the disk does not answer."""
        self._waiting.append(callback)
        self._look()

    def tick(self) -> None:
        if self.is_overdue:
            self._call_back()
        elif self._loop.clock - self._began > _INTERVAL_SECONDS:
            self._look()

    def _look(self) -> None:
        if not self._looking:
            self._looking, self._began = True, self._loop.clock
            datasets = list(self._catalog.datasets.values())
            self._loop.in_background(lambda: _check_each(datasets), self._finish)

    def _finish(self, look: Future[None]) -> None:
        self._looking = False
        self._call_back()
        look.result()

    def _call_back(self) -> None:
        while self._waiting:
            self._waiting.pop()()
