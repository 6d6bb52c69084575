"""A decoder that has loaded the user's code copies itself, so that the others need not load it too."""

import contextlib
import gc
import os
import socket
import time

from feedline_daemon.common.processes import die_with_parent
from feedline_daemon.ipc import messages
from feedline_daemon.ipc.channel import Channel

_ADOPTION_SECONDS = 10.0
_HARMLESS_FILES = ("/memfd:feedline", "/dev/null", "/dev/urandom")


def fork(channel: Channel, supervisor: int) -> Channel | None:
    """Returns the new channel in the copy, which is the supervisor's child, and None in the original."""
    if (descriptor := channel.descriptors.popleft()) is None:
        return None
    with contextlib.suppress(OSError):
        if _is_safe({0, 1, 2, descriptor, channel.socket.fileno(), *channel.descriptors}):
            gc.freeze()  # or the collector would write to every object, and no page would stay shared
            if not (go_between := os.fork()):
                return _become_child_of(supervisor, descriptor, channel)
            os.waitpid(go_between, 0)
    os.close(descriptor)
    return None


def _is_safe(own_descriptors: set[int | None]) -> bool:
    """A copy would lack the user's threads, and share the position in the user's open files."""
    for entry in os.listdir("/proc/self/fd"):
        with contextlib.suppress(FileNotFoundError):  # the listing's own
            target = os.readlink(f"/proc/self/fd/{entry}")
            if int(entry) not in own_descriptors and not target.startswith(_HARMLESS_FILES):
                return False
    return len(os.listdir("/proc/self/task")) == 1


def _become_child_of(supervisor: int, descriptor: int, inherited: Channel) -> Channel:
    """By being orphaned while the supervisor adopts orphans."""
    go_between = os.getpid()
    try:
        if os.fork():
            os._exit(0)
    except OSError:
        os._exit(1)
    os.setpgid(0, 0)
    inherited.socket.close()
    for other in filter(None, inherited.descriptors):
        os.close(other)
    deadline = time.monotonic() + _ADOPTION_SECONDS
    while os.getppid() == go_between and time.monotonic() < deadline:
        time.sleep(0.001)
    if os.getppid() != supervisor:
        os._exit(1)  # the user's exit handlers are the original's to run
    die_with_parent(supervisor)
    os.set_inheritable(descriptor, False)
    return Channel(socket.socket(fileno=descriptor), messages.ToWorker)
