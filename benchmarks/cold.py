"""An epoch from a cold disk, against the same epoch from the page cache and the disk's sequential rate."""

import ctypes
import functools
import mmap
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import click
import numpy as np
import psutil

import feedline

from . import BenchmarkError, corpus, machine, streaming
from .streaming import spread

_READ_BYTES = 8 << 20
_EVICTION_SECONDS = 30
_COLD, _WARM, _DISK = "cold", "warm", "the files read in order, and not decoded"
# A virtual disk is itself a program that takes CPU time. This shows how much.
_BUSY = "warm, beside a direct read of the files"
_libc = ctypes.CDLL(None, use_errno=True)


def _cached_pages(path: Path) -> int:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as mapping:
        pages = np.zeros(-(-len(mapping) // mmap.PAGESIZE), np.uint8)
        address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(mapping)))
        if _libc.mincore(address, ctypes.c_size_t(len(mapping)), ctypes.c_void_p(pages.ctypes.data)):
            raise OSError(ctypes.get_errno(), f"mincore failed on {path}")
    return int((pages & 1).sum())


def evict_pages(files: list[Path]) -> None:
    """Until mincore finds no page of them: reads that are still under way outlive one try."""
    deadline = time.monotonic() + _EVICTION_SECONDS
    while cached := [path for path in files if _cached_pages(path)]:
        if time.monotonic() > deadline:
            raise BenchmarkError(f"{cached[0]} stays in memory; give --work a folder on a disk")
        for path in cached:
            with path.open("rb") as file:
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def read_in_order(files: list[Path]) -> float:
    """Seconds."""
    room, began = bytearray(_READ_BYTES), time.perf_counter()
    for path in files:
        with path.open("rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_SEQUENTIAL)
            while file.readinto(room):
                pass
    return time.perf_counter() - began


def _read_past_the_cache(files: list[Path]) -> None:
    """The least work that gets these bytes off the disk: nothing is cached or copied."""
    with mmap.mmap(-1, _READ_BYTES) as room:
        for path in files:
            with open(os.open(path, os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as file:
                while file.readinto(room) == _READ_BYTES:
                    pass


def _epoch(
    dataset: Path, window: int, before: Callable[[], object], beside: Callable[[], object] = lambda: None
) -> tuple[float, int]:
    """The seconds from opening a stream on an idle daemon to its last batch, and the bytes that it read."""
    with feedline.local({"data": dataset}) as feed, ThreadPoolExecutor(1) as thread:
        workers = list(map(psutil.Process, streaming.daemon_roles(feed)))
        before()
        other_work = thread.submit(beside)
        read_before, began = sum(worker.io_counters().read_bytes for worker in workers), time.perf_counter()
        stream = streaming.training_stream(feed, chunk_bytes=streaming.CHUNK_BYTES, shuffle_window=window)
        index = np.concatenate([batch.index for batch in stream])
        seconds = time.perf_counter() - began
        other_work.result(streaming.PACKING_SECONDS)
        streaming.check_epoch(index, len(feed.dataset("data")))
        return seconds, sum(worker.io_counters().read_bytes for worker in workers) - read_before


def packed_copies(photos: list[Path], records: int, work: Path) -> Path:
    dataset, listing = work / f"cold-{records}-{corpus.fingerprint(photos)}", work / "cold.txt"
    if not dataset.exists():
        files = (photos[row % len(photos)].resolve() for row in range(records))
        corpus.pack(files, listing, dataset, streaming.PACKING_SECONDS)
    return dataset


@click.command(context_settings={"show_default": True}, help=__doc__)
@streaming.folder_argument
@click.option("--records", type=click.IntRange(1), default=32768, help="Repeat the photos to this many.")
@click.option(
    "--windows", type=click.IntRange(1), default=8, help="Scale the window to have at least this many."
)
@streaming.rounds_option
@streaming.work_option
def main(folder: Path, records: int, windows: int, rounds: int, work: Path | None) -> None:
    with streaming.workspace(work) as scratch:
        dataset = packed_copies(corpus.find_photos(folder, records), records, scratch)
        files = sorted(dataset.iterdir())
        size = sum(path.stat().st_size for path in files)
        window = max(1, size // streaming.CHUNK_BYTES // windows)
        evict, load = functools.partial(evict_pages, files), functools.partial(read_in_order, files)
        measures = {
            _COLD: lambda: _epoch(dataset, window, evict),
            _WARM: lambda: _epoch(dataset, window, load),
            _DISK: lambda: (evict() or load(), size),
            _BUSY: lambda: _epoch(dataset, window, load, lambda: _read_past_the_cache(files)),
        }
        results = {name: np.array(taken).T for name, taken in streaming.interleave(rounds, measures).items()}
    rates = {name: records / seconds for name, (seconds, _) in results.items()}
    click.echo(
        f"{machine.hardware(len(os.sched_getaffinity(0)))}; {rounds} rounds. {records:,} records, "
        f"{size / 1e9:.1f} GB, in windows of {window} chunks of {streaming.CHUNK_BYTES >> 20} MiB.\n\n"
        "| Epoch | Median images/s | Min to max | Bytes read, over the dataset's | Min to max |\n"
        + "|---" * 5
        + "|"
    )
    for name, (_, read) in results.items():
        click.echo(f"| {name} | {spread(rates[name], ',.0f')} | {spread(read / size, '.2f')} |")
    lower = min(_WARM, _DISK, key=lambda name: median(rates[name]))
    shares = rates[_COLD] / rates[lower]
    click.echo(
        f"\nCold is **{median(rates[_COLD]) / median(rates[lower]):.0%}** of “{lower}” "
        f"({shares.min():.0%} to {shares.max():.0%}, round by round)."
    )
