"""A feed over a private daemon."""

import importlib.util
import os
import sys
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from ._stream import node_share
from ._stream.feed import Feed
from .protocol.checks import integer, number
from .protocol.errors import UsageError
from .protocol.limits import MAX_WORKERS
from .protocol.private_daemon import PrivateDaemon, dataset_settings
from .protocol.route import Route

_TIMEOUT_SECONDS = 60.0


class _DaemonHandle:
    """The feed and its streams hold this through their route; the daemon stops when the last lets go."""

    def __init__(self, daemon: PrivateDaemon) -> None:
        self._daemon = daemon
        self.stop = weakref.finalize(self, daemon.stop)

    def revive(self) -> None:
        self._daemon.revive()


def local(
    datasets: Mapping[str, str | os.PathLike[str] | Mapping[str, Any]],
    *,
    decoders: int | None = None,
    readers: int | None = None,
    memory: int | str | None = None,
    worker_timeout: float | None = None,
    max_pixels: int | None = None,
    ops: Mapping[str, str | Callable[..., Any]] | None = None,
) -> Feed:
    """A feed over a private daemon that serves `datasets`, a mapping of name to path.

    A path is a packed dataset, also as s3://bucket/prefix, or one that is served where it lies: a folder of
    images, .tar, .rec or .arrow files (also as a glob, or with {000..331}), or an LMDB. For somebody else's
    LMDB the value may be a mapping of "path" and any of "layout", "pixel_order" and "resolution". For a
    folder or an LMDB it may also have "masks" and "targets", the paths of each image's partners, with
    "match" and "unpaired".

    It needs no `__main__` guard. By default the ranks of a node divide its usable cores, and
    half of its memory, between them. `memory` and `worker_timeout` are as in the daemon's config. `ops`
    registers functions for ops.Custom, each by its import path, "module:function"; a transform may also hold
    the functions themselves.
    """
    check_platform("local()")
    sharing = node_share.ranks_on_node()
    daemon = PrivateDaemon(
        {
            "datasets": dataset_settings(datasets),
            "decoders": None if decoders is None else integer("decoders", decoders, 1, MAX_WORKERS),
            "readers": None if readers is None else integer("readers", readers, 1, MAX_WORKERS),
            "memory": memory if memory is None or isinstance(memory, str) else integer("memory", memory, 1),
            "worker_timeout": None if worker_timeout is None else number("worker_timeout", worker_timeout),
            "ops": {name: _import_path(name, function) for name, function in (ops or {}).items()},
            "python_path": [os.path.abspath(folder) for folder in sys.path] if ops else [],
            **({} if max_pixels is None else {"max_pixels": integer("max_pixels", max_pixels, 1, 2**40)}),
        },
        sharing_ranks=sharing,
        cores=node_share.cores_of_rank(sharing),
    )
    feed = feed_over(daemon)
    try:
        daemon.start()
    except BaseException:
        feed.close()
        raise
    return feed


def check_platform(user: str) -> None:
    if sys.platform != "linux" or not hasattr(os, "sched_getaffinity"):
        raise UsageError(
            f"{user} starts a daemon, which runs on Linux alone, and this is {sys.platform}; run `feedline "
            'serve` on a Linux machine or in a container, and use connect("tcp://host:port")'
        )
    if importlib.util.find_spec("feedline_daemon") is None:
        raise UsageError(f"{user} needs the whole product, and only the client is installed; use connect()")


def feed_over(daemon: PrivateDaemon) -> Feed:
    """The daemon stops when the feed is closed, or when it and its streams are gone."""
    handle = _DaemonHandle(daemon)
    route = Route([daemon.endpoint], _TIMEOUT_SECONDS, on_silence=handle.revive, send_code=daemon.send_code)
    return Feed(route, handle.stop)


def _import_path(name: object, function: object) -> str:
    path = (
        function
        if isinstance(function, str)
        else f"{getattr(function, '__module__', '')}:{getattr(function, '__qualname__', '<>')}"
    )
    if not isinstance(name, str) or path.startswith("__main__") or "<" in path:
        raise UsageError(
            f"the op {name!r} is registered by an import path, so it must be at the top of a module other "
            'than the main script, as "module:function"; or leave it out of ops=, and write '
            "ops.Custom(function)"
        )
    return path
