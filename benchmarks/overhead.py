"""The daemon's rate against that of the bare kernel on the same cores, and what the client costs."""

import multiprocessing
import os
import time
from pathlib import Path
from statistics import median

import click
import numpy as np

import feedline
from feedline_daemon.imaging import kernel
from feedline_daemon.transform.ops import crops
from feedline_daemon.transform.render.geometry import Geometry

from . import BenchmarkError, corpus, machine, streaming
from .streaming import BATCH_SIZE, TRAINING, spread

_PLANNED_BATCHES = 16
_WARM_BATCHES = 12
_LATE_SECONDS = 120


def _plan(photos: list[Path]) -> tuple[np.ndarray, bytes]:
    """Jobs for random crops of the photos that have a seek index, and the bytes that they are cut from."""
    pairs = [(jpeg, index) for jpeg in map(Path.read_bytes, photos) if (index := kernel.build_index(jpeg))]
    if not pairs:
        raise BenchmarkError("the kernel decodes none of these photos; it takes baseline JPEGs")
    data = b"".join(jpeg + index for jpeg, index in pairs)
    lengths = np.array([list(map(len, pair)) for pair in pairs])
    starts = np.cumsum(lengths).reshape(-1, 2) - lengths
    random, count = np.random.default_rng(0), _PLANNED_BATCHES * BATCH_SIZE
    chosen = random.permutation(count) % len(pairs)
    sizes = kernel.indexed_sizes(data, starts[chosen, 1], lengths[chosen, 1]).astype(np.int64)

    crop, geometry = TRAINING[0], Geometry(sizes)
    keys = random.integers(1 << 63, size=count, dtype=np.uint64)
    geometry.crop(*crops.random_boxes(crop, sizes, keys), (0, 0, 0))
    geometry.resize(np.broadcast_to(crop.size, sizes.shape))
    geometry.flip((random.random((count, 1)) < TRAINING[1].p) & [False, True])
    jobs = np.zeros(count, kernel.JOB)
    geometry.describe(jobs)
    jobs["offset"], jobs["index_offset"] = starts[chosen].T
    jobs["length"], jobs["index_length"] = lengths[chosen].T
    jobs["height"], jobs["width"] = sizes.T
    jobs["out_offset"] = np.arange(count) % BATCH_SIZE * 3 * np.prod(crop.size)
    return jobs.reshape(-1, BATCH_SIZE), data


def _loop_kernel(batches: np.ndarray, data: bytes, seconds: float) -> float:
    out = np.ones((BATCH_SIZE, 3, *TRAINING[0].size), np.uint8)
    done, began = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - began) < seconds:
        done += int(kernel.render(batches[done // BATCH_SIZE % len(batches)], [data], out, planar=True).sum())
    return done / elapsed


def _kernel_rate(batches: np.ndarray, data: bytes, cores: int, seconds: float) -> float:
    with multiprocessing.get_context("fork").Pool(cores) as pool:
        loops = pool.starmap_async(_loop_kernel, [(batches, data, seconds)] * cores, chunksize=1)
        return sum(loops.get(seconds + _LATE_SECONDS))


def _daemon_rate(prepared: corpus.Corpus, seconds: float) -> tuple[float, float]:
    """Images a second, and the client's share of a core for each 1,000 of them."""
    prepared.warm("packed")
    with feedline.local({"data": prepared.dataset}) as feed:
        batches = streaming.endless(streaming.training_stream(feed))
        streaming.take(batches, _WARM_BATCHES)
        done, began, cpu_began = 0, time.perf_counter(), time.process_time()
        while (elapsed := time.perf_counter() - began) < seconds:
            done += streaming.take(batches, 1)
        return done / elapsed, 1000 * (time.process_time() - cpu_began) / done


@click.command(context_settings={"show_default": True}, help=__doc__)
@streaming.folder_argument
@streaming.records_option
@click.option("--seconds", type=click.FloatRange(0.1), default=5, help="The length of a timing.")
@streaming.rounds_option
@streaming.work_option
def main(folder: Path, records: int, seconds: float, rounds: int, work: Path | None) -> None:
    cores = len(os.sched_getaffinity(0))
    with streaming.workspace(work) as scratch:
        photos = corpus.find_photos(folder, records)
        prepared = corpus.prepare(photos, records, scratch, streaming.PACKING_SECONDS)
        batches, data = _plan(photos)
        measures = {
            "kernel": lambda: _kernel_rate(batches, data, cores, seconds),
            "daemon": lambda: _daemon_rate(prepared, seconds),
        }
        results = streaming.interleave(rounds, measures)
    bare, (served, client) = results["kernel"], zip(*results["daemon"], strict=True)
    shares = np.divide(served, bare)
    click.echo(
        f"{machine.hardware(cores)}; {rounds} rounds of {seconds:g} s.\n\n"
        "| Measure | Median | Min to max |\n|---|---|---|\n"
        f"| The bare kernel, images/s | {spread(bare, ',.0f')} |\n"
        f"| The daemon and a client, images/s | {spread(served, ',.0f')} |\n"
        f"| The client, share of a core for each 1,000 images/s | {spread(client, '.2%')} |\n\n"
        f"The daemon has **{median(served) / median(bare):.0%}** of the kernel's rate "
        f"({shares.min():.0%} to {shares.max():.0%}, round by round)."
    )
