"""Claiming the addresses to listen on, without harming whatever is there."""

import contextlib
import fcntl
import ipaddress
import os
import socket
import stat
from collections.abc import Iterator

import zmq

from feedline import DaemonError, UsageError
from feedline._endpoints import MEMORY_SUFFIX, check_endpoint, default_directory, ipc_path, tcp_address


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check(endpoint: str) -> None:
    path, address = ipc_path(check_endpoint(endpoint)), tcp_address(endpoint)
    if path and path.startswith(("@", "*")):
        raise UsageError(f"{endpoint} has no file, so anybody could connect to it; name a path")
    if address and not is_loopback(address[0]):
        raise UsageError(f"{endpoint} reaches beyond this machine; listen on tcp://127.0.0.1:PORT")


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
def owner_only() -> Iterator[None]:
    """A socket takes its mode from the umask; a chmod afterwards would leave a gap."""
    before = os.umask(0o177)
    try:
        yield
    finally:
        os.umask(before)


def bind(router: zmq.Socket, endpoint: str, cleanup: contextlib.ExitStack) -> str:
    """Returns the endpoint as clients name it, with the port that was chosen for a `*` or a 0."""
    try:
        if path := ipc_path(endpoint):
            cleanup.enter_context(_claim(path))
            with owner_only():
                router.bind(endpoint)
            return endpoint
        router.ipv6 = "[" in endpoint
        router.bind(endpoint.replace("//localhost:", "//127.0.0.1:"))
        return router.get_string(zmq.LAST_ENDPOINT)
    except (OSError, zmq.ZMQError) as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise DaemonError(f"cannot listen on {endpoint}: {cause}; choose another with --endpoint") from None
