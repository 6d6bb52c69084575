"""CURVE keys, in the certificate files that `feedline keygen` writes."""

import os
from typing import NamedTuple

import zmq.auth
from zmq.utils import z85

from .errors import UsageError

KeyFile = str | os.PathLike[str]
_KEY_CHARACTERS = 40
_MAX_FILE_BYTES = 1 << 16


class ClientKeys(NamedTuple):
    public: bytes
    secret: bytes
    server: bytes

    def __repr__(self) -> str:
        return f"<ClientKeys {self.public.decode()}>"


def _is_key(key: bytes) -> bool:
    try:
        return len(key) == _KEY_CHARACTERS and z85.encode(z85.decode(key)) == key
    except Exception:  # the decoder raises several types
        return False


def _load(path: KeyFile) -> tuple[bytes, bytes | None]:
    path = os.path.expanduser(path)
    try:
        if os.stat(path).st_size > _MAX_FILE_BYTES:
            raise ValueError
        public, secret = zmq.auth.load_certificate(path)
        if not _is_key(public) or (secret is not None and not _is_key(secret)):
            raise ValueError
    except OSError as error:
        raise UsageError(f"cannot read the key file {path}: {error.strerror or 'it is not a file'}") from None
    except (ValueError, IndexError):
        raise UsageError(f"{path} is not a key file; make one with `feedline keygen`") from None
    return public, secret


def public_key(source: KeyFile) -> bytes:
    """From a file, or from the key's own 40 characters."""
    if isinstance(source, str) and not os.path.exists(source) and _is_key(os.fsencode(source)):
        return source.encode()
    return _load(source)[0]


def key_pair(path: KeyFile) -> tuple[bytes, bytes]:
    public, secret = _load(path)
    if secret is None:
        raise UsageError(f"{path} holds a public key alone; name the .key_secret file beside it")
    return public, secret


def client_keys(key: KeyFile | None, server_key: KeyFile | None) -> ClientKeys | None:
    key = key or os.environ.get("FEEDLINE_KEY")
    server_key = server_key or os.environ.get("FEEDLINE_SERVER_KEY")
    if not key and not server_key:
        return None
    if not key or not server_key:
        raise UsageError(
            "a client needs both its own secret key (key= or $FEEDLINE_KEY) and the daemon's public key "
            "(server_key= or $FEEDLINE_SERVER_KEY)"
        )
    return ClientKeys(*key_pair(key), public_key(server_key))
