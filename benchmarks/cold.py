"""An epoch from a cold disk, against the same epoch from the page cache and the disk's sequential rate."""

import ctypes
import mmap
import os
import sys
import time
from pathlib import Path
from statistics import median

import click
import numpy as np
import psutil

import feedline
from feedline_daemon.plan.shuffle import DEFAULT_CHUNK_BYTES

from . import BenchmarkError, corpus, machine, processes, streaming
from .streaming import spread

_READ_BYTES = 8 << 20
_EVICTION_SECONDS = 30
_libc = ctypes.CDLL(None, use_errno=True)


def _cached_pages(path: Path) -> int:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as mapping:
        pages = np.zeros(-(-len(mapping) // mmap.PAGESIZE), np.uint8)
        address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(mapping)))
        if _libc.mincore(address, ctypes.c_size_t(len(mapping)), ctypes.c_void_p(pages.ctypes.data)):
            raise OSError(ctypes.get_errno(), f"mincore failed on {path}")
    return int((pages & 1).sum())


def _evict(files: list[Path]) -> None:
    """Until mincore finds no page of them: reads that are still under way outlive one try."""
    deadline = time.monotonic() + _EVICTION_SECONDS
    while cached := [path for path in files if _cached_pages(path)]:
        if time.monotonic() > deadline:
            raise BenchmarkError(f"{cached[0]} stays in memory; give --work a folder on a disk")
        for path in cached:
            with path.open("rb") as file:
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _read_in_order(files: list[Path]) -> float:
    """Seconds."""
    room, began = bytearray(_READ_BYTES), time.perf_counter()
    for path in files:
        with path.open("rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_SEQUENTIAL)
            while file.readinto(room):
                pass
    return time.perf_counter() - began


def _epoch(dataset: Path, window: int, evicted: list[Path]) -> tuple[float, int]:
    """The seconds from opening a stream on an idle daemon to its last batch, and the bytes read from disk."""
    with feedline.local({"data": dataset}) as feed:
        workers = list(map(psutil.Process, streaming.daemon_roles(feed)))
        _evict(evicted)
        read_before, began = sum(worker.io_counters().read_bytes for worker in workers), time.perf_counter()
        stream = streaming.training_stream(feed, chunk_bytes=DEFAULT_CHUNK_BYTES, shuffle_window=window)
        index = np.concatenate([batch.index for batch in stream])
        seconds = time.perf_counter() - began
        if not np.array_equal(np.sort(index), np.arange(len(feed.dataset("data")))):
            raise BenchmarkError("the epoch did not have each record once")
        return seconds, sum(worker.io_counters().read_bytes for worker in workers) - read_before


def _pack(photos: list[Path], records: int, work: Path) -> Path:
    dataset, listing = work / f"cold-{records}-from-{len(photos)}", work / "cold.txt"
    if not dataset.exists():
        listing.write_text(
            "".join(f"{photos[row % len(photos)].resolve()} {row}\n" for row in range(records))
        )
        command = [sys.executable, "-m", "feedline_daemon.cli", "pack", "list", str(listing), str(dataset)]
        processes.run(command, streaming.PACKING_SECONDS)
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
        dataset = _pack(corpus.find_photos(folder, records), records, scratch)
        files = sorted(dataset.iterdir())
        size = sum(path.stat().st_size for path in files)
        window = max(1, size // DEFAULT_CHUNK_BYTES // windows)

        def sequential() -> float:
            _evict(files)
            return _read_in_order(files)

        def warm() -> tuple[float, int]:
            _read_in_order(files)
            return _epoch(dataset, window, [])

        measures = {"cold": lambda: _epoch(dataset, window, files), "warm": warm, "disk": sequential}
        results = streaming.interleave(rounds, measures)
    (cold_seconds, read), (warm_seconds, _) = (np.array(results[name]).T for name in ("cold", "warm"))
    cold_rates, warm_rates, disk_rates = records / np.array([cold_seconds, warm_seconds, results["disk"]])
    shares = cold_rates / np.minimum(warm_rates, disk_rates)
    share = median(cold_rates) / min(median(warm_rates), median(disk_rates))
    click.echo(
        f"{machine.hardware(len(os.sched_getaffinity(0)))}; {rounds} rounds. {records:,} records, "
        f"{size / 1e9:.1f} GB, in windows of {window} chunks of {DEFAULT_CHUNK_BYTES >> 20} MiB.\n\n"
        "| Measure | Median | Min to max |\n|---|---|---|\n"
        f"| Cold, images/s | {spread(cold_rates, ',.0f')} |\n"
        f"| Warm, images/s | {spread(warm_rates, ',.0f')} |\n"
        f"| The disk in order, images/s | {spread(disk_rates, ',.0f')} |\n"
        f"| The disk in order, MB/s | {spread(disk_rates * size / records / 1e6, ',.0f')} |\n"
        f"| Bytes read cold, over the dataset's | {spread(read / size, '.2f')} |\n\n"
        f"The cold rate is **{share:.0%}** of the lower of the other two "
        f"({shares.min():.0%} to {shares.max():.0%}, round by round)."
    )
