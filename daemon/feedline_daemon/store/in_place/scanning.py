"""Asking a scan for all its records in order, with several processes at work on the parts to come."""

import contextlib
import functools
import itertools
import multiprocessing
import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from feedline import DatasetError
from feedline_daemon.common.processes import die_with_parent, usable_cores

from ..sources.format import Found, Scan
from ..sources.records import Records

# More than the cores of a small machine, since reading headers is mostly waiting for the disk.
_FEWEST_WORKERS, _MOST_WORKERS = 4, 16
_PARTS_PER_WORKER = 2

Read = Callable[[int, int], Records]
_workers_read: Read | None = None


def _read(found: Found, scan: Scan, part: int, start: int) -> Records:
    try:
        return scan.records(part, start)
    except OSError as error:
        raise DatasetError(f"cannot read {error.filename or found.path}: {error.strerror}") from None


def _start_worker(parent: int, read: Read) -> None:
    global _workers_read
    die_with_parent(parent)
    _workers_read = read


def _read_in_worker(part: int, start: int) -> Records:
    assert _workers_read
    return _workers_read(part, start)


def _in_turn(read: Read, first: int, start: int | None, parts: int) -> Iterator[tuple[int, Records]]:
    for part in range(first, parts):
        while start is not None:
            yield part, (records := read(part, start))
            start = records.resume_at
        start = 0


@contextlib.contextmanager
def scanned_from(
    position: tuple[int, int], found: Found, scan: Scan
) -> Iterator[Iterator[tuple[int, Records]]]:
    """Each run of records, with its part. Entering it forks, so no thread may be running."""
    first, start = position
    read = functools.partial(_read, found, scan)
    workers = min(scan.parts - first, max(_FEWEST_WORKERS, usable_cores()), _MOST_WORKERS)
    if workers < 2:
        yield _in_turn(read, first, start, scan.parts)
        return
    pool = ProcessPoolExecutor(
        workers, multiprocessing.get_context("fork"), _start_worker, (os.getpid(), read)
    )
    later = (pool.submit(_read_in_worker, part, start * (part == first)) for part in range(first, scan.parts))
    ahead: deque[Future[Records]] = deque(itertools.islice(later, workers * _PARTS_PER_WORKER))
    begun = first - 1

    def read_ahead(part: int, start: int) -> Records:
        nonlocal begun
        if part == begun:
            return read(part, start)
        begun = part
        ahead.extend(itertools.islice(later, 1))
        return ahead.popleft().result()

    try:
        yield _in_turn(read_ahead, first, start, scan.parts)
    except BrokenProcessPool:
        raise DatasetError(f"{found.path} is damaged, or memory ran out: its indexer crashed") from None
    finally:
        for process in multiprocessing.active_children():
            process.kill()
        pool.shutdown(cancel_futures=True)
