"""Files in memory, through libc: a Python built for an old one, as conda's is, has no os.memfd_create."""

import ctypes
import fcntl
import os

_MFD_CLOEXEC, _MFD_ALLOW_SEALING = 1, 2
_F_ADD_SEALS, _F_SEAL_SEAL, _F_SEAL_SHRINK = 1033, 1, 2
_libc = ctypes.CDLL(None, use_errno=True)


def create(purpose: str) -> int:
    """The descriptor of an empty file that can grow and never shrink."""
    descriptor = _libc.memfd_create(f"feedline-{purpose}".encode(), _MFD_CLOEXEC | _MFD_ALLOW_SEALING)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    fcntl.fcntl(descriptor, _F_ADD_SEALS, _F_SEAL_SHRINK | _F_SEAL_SEAL)
    return descriptor
