"""Telling a shortage of the machine's from a fault of the data's."""

import errno

_DESCRIPTORS = "out of file descriptors; close other streams, or raise its `ulimit -n`"
_MEMORY = "out of memory; lower batch_size or the daemon's `memory`, or give it more"


def shortage(error: BaseException) -> str | None:
    """What a process is, in words that follow "is", if that is the cause."""
    if isinstance(error, MemoryError):
        return _MEMORY
    number = error.errno if isinstance(error, OSError) else None
    return {errno.EMFILE: _DESCRIPTORS, errno.ENFILE: _DESCRIPTORS, errno.ENOMEM: _MEMORY}.get(number or 0)
