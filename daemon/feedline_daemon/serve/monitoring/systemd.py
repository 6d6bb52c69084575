"""Telling systemd how the daemon is: one datagram for each piece of news."""

import contextlib
import os
import socket
import time

_STARTING_SECONDS = 60


class SystemdNotifier:
    def __init__(self) -> None:
        # Taken out of the environment, so that no worker can speak for the daemon.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        watchdog, watched = os.environ.pop("WATCHDOG_USEC", ""), os.environ.pop("WATCHDOG_PID", "")
        self._is_watched = watchdog.isdigit() and watched in ("", str(os.getpid()))
        self._interval = min(int(watchdog) / 4e6, 5.0) if self._is_watched else 5.0
        self._next = 0.0

    def send(self, *lines: str) -> None:
        if self._address:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, contextlib.suppress(OSError):
                sender.settimeout(1)
                sender.connect(self._address)
                sender.send("\n".join(lines).encode())

    def ready(self) -> None:
        self.send("READY=1")
        self._next = 0.0

    def tick(self, *, starting: bool) -> None:
        if time.monotonic() >= self._next:
            self._next = time.monotonic() + (_STARTING_SECONDS / 4 if starting else self._interval)
            if starting:  # indexing a large database takes longer than any fixed limit
                self.send(f"EXTEND_TIMEOUT_USEC={_STARTING_SECONDS * 10**6}")
            elif self._is_watched:
                self.send("WATCHDOG=1")
