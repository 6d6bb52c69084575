"""Running a function over many items in other processes, in order and in bounded memory."""

import itertools
import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from feedline import DatasetError

from .processes import SINGLE_THREADED, die_with_parent

_GROUP_ITEMS = 16
_GROUP_SECONDS = 600

Item = TypeVar("Item")


def _start_worker(parent: int) -> None:
    import cv2

    die_with_parent(parent)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    cv2.setNumThreads(0)


def _run_group(function: Callable[[Any], Any], arguments: list[Any]) -> list[Any]:
    return [function(argument) for argument in arguments]


def in_order(
    function: Callable[[Any], Any],
    items: Iterable[Item],
    *,
    argument: Callable[[Item], Any],
    name: Callable[[Item], str],
    workers: int,
) -> Generator[tuple[Item, Any], None, None]:
    """Each item with `function(argument(item))`. `name` says where a worker died."""
    os.environ.update(SINGLE_THREADED)
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker, (os.getpid(),))
    remaining = iter(items)
    running: deque[tuple[list[Item], Future]] = deque()
    try:
        while True:
            while len(running) < 3 * workers and (group := list(itertools.islice(remaining, _GROUP_ITEMS))):
                running.append((group, pool.submit(_run_group, function, list(map(argument, group)))))
            if not running:
                return
            yield from zip(running[0][0], running[0][1].result(_GROUP_SECONDS), strict=True)
            running.popleft()
    except (BrokenProcessPool, TimeoutError):
        span = f" on one from {name(running[0][0][0])} to {name(running[-1][0][-1])}" if running else ""
        for process in multiprocessing.active_children():
            process.kill()
        raise DatasetError(f"a worker died or hung{span}; if memory ran out, use fewer --workers") from None
    finally:
        pool.shutdown(cancel_futures=True)
