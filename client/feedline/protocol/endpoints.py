"""Where a daemon listens."""

import os
import re
import socket
from collections.abc import Sequence

from .errors import UsageError

# Descriptors of shared memory travel over a plain Unix socket beside the ZeroMQ one.
MEMORY_SUFFIX = ".fd"
MAX_PATH_BYTES = 107 - len(MEMORY_SUFFIX)

_TCP = re.compile(r"tcp://(\[[0-9A-Fa-f:.]+\]|[\w.*-]+):(\d{1,5}|\*)")


def default_directory() -> str:
    # Not $XDG_RUNTIME_DIR or $TMPDIR: they differ between one user's shells, jobs and services.
    return f"/tmp/feedline-{os.getuid()}"


def default_endpoints() -> list[str]:
    if listed := os.environ.get("FEEDLINE_ENDPOINT", "").replace(",", " ").split():
        return listed
    if not hasattr(os, "getuid"):
        raise UsageError('no daemon runs on this system; name one on Linux, as in connect("tcp://host:port")')
    directory = default_directory()
    if os.path.lexists(directory) and os.lstat(directory).st_uid != os.getuid():
        raise UsageError(f"{directory} belongs to another user; remove it, or set FEEDLINE_ENDPOINT")
    return [f"ipc://{directory}/feedline.sock"]


def ipc_path(endpoint: str) -> str | None:
    return endpoint.removeprefix("ipc://") if endpoint.startswith("ipc://") else None


def tcp_address(endpoint: str) -> tuple[str, str] | None:
    """The host, without brackets, and the port."""
    match = _TCP.fullmatch(endpoint)
    return (match[1].strip("[]"), match[2]) if match else None


def resolve(endpoint: str) -> list[str]:
    """A name with several addresses is a pool. One that does not resolve yet is left for ZeroMQ to retry."""
    if (address := tcp_address(endpoint)) is None:
        return [endpoint]
    try:
        found = socket.getaddrinfo(address[0], None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return [endpoint]
    # One family alone, or a daemon with both would count twice.
    hosts = {str(each[4][0]) for each in found if each[0] == socket.AF_INET} or {
        f"[{each[4][0]}]" for each in found
    }
    return [f"tcp://{host}:{address[1]}" for host in sorted(hosts)]


def check_endpoint(endpoint: object) -> str:
    if isinstance(endpoint, str) and endpoint.isprintable():
        if path := ipc_path(endpoint):
            if (length := len(os.fsencode(path))) > MAX_PATH_BYTES:
                raise UsageError(
                    f"the socket path {path!r} is too long: it has {length} bytes, and a Unix socket leaves "
                    f"room for {MAX_PATH_BYTES}; choose a shorter one"
                )
            return endpoint
        if (address := tcp_address(endpoint)) and (address[1] == "*" or int(address[1]) < 65536):
            return endpoint
    raise UsageError(f"{endpoint!r} is not an endpoint; write ipc:///path/to/socket or tcp://host:port")


def endpoint_list(endpoint: str | Sequence[str] | None) -> list[str]:
    if endpoint is None:
        endpoint = default_endpoints()
    given = endpoint if isinstance(endpoint, list | tuple) and endpoint else [endpoint]
    return list(dict.fromkeys(map(check_endpoint, given)))
