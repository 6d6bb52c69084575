"""One reader or decoder, as the supervisor sees it."""

import os
import socket
import subprocess
import sys
from collections import deque
from typing import Any

from feedline_daemon.common.processes import SINGLE_THREADED, AdoptedProcess
from feedline_daemon.ipc import messages
from feedline_daemon.ipc.channel import Channel

from ..monitoring.meters import Stopwatch


def channel_pair() -> tuple[Channel, socket.socket]:
    """The supervisor's end, and the worker's."""
    ours, theirs = socket.socketpair()
    ours.setblocking(False)
    ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
    return Channel(ours, messages.ToSupervisor), theirs


def spawn(role: str) -> tuple[subprocess.Popen, Channel]:
    channel, theirs = channel_pair()
    with theirs:
        arguments = [role, str(theirs.fileno()), str(os.getpid())]
        # Its own process group, so that Ctrl-C reaches the supervisor alone.
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "feedline_daemon.workers", *arguments],
            stdin=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            env=os.environ | SINGLE_THREADED,
            process_group=0,
        )
    return process, channel


class WorkerProcess:
    def __init__(
        self,
        role: str,
        process: subprocess.Popen | AdoptedProcess,
        channel: Channel,
        now: float,
        predecessor: "WorkerProcess | None" = None,
    ) -> None:
        self.role, self.process, self.channel = role, process, channel
        self.ready = False
        self.dead = False  # while its replacement cannot be started
        # One that serves other streams while the usual workers are stuck.
        self.stands_in: bool = predecessor.stands_in if predecessor else False
        # One too many, as when a fork has taken its place. It gets no more tasks, and ends after its last.
        self.retires: bool = predecessor.retires if predecessor else False
        self.known: set[int] = set()
        self.tasks: deque[Any] = deque()  # answered in this order
        self.task_limits: deque[float] = deque()  # the seconds that each may take
        self.tasks_done = 0
        self.busy = Stopwatch()
        self.since = now  # when it began to boot, or began its current task
        self.stopped_since: float | None = None
        self.restarts: int = predecessor.restarts + 1 if predecessor else 0
        self.boot_deaths: int = predecessor.boot_deaths + 1 if predecessor and not predecessor.ready else 0

    def is_stopped(self) -> bool:
        try:
            return os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT) is not None
        except ChildProcessError:
            return False
