"""Running a function over many items in other processes, in order and in bounded memory."""

import multiprocessing
import os
import resource
import signal
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from typing import Any, TypeVar

from feedline import DatasetError

from .processes import SINGLE_THREADED, die_with_parent

_GROUP_ITEMS = 16
_GROUP_BYTES = 4 << 20
_GROUP_SECONDS = 600
_GROUPS_PER_WORKER = 3
_DESCRIPTORS_PER_WORKER = 2
_OTHER_DESCRIPTORS = 32

Item = TypeVar("Item")


def _start_worker(parent: int) -> None:
    import cv2

    die_with_parent(parent)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    cv2.setNumThreads(0)


def _bytes_in(value: Any) -> int:
    if isinstance(value, list | tuple | dict):
        return sum(map(_bytes_in, value.values() if isinstance(value, dict) else value))
    return len(value) if isinstance(value, bytes | str) else getattr(value, "nbytes", 8)


def _run_group(function: Callable[[Any], Any], arguments: list[Any]) -> tuple[list[Any], int]:
    """The results and their bytes. It stops early where they are large, which no argument shows."""
    results, size = [], 0
    for argument in arguments:
        results.append(function(argument))
        if (size := size + _bytes_in(results[-1])) >= _GROUP_BYTES:
            break
    return results, size


@dataclass
class _Group:
    items: list[Any]
    # What it takes in memory, with its results as far as they can be foreseen.
    bytes: int
    future: Future | None = None


def _next_group(items: Iterator[Item], held: Callable[[Item], Any], result_bytes: int) -> _Group:
    group = _Group([], 0)
    for item in items:
        group.items.append(item)
        group.bytes += max(_bytes_in(held(item)), result_bytes)
        if len(group.items) == _GROUP_ITEMS or group.bytes >= _GROUP_BYTES:
            break
    return group


def _most_workers() -> int:
    """A quarter of the descriptors is left to a store that is being read."""
    spare = resource.getrlimit(resource.RLIMIT_NOFILE)[0] * 3 // 4 - _OTHER_DESCRIPTORS
    return max(1, spare // _DESCRIPTORS_PER_WORKER)


def in_order(
    function: Callable[[Any], Any],
    items: Iterable[Item],
    *,
    argument: Callable[[Item], Any],
    name: Callable[[Item], str],
    workers: int,
    held: Callable[[Item], Any] | None = None,
) -> Generator[tuple[Item, Any], None, None]:
    """Each item with `function(argument(item))`. `name` says where a worker died.

    `held` gives the values that an item keeps in memory, where they are more than its argument.
    """
    os.environ.update(SINGLE_THREADED)
    workers = min(workers, _most_workers())
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker, (os.getpid(),))
    remaining, result_bytes = iter(items), _GROUP_BYTES
    groups: deque[_Group] = deque()

    def submit_more() -> None:
        """Every worker has a group, and more wait only while they are small."""
        size = 0
        for place in range(_GROUPS_PER_WORKER * workers):
            if place > workers and size >= _GROUPS_PER_WORKER * workers * _GROUP_BYTES:
                return
            if place == len(groups):
                if not (group := _next_group(remaining, held or argument, result_bytes)).items:
                    return
                groups.append(group)
            group = groups[place]
            group.future = group.future or pool.submit(_run_group, function, list(map(argument, group.items)))
            size += group.bytes

    try:
        submit_more()
        while groups:
            assert groups[0].future
            results, size = groups[0].future.result(_GROUP_SECONDS)
            group, result_bytes = groups.popleft(), size // len(results)
            groups.extendleft(_Group([item], result_bytes) for item in reversed(group.items[len(results) :]))
            yield from zip(group.items, results, strict=False)
            submit_more()
    except (BrokenProcessPool, TimeoutError):
        span = f" on one from {name(groups[0].items[0])} to {name(groups[-1].items[-1])}" if groups else ""
        for process in multiprocessing.active_children():
            process.kill()
        raise DatasetError(f"a worker died or hung{span}; if memory ran out, use fewer --workers") from None
    finally:
        pool.shutdown(cancel_futures=True)
