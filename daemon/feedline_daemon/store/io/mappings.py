"""Small files that a reader maps, since for a small record a system call costs more than the copy."""

import contextlib
import mmap
import weakref

# What all of them may add to the address space and the resident size of a reader.
_MOST_MAPPED_BYTES = 256 << 20

_mapped: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
_is_allowed = False


def allow() -> None:
    """For a process of ours with one thread: a copy handles SIGBUS, and holds the GIL if the disk stalls."""
    global _is_allowed
    _is_allowed = True


def map_if_small(descriptor: int, size: int) -> mmap.mmap | None:
    if _is_allowed and 0 < size <= _MOST_MAPPED_BYTES - sum(map(len, _mapped)):
        with contextlib.suppress(OSError, ValueError):  # then it is read
            mapping = mmap.mmap(descriptor, size, prot=mmap.PROT_READ)
            mapping.madvise(mmap.MADV_RANDOM)
            _mapped.add(mapping)
            return mapping
    return None
