"""The datasets and decoders that a private daemon's owner asks for while it runs.

Each wish is a file in the owner's folder, so none comes over a socket, and all outlast a restart.
"""

import contextlib
import functools
import json
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple

from feedline import DaemonError
from feedline.protocol.private_daemon import HOLD_SUFFIX

from . import config
from .catalog import Catalog, ServedDataset
from .event_loop import EventLoop
from .failures import explained


class _Hold(NamedTuple):
    name: str
    dataset: dict[str, Any]
    decoders: int


def _read_holds(folder: Path) -> dict[str, _Hold]:
    holds = []
    for file in folder.iterdir():
        if file.suffix == HOLD_SUFFIX:
            with contextlib.suppress(FileNotFoundError):  # released just now
                holds.append(_Hold(**json.loads(file.read_bytes())))
    return {hold.name: hold for hold in holds}


def _open(hold: _Hold) -> ServedDataset:
    return ServedDataset(hold.name, config.dataset_settings(hold.name, hold.dataset))


class Holds:
    """`on_settled` is called whenever every dataset that is held has been opened or refused."""

    def __init__(
        self,
        loop: EventLoop,
        folder: str,
        catalog: Catalog,
        set_decoders: Callable[[int], None],
        on_settled: Callable[[], None],
    ) -> None:
        self._loop, self._folder, self._catalog = loop, Path(folder), catalog
        self._set_decoders, self._on_settled = set_decoders, on_settled
        self._holds: dict[str, _Hold] = {}
        self._opening: set[str] = set()
        self._is_looking = self._must_look_again = False

    def look(self) -> None:
        self._must_look_again = self._is_looking
        if not self._is_looking:
            self._is_looking = True
            self._loop.in_background(lambda: _read_holds(self._folder), self._follow)

    def _follow(self, found: Future[dict[str, _Hold]]) -> None:
        self._is_looking = False
        try:
            holds = found.result()
        except (OSError, ValueError) as error:  # the owner writes them again, and starts another daemon
            raise DaemonError(f"cannot read the orders in {self._folder}: {error}") from None
        for name in holds.keys() - self._holds.keys():
            self._opening.add(name)
            self._loop.in_background(
                functools.partial(_open, holds[name]), functools.partial(self._finish_opening, name)
            )
        self._holds = holds
        self._set_decoders(max((hold.decoders for hold in holds.values()), default=1))
        self._offer({})
        if self._must_look_again:
            self.look()

    def _finish_opening(self, name: str, opened: Future[ServedDataset]) -> None:
        self._opening.discard(name)
        try:
            added = {name: opened.result()}
        except Exception as error:
            added, self._catalog.refused[name] = {}, explained(error)
        self._offer(added)

    def _offer(self, added: dict[str, ServedDataset]) -> None:
        catalog = self._catalog
        catalog.adopt(
            {name: each for name, each in (catalog.datasets | added).items() if name in self._holds}
        )
        catalog.refused = {name: error for name, error in catalog.refused.items() if name in self._holds}
        if not self._opening & self._holds.keys():
            self._on_settled()
