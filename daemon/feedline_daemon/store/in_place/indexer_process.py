"""Running the indexer, and waiting for as long as it shows signs of life."""

import contextlib
import os
import selectors
import signal
import subprocess
import sys
from collections.abc import Callable

import msgspec

from feedline import DatasetError

from ..manifest import Manifest, SourceFiles
from ..sources.listing import Listing
from ..sources.options import SourceOptions
from .building import SILENCE_SECONDS

_KILLS_TO_BEAR = 3


class IndexingOrders(msgspec.Struct):
    source: SourceFiles
    files: Listing
    options: SourceOptions
    target: bytes
    # What the names of its journals start with.
    journal: bytes
    expected: Manifest | None
    parent: int


class Report(msgspec.Struct):
    """A line from the indexer: its progress, a fault of the source, or the number of one of the cache."""

    progress: str = ""
    fault: bytes = b""
    errno: int = 0


def _run(orders: IndexingOrders, note: Callable[[str], None]) -> tuple[int, Report]:
    command = [sys.executable, "-P", "-m", "feedline_daemon.store.in_place.indexer"]
    report, unread = Report(), b""
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0) as indexer,
        selectors.DefaultSelector() as selector,
    ):
        assert indexer.stdin and indexer.stdout
        try:
            with contextlib.suppress(BrokenPipeError), indexer.stdin:
                indexer.stdin.write(msgspec.msgpack.encode(orders))
            selector.register(indexer.stdout, selectors.EVENT_READ)
            while selector.select(SILENCE_SECONDS):
                if not (more := os.read(indexer.stdout.fileno(), 1 << 16)):
                    return indexer.wait(SILENCE_SECONDS), report
                *lines, unread = (unread + more).split(b"\n")
                if lines and (report := msgspec.json.decode(lines[-1], type=Report)).progress:
                    note(report.progress)
        finally:
            indexer.kill()
    raise DatasetError(
        f"indexing {os.fsdecode(orders.source.path)} made no progress for {SILENCE_SECONDS / 60:g} minutes; "
        "check its disk"
    )


def run_indexer(orders: IndexingOrders, note: Callable[[str], None]) -> None:
    """Raises OSError for a fault of the cache."""
    for _ in range(_KILLS_TO_BEAR):
        code, report = _run(orders, note)
        if code not in (-signal.SIGKILL, -signal.SIGTERM):
            break
    if report.errno:
        raise OSError(report.errno, os.strerror(report.errno))
    if code:
        raise DatasetError(
            os.fsdecode(report.fault)
            or f"{os.fsdecode(orders.source.path)} is damaged, or memory ran out: its indexer crashed"
        )
