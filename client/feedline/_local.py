"""A private daemon, started as a program, that ends with its caller."""

import importlib.util
import json
import os
import select
import shutil
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from . import _ranks, _wire
from ._checks import integer
from ._endpoints import MAX_PATH_BYTES
from ._errors import DaemonError, UsageError
from ._feed import Feed
from ._sockets import Route

MAX_WORKERS = 1024
_TIMEOUT_SECONDS = 60.0
_STOP_SECONDS = 5.0
_MAX_STARTS = 5


class _PrivateDaemon:
    def __init__(self, settings: dict[str, Any]) -> None:
        parent = tempfile.gettempdir()
        fits = len(os.fsencode(parent)) + len("/feedline-12345678/socket") <= MAX_PATH_BYTES
        self._directory = tempfile.mkdtemp(prefix="feedline-", dir=parent if fits else "/tmp")
        self._owner = os.getpid()
        self._process: subprocess.Popen[bytes] | None = None
        self._starts = 0
        self.endpoint = f"ipc://{self._directory}/socket"
        self._orders = {
            "settings": {**settings, "endpoints": [self.endpoint]},
            "directory": self._directory,
            "owner": self._owner,
            "sharing_ranks": _ranks_on_node(),
            "own_cores": _bound_by_launcher(),
        }

    def start(self) -> None:
        self._starts += 1
        os.makedirs(self._directory, mode=0o700, exist_ok=True)
        # Its own session, so that Ctrl-C in a terminal or a notebook interrupts the caller alone.
        command = [sys.executable, "-P", "-m", "feedline_daemon.cli.private"]
        process = self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, start_new_session=True
        )
        assert process.stdin and process.stdout
        with process.stdin:
            process.stdin.write(json.dumps(self._orders).encode())
        with process.stdout:
            line = b"\n"
            while line == b"\n":  # its sign of life while it opens the datasets
                if not select.select([process.stdout], [], [], _TIMEOUT_SECONDS)[0]:
                    raise DaemonError(f"the private daemon gave no sign of life for {_TIMEOUT_SECONDS:g} s")
                line = process.stdout.readline()
        if not line:
            raise DaemonError("the private daemon ended as it started; its messages are on standard error")
        if (report := json.loads(line))["type"] == "error":
            raise _wire.error_from(report)

    def revive(self) -> None:
        if os.getpid() == self._owner and self._process and self._process.poll() is not None:
            if self._starts >= _MAX_STARTS:
                raise DaemonError(f"the private daemon has died {self._starts} times; is memory running out?")
            self.start()

    def stop(self) -> None:
        if os.getpid() != self._owner:
            return
        process, self._process = self._process, None
        if process:
            process.terminate()
            try:
                process.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait(_STOP_SECONDS)
        shutil.rmtree(self._directory, ignore_errors=True)


class _Lifeline:
    """The feed and its streams hold this through their route; the daemon stops when the last lets go."""

    def __init__(self, daemon: _PrivateDaemon) -> None:
        self._daemon = daemon
        self.stop = weakref.finalize(self, daemon.stop)

    def revive(self) -> None:
        self._daemon.revive()


def _ranks_on_node() -> int:
    ranks = _ranks.detect()
    return max(1, ranks.world_size // ranks.nodes) if ranks.nodes > 0 else 1


def _bound_by_launcher() -> bool:
    try:
        return os.sched_getaffinity(0) < os.sched_getaffinity(os.getppid())
    except OSError:
        return False


def local(
    datasets: Mapping[str, str | os.PathLike[str] | Mapping[str, Any]],
    *,
    decoders: int | None = None,
    readers: int | None = None,
    max_pixels: int | None = None,
    ops: Mapping[str, str | Callable[..., Any]] | None = None,
) -> Feed:
    """A feed over a private daemon that serves `datasets`, a mapping of name to path.

    For somebody else's LMDB the value may be a mapping of "path" and any of "layout", "pixel_order" and
    "resolution". It needs no `__main__` guard. By default the ranks of a node divide its usable cores
    between them, unless the launcher bound each rank to cores of its own. `ops` registers functions for
    ops.Custom, each by its import path, "module:function".
    """
    if importlib.util.find_spec("feedline_daemon") is None:
        raise UsageError("local() needs the whole product, and only the client is installed; use connect()")
    if not isinstance(datasets, Mapping) or not datasets:
        raise UsageError(
            f'datasets must map names to paths, as in {{"train": "data/train"}}, not {datasets!r}'
        )
    daemon = _PrivateDaemon(
        {
            "datasets": {name: _dataset(name, source) for name, source in datasets.items()},
            "decoders": None if decoders is None else integer("decoders", decoders, 1, MAX_WORKERS),
            "readers": None if readers is None else integer("readers", readers, 1, MAX_WORKERS),
            "ops": {name: _import_path(name, function) for name, function in (ops or {}).items()},
            "python_path": [os.path.abspath(folder) for folder in sys.path] if ops else [],
            **({} if max_pixels is None else {"max_pixels": integer("max_pixels", max_pixels, 1, 2**40)}),
        }
    )
    lifeline = _Lifeline(daemon)
    try:
        daemon.start()
    except BaseException:
        lifeline.stop()
        raise
    return Feed(Route([daemon.endpoint], _TIMEOUT_SECONDS, on_silence=lifeline.revive), lifeline.stop)


def _import_path(name: object, function: object) -> str:
    path = (
        function
        if isinstance(function, str)
        else f"{getattr(function, '__module__', '')}:{getattr(function, '__qualname__', '<>')}"
    )
    if not isinstance(name, str) or path.startswith("__main__") or "<" in path:
        raise UsageError(
            f"the op {name!r} runs in other processes, which import it; put it at the top of a module other "
            'than the main script, and name it as "module:function"'
        )
    return path


def _dataset(name: object, source: object) -> dict[str, Any]:
    options = dict(source) if isinstance(source, Mapping) else {"path": source}
    path = options.pop("path", None)
    plain = all(isinstance(value, str | int | None) for value in options.values())
    if not isinstance(name, str) or not isinstance(path, str | os.PathLike) or not plain:
        raise UsageError(
            f'datasets maps names to paths or to {{"path": ..., "layout": ...}}, not {name!r} to {source!r}'
        )
    return {"path": os.path.abspath(os.path.expanduser(path)), **options}
