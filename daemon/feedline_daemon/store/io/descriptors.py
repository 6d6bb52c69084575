"""Keeping the files that were read last open, within the limit of the whole process."""

import contextlib
import itertools
import os
import resource
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable

# Twice what a window and the one ahead of it can touch, at 1,024 chunks each.
_MOST_OPEN = 4096


def most_open() -> int:
    """Most of the limit is left to the program around us."""
    return max(1, min(_MOST_OPEN, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4))


class Descriptor:
    """Closed when nobody holds it, so eviction never closes one under another thread's read."""

    __slots__ = ("number",)

    def __init__(self, number: int) -> None:
        self.number = number

    def __del__(self, close: Callable[[int], None] = os.close) -> None:  # at exit, `os` may be gone
        close(self.number)


# By owner and file, the least recently used first. It has no lock, which a fork could leave held.
_recent: OrderedDict[tuple[int, int], Descriptor] = OrderedDict()
_owners = itertools.count()


def _forget(owner: int) -> None:
    for key in list(_recent):
        if key[0] == owner:
            _recent.pop(key, None)


def _make_room() -> None:
    with contextlib.suppress(KeyError):  # another thread was quicker
        for _ in range(len(_recent) + 1 - most_open()):
            _recent.popitem(last=False)


class DescriptorCache:
    """One owner's part of the process's open files. They are closed when it goes."""

    def __init__(self) -> None:
        self._owner = next(_owners)
        weakref.finalize(self, _forget, self._owner)

    def get(self, files: Iterable[int], open_file: Callable[[int], int]) -> dict[int, Descriptor]:
        held = {}
        for file in files:
            key = self._owner, file
            try:
                _recent.move_to_end(key)
                held[file] = _recent[key]
            except KeyError:
                _make_room()
                held[file] = _recent[key] = Descriptor(open_file(file))
        return held
