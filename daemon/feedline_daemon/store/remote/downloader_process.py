"""Keeping a downloader running for as long as this process has a dataset in an object store."""

import contextlib
import importlib.util
import logging
import os
import secrets
import selectors
import socket
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable

import msgspec

from feedline import DatasetError
from feedline_daemon.common.processes import SINGLE_THREADED

from .messages import Counts, Report

_log = logging.getLogger("feedline")
_SILENCE_SECONDS = 30.0
_PAUSE_SECONDS = 0.2

# Each is called in another thread, with the tickets of downloads that have ended.
ticket_listeners: list[Callable[[list[int]], None]] = []


class _Keeper:
    """It holds the socket, so whoever connects while a dead downloader is replaced simply waits."""

    def __init__(self) -> None:
        self.counts = Counts()
        self.address = b"\0feedline-" + secrets.token_hex(16).encode()
        self.process: subprocess.Popen[bytes] | None = None
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(self.address)
        self._listener.listen(socket.SOMAXCONN)
        self._environment, self._owner = os.environ | SINGLE_THREADED, os.getpid()
        self._stopped = threading.Event()
        threading.Thread(target=self._keep_running, daemon=True).start()

    def stop(self) -> None:
        if os.getpid() == self._owner:
            self._stopped.set()
            if self.process:
                self.process.kill()

    def _keep_running(self) -> None:
        with self._listener:
            while True:
                with contextlib.suppress(OSError):  # no process or descriptor is to be had just now
                    self._run()
                if self._stopped.wait(_PAUSE_SECONDS):
                    return
                _log.warning("the downloader ended or hung; starting another")

    def _run(self) -> None:
        counts = msgspec.structs.replace(self.counts, in_flight=0, queued_bytes=0, outages={})
        arguments = [str(self._listener.fileno()), str(self._owner), msgspec.json.encode(counts).decode()]
        # Its own process group, so that Ctrl-C reaches its owner alone.
        self.process = process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.downloader", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            pass_fds=[self._listener.fileno()],
            env=self._environment,
            process_group=0,
        )
        assert process.stdout
        with process, contextlib.ExitStack() as cleanup, selectors.PollSelector() as selector:
            cleanup.callback(process.kill)
            selector.register(process.stdout, selectors.EVENT_READ)
            unread = b""
            while not self._stopped.is_set() and selector.select(_SILENCE_SECONDS):
                if not (more := os.read(process.stdout.fileno(), 1 << 16)):
                    return
                *lines, unread = (unread + more).split(b"\n")
                for line in lines:
                    self._take(msgspec.json.decode(line, type=Report))

    def _take(self, report: Report) -> None:
        self.counts = report.counts
        for listener in ticket_listeners if report.ended_tickets else ():
            listener(report.ended_tickets)


class Downloader:
    """Its process ends when nobody holds this."""

    def __init__(self) -> None:
        self._keeper = _Keeper()
        self.address = self._keeper.address
        weakref.finalize(self, self._keeper.stop)

    @property
    def counts(self) -> Counts:
        return self._keeper.counts

    @property
    def pid(self) -> int | None:
        return self._keeper.process.pid if self._keeper.process else None


_running = weakref.WeakValueDictionary[object, Downloader]()


def running_downloader() -> Downloader:
    """This process's. A change of the keys or another setting gives a new one."""
    if importlib.util.find_spec("obstore") is None:
        raise DatasetError("an object store needs obstore; pip install 'feedline[s3]'")
    prefixes = ("AWS_", "AZURE_", "GOOGLE_", "FEEDLINE_")
    key = os.getpid(), frozenset(item for item in os.environ.items() if item[0].startswith(prefixes))
    return _running.get(key) or _running.setdefault(key, Downloader())
