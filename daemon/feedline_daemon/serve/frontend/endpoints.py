"""Claiming the addresses to listen on, without harming whatever is there."""

import contextlib
import fcntl
import os
import socket
import stat
from collections.abc import Iterator

import zmq

from feedline import DaemonError
from feedline.protocol.endpoints import MEMORY_SUFFIX, default_directory, ipc_path

from .access import Access


def _is_listening(path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        return probe.connect_ex(path) == 0


@contextlib.contextmanager
def _claim(path: str) -> Iterator[None]:
    """ZeroMQ's bind would steal a live socket's path, and delete a file there."""
    paths = (path, path + MEMORY_SUFFIX)
    for name in paths:
        if os.path.lexists(name) and not stat.S_ISSOCK(os.lstat(name).st_mode):
            raise DaemonError(f"{name} exists and is not a socket; move it, or choose another endpoint")
    directory = os.path.dirname(path) or "."
    os.makedirs(directory, 0o700 if directory == default_directory() else 0o755, exist_ok=True)
    lock_path = path + ".lock"
    with open(os.open(lock_path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "rb") as lock:
        if not _try_lock(lock.fileno(), lock_path) or _is_listening(path):
            raise DaemonError(f"another daemon is already serving ipc://{path}; stop it, or pass --endpoint")
        _remove(*paths)
        try:
            yield
        finally:
            _remove(*paths, lock_path)


def _try_lock(descriptor: int, path: str) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # A daemon that was just ending may have removed the file that we locked.
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    except (BlockingIOError, FileNotFoundError):
        return False


def _remove(*paths: str) -> None:
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)


@contextlib.contextmanager
def creating_socket(path: str, group: int | None) -> Iterator[None]:
    """A socket takes its mode from the umask, so it is never open to more than it should be."""
    before = os.umask(0o177)
    try:
        yield
    finally:
        os.umask(before)
    if group is not None:
        _open_to_group(path, group, 0o660)
        if os.path.dirname(path) == default_directory():
            _open_to_group(default_directory(), group, 0o710)


def _open_to_group(path: str, group: int, mode: int) -> None:
    try:
        os.chown(path, -1, group)
    except PermissionError:
        raise DaemonError(
            f"cannot give {path} to the group {group}; the daemon's user must be in it"
        ) from None
    os.chmod(path, mode)


def bind(router: zmq.Socket, endpoint: str, access: Access, cleanup: contextlib.ExitStack) -> str:
    """Returns the endpoint as clients name it, with the port that was chosen for a `*` or a 0."""
    path = ipc_path(endpoint)
    # A listener keeps the options that the socket had when it was bound. Unix sockets need no keys.
    router.curve_server = False
    if access.key_pair and not path:
        router.curve_secretkey, router.curve_server = access.key_pair[1], True
    try:
        if path:
            cleanup.enter_context(_claim(path))
            with creating_socket(path, access.group):
                router.bind(endpoint)
            return endpoint
        router.ipv6 = "[" in endpoint
        router.bind(endpoint.replace("//localhost:", "//127.0.0.1:"))
        return router.get_string(zmq.LAST_ENDPOINT)
    except (OSError, zmq.ZMQError) as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise DaemonError(f"cannot listen on {endpoint}: {cause}; choose another with --endpoint") from None
