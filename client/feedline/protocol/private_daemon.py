"""A daemon that is started as a program, takes its orders on standard input, and ends with its owner."""

import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from . import answers, code
from .endpoints import MAX_PATH_BYTES
from .errors import DaemonError, UsageError
from .urls import as_url, local_path

HOLD_SUFFIX = ".hold"
# It tells of a change to the holds. A process ignores this one until it has a handler, as while it starts.
HOLDS_SIGNAL = getattr(signal, "SIGURG", signal.SIGTERM)

_TIMEOUT_SECONDS = 60.0
_STOP_SECONDS = 5.0
_MAX_STARTS = 5


class PrivateDaemon:
    """`sharing_ranks` divide the node's memory and CPU quota. `cores` is the owner's part of its cores.

    One that `takes_holds` gets its datasets, and its number of decoders, from files that are handed over.
    """

    def __init__(
        self,
        settings: dict[str, Any],
        *,
        more_endpoints: Sequence[str] = (),
        sharing_ranks: int = 1,
        cores: int | None = None,
        takes_holds: bool = False,
    ) -> None:
        parent = tempfile.gettempdir()
        fits = len(os.fsencode(parent)) + len("/feedline-12345678/socket") <= MAX_PATH_BYTES
        self._directory = tempfile.mkdtemp(prefix="feedline-", dir=parent if fits else "/tmp")
        self._owner = os.getpid()
        self._process: subprocess.Popen[bytes] | None = None
        self._starts = 0
        self._made_at = time.time()
        self._files: dict[str, bytes] = {}
        self._starting = threading.Lock()
        self.endpoint = f"ipc://{self._directory}/socket"
        self._orders = {
            "settings": {**settings, "endpoints": [self.endpoint, *more_endpoints]},
            "directory": self._directory,
            "owner": self._owner,
            "sharing_ranks": sharing_ranks,
            "own_cores": cores is not None,
            "cores": cores,
            # Whoever reaches another endpoint must not be able to name the owner's code.
            "takes_code": not more_endpoints,
            "takes_holds": takes_holds,
        }

    def send_code(self, name: str, sent: code.Code) -> str:
        """Put it where the daemon looks, in a folder that only this user can write to."""
        packed = code.pack(name, sent, self._made_at)
        self._files[file := code.file_name(packed)] = packed
        self._write_files()
        return file

    def path_of(self, file: str) -> str:
        return os.path.join(self._directory, file)

    def hand_over(self, files: Mapping[str, bytes]) -> None:
        """They are written in this order. A daemon that is not running is started, with fresh tries."""
        self._files.update(files)
        with self._starting:
            if self.is_running():
                self._write_files()
            else:
                self._starts = 0
                self.start()
        self._announce_change()

    def take_back(self, files: Sequence[str]) -> None:
        """It takes no lock, since the garbage collector may call it at any point."""
        if os.getpid() == self._owner:
            for file in reversed(files):
                self._files.pop(file, None)
                with contextlib.suppress(OSError):
                    os.unlink(self.path_of(file))
            self._announce_change()

    def _announce_change(self) -> None:
        if process := self._process:
            process.send_signal(HOLDS_SIGNAL)

    def _write_files(self) -> None:
        os.makedirs(self._directory, mode=0o700, exist_ok=True)
        if os.lstat(self._directory).st_uid != os.geteuid():
            raise DaemonError(
                f"{self._directory} is gone, and another user has taken its name; call local() again"
            )
        for file, packed in self._files.copy().items():
            if not (path := Path(self._directory, file)).exists():
                (partial := path.with_suffix(f".{threading.get_native_id()}")).write_bytes(packed)
                partial.replace(path)

    def start(self) -> None:
        self._starts += 1
        self._write_files()  # a daemon that ends by itself takes the folder along
        # Its own session, so that Ctrl-C in a terminal or a notebook interrupts the caller alone.
        command = [sys.executable, "-P", "-m", "feedline_daemon.cli.private"]
        # With one hash seed, a set in the user's code has one order in every decoder.
        env = {"PYTHONHASHSEED": "0", **os.environ} if self._orders.get("takes_code") else None
        process = self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, env=env, start_new_session=True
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
            raise answers.Failed(report["kind"], report["message"]).error()

    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def revive(self) -> None:
        if os.getpid() != self._owner:
            return
        with self._starting:
            if not self._process or self.is_running():
                return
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


def dataset_settings(datasets: object) -> dict[str, dict[str, Any]]:
    if not isinstance(datasets, Mapping) or not datasets:
        raise UsageError(
            f'datasets must map names to paths, as in {{"train": "data/train"}}, not {datasets!r}'
        )
    return {name: _dataset(name, source) for name, source in datasets.items()}


def _dataset(name: object, source: object) -> dict[str, Any]:
    options = dict(source) if isinstance(source, Mapping) else {"path": source}
    path = options.pop("path", None)
    for key in ("masks", "targets"):
        if (partners := options.get(key)) and isinstance(partners, str | os.PathLike):
            options[key] = os.path.abspath(os.path.expanduser(local_path(partners, key)))
    plain = all(isinstance(value, str | int | None) for value in options.values())
    if not isinstance(name, str) or not isinstance(path, str | os.PathLike) or not plain:
        raise UsageError(
            f'datasets maps names to paths or to {{"path": ..., "layout": ...}}, not {name!r} to {source!r}'
        )
    if not path:  # as from a variable that is not set. It would be the working directory
        raise UsageError(f"the path of the dataset {name!r} is empty")
    return {"path": as_url(path) or os.path.abspath(os.path.expanduser(path)), **options}
