"""The one private daemon that all the loaders of a process share."""

import collections
import itertools
import json
import os
import threading
import time
import weakref
from collections.abc import Mapping
from typing import Any

from ._local import check_platform, feed_over
from ._stream import node_share
from .protocol import image_list
from .protocol.checks import integer
from .protocol.errors import UsageError
from .protocol.image_list import ImageList
from .protocol.private_daemon import HOLD_SUFFIX, PrivateDaemon, dataset_settings

__all__ = ["Hold", "ImageList"]

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.005, 0.1


class _Shared:
    def __init__(self) -> None:
        check_platform("feedline.torch.DataLoader")
        sharing = node_share.ranks_on_node()
        self.daemon = PrivateDaemon(
            {"decoders": None},
            sharing_ranks=sharing,
            cores=node_share.cores_of_rank(sharing),
            takes_holds=True,
        )
        self.feed = feed_over(self.daemon)
        self.numbers = itertools.count()
        self._uses: dict[str, itertools.count[int]] = collections.defaultdict(lambda: itertools.count(1))

    def new_name(self, path: str) -> str:
        """Messages show it. It is never used again, so it cannot meet a dataset that is being dropped."""
        shown = os.fsencode(path).decode(errors="replace")
        return shown if (use := next(self._uses[shown])) == 1 else f"{shown} ({use})"


# By process, since a fork inherits these and must use none of them.
_shared: dict[int, _Shared] = {}
_locks: dict[int, threading.Lock] = {}


def _shared_here() -> _Shared:
    with _locks.setdefault(pid := os.getpid(), threading.Lock()):
        if pid not in _shared:
            _shared[pid] = _Shared()
        return _shared[pid]


class Hold:
    """Keeps a source in the process's daemon, as the dataset `name` of `feed`, until it is released.

    The source is as its files are now, whatever an earlier hold found. The daemon has as many decoders as
    the largest `workers` of all holds: at least one, and at most this rank's part of the cores.
    """

    def __init__(
        self, source: str | os.PathLike[str] | Mapping[str, Any] | ImageList, *, workers: int = 0
    ) -> None:
        workers = integer("num_workers", workers)
        settings = dataset_settings({"dataset": source.root if isinstance(source, ImageList) else source})[
            "dataset"
        ]
        shared = _shared_here()
        daemon, stem = shared.daemon, str(next(shared.numbers))
        self.feed, self.name, self._owner = shared.feed, shared.new_name(settings["path"]), os.getpid()
        files = {}
        if isinstance(source, ImageList):
            files[stem + image_list.SUFFIX] = source.packed
            settings = {"path": daemon.path_of(stem + image_list.SUFFIX)}
        # Not only the daemon's own limit, since more ranks may have started since it did.
        decoders = max(1, min(workers, node_share.cores_of_rank(node_share.ranks_on_node())))
        orders = {"name": self.name, "dataset": settings, "decoders": decoders}
        files[stem + HOLD_SUFFIX] = json.dumps(orders).encode()
        self.release = weakref.finalize(self, daemon.take_back, list(files))
        try:
            daemon.hand_over(files)
            self._wait_until_open()
        except BaseException:
            self.release()
            raise

    @property
    def is_own(self) -> bool:
        """A forked process needs holds of its own."""
        return self._owner == os.getpid()

    def _wait_until_open(self) -> None:
        """Until then its name is unknown. A silent daemon, or a source that is refused, is another error."""
        pause = _FIRST_PAUSE_SECONDS
        while True:
            try:
                self.feed.dataset(self.name)
                return
            except UsageError as error:
                if not str(error).startswith(f"there is no dataset {self.name!r}"):
                    raise
            time.sleep(pause)
            pause = min(1.5 * pause, _LONGEST_PAUSE_SECONDS)
