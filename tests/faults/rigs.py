"""Bringing faults about: a TCP proxy that can be cut, and workers with a flaw."""

import contextlib
import os
import select
import socket
import threading
import time

from feedline import ops

SPEC = {
    "batch_size": 20,
    "shuffle": True,
    "transform": [ops.RandomResizedCrop(160), ops.RandomHorizontalFlip()],
}


class Proxy:
    """On loopback. After each of `budgets` bytes towards the client, it cuts or stalls that connection."""

    def __init__(self, endpoint, *, budgets=(), stall=False, bytes_per_second=None):
        self._target = ("127.0.0.1", int(endpoint.rpartition(":")[2]))
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.endpoint = f"tcp://127.0.0.1:{self._listener.getsockname()[1]}"
        self.budgets, self.stall = list(budgets), stall
        self.bytes_per_second = bytes_per_second
        self._closed = threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._closed.set()

    def _accept(self):
        with self._listener:
            while not self._closed.is_set():
                if select.select([self._listener], [], [], 0.05)[0]:
                    threading.Thread(
                        target=self._carry, args=self._listener.accept()[:1], daemon=True
                    ).start()

    def _carry(self, client):
        with client, contextlib.suppress(OSError), socket.create_connection(self._target, 10) as daemon:
            while not self._closed.is_set():
                for source in select.select([client, daemon], [], [], 0.05)[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    if source is daemon and self._is_spent(len(data)):
                        self._closed.wait(120 if self.stall else 0)
                        return
                    (client if source is daemon else daemon).sendall(data)

    def _is_spent(self, size):
        if self.bytes_per_second:
            time.sleep(size / self.bytes_per_second)
        if self.budgets:
            self.budgets[0] -= size
            if self.budgets[0] < 0:
                del self.budgets[0]
                return True
        return False


def flawed_workers(folder, role, flaw):
    """An environment in which each worker of this role runs the code `flaw` as it starts."""
    body = "".join(f"    {line}\n" for line in flaw.strip().splitlines())
    (folder / "sitecustomize.py").write_text(
        f"import os, signal, sys, time\nif {role!r} in sys.orig_argv:\n{body}"
    )
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))}


def on_record(role, index, action):
    return f"""
from feedline_daemon.workers import {role} as module
run = module.{role.title()}.run
def flawed(self, task):
    unread = getattr(task, "fatal_fault", None) or b"in a row" in getattr(task, "contents", b"")
    if {index} in task.index and not unread:
        {action}
    return run(self, task)
module.{role.title()}.run = flawed
"""
