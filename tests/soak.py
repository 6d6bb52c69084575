"""Four streams on loopback, with a random kill every few seconds, against the digests of an unbroken run."""

import contextlib
import hashlib
import itertools
import os
import random
import signal
import statistics
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import psutil

import feedline
from feedline import ops
from support import Daemon, digest, encoded, free_port, picture, write_images

AUGMENT = [ops.RandomResizedCrop(96), ops.RandomHorizontalFlip()]
STREAMS = [
    ("ipc", {"batch_size": 32, "rank": 0, "world_size": 2, "transform": AUGMENT}),
    ("tcp", {"batch_size": 32, "rank": 1, "world_size": 2, "transform": AUGMENT}),
    ("ipc", {"batch_size": 16, "seed": 1, "transform": [*AUGMENT, ops.Normalize(0.5, 0.25)]}),
    ("tcp", {"batch_size": 50, "seed": 2, "last": "pad", "transform": [ops.Resize(64), ops.CenterCrop(48)]}),
]
# The daemon is killed in the first quarter only, so that a leak has the rest of the run to show in.
QUARTERS = 4
MOST_GROWTH = 1.1


def consume(endpoint, spec, pause, keep_going):
    """The number of batches taken, and one digest of them all."""
    hashed = hashlib.sha256()
    with feedline.connect(endpoint) as feed:
        stream = feed.stream("data", shuffle=True, **spec)
        for taken, batch in enumerate(itertools.chain.from_iterable(itertools.repeat(stream))):
            if not keep_going(taken):
                return taken, hashed.hexdigest()
            hashed.update(digest(batch).encode())
            time.sleep(pause)
    raise AssertionError("a stream has no end")


def torment(daemon, seconds, rng):
    """Returns the kills by kind, and each quarter's samples of memory and of descriptors."""
    began, kills, samples = time.monotonic(), Counter(), [[] for _ in range(QUARTERS)]
    while (quarter := int((time.monotonic() - began) * QUARTERS / seconds)) < QUARTERS:
        time.sleep(rng.uniform(1, 5))
        with contextlib.suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
            samples[quarter].append((daemon.memory(), daemon.descriptors().total()))
            if quarter == 0 and rng.random() < 0.15:
                daemon.kill()
                daemon.start()
                kills["daemon killed"] += 1
            else:
                worker, stop = rng.choice(daemon.status()["workers"]), rng.random() < 0.2
                os.kill(worker["pid"], signal.SIGSTOP if stop else signal.SIGKILL)
                kills[f"{worker['role']} {'stopped' if stop else 'killed'}"] += 1
    return kills, samples


@click.command(context_settings={"show_default": True}, help=__doc__)
@click.option("--minutes", type=click.FloatRange(0.5), default=20.0)
@click.option("--pause", type=click.FloatRange(0), default=0.1, help="Seconds that a training step takes.")
@click.option("--seed", default=0, help="Decides the kills.")
def main(minutes, pause, seed):
    with (
        tempfile.TemporaryDirectory(prefix="feedline-soak-") as scratch,
        ThreadPoolExecutor(len(STREAMS)) as pool,
    ):
        images = [encoded(picture(number, 120 + number % 50, 160)) for number in range(1001)]
        data = write_images(Path(scratch, "data"), images, shard_bytes=1 << 20)
        tcp, done = f"tcp://127.0.0.1:{free_port()}", threading.Event()
        with Daemon({"data": data}, "--decoders", 3, "--readers", 2, "--endpoint", tcp, quiet=True) as daemon:
            endpoints = {"ipc": daemon.endpoint, "tcp": tcp}
            runs = [
                pool.submit(consume, endpoints[via], spec, pause, lambda _: not done.is_set())
                for via, spec in STREAMS
            ]
            try:
                kills, samples = torment(daemon, 60 * minutes, random.Random(seed))
            finally:
                done.set()
            results = [run.result(120) for run in runs]
        with Daemon({"data": data}, quiet=True) as daemon:
            unbroken = [
                consume(daemon.endpoint, spec, 0, count.__gt__)
                for (_, spec), (count, _) in zip(STREAMS, results, strict=True)
            ]
    print(", ".join(f"{count} x {kind}" for kind, count in sorted(kills.items())))
    for (via, _), result, expected in zip(STREAMS, results, unbroken, strict=True):
        outcome = "same" if result == expected else "DIFFERENT"
        print(f"{via}: {result[0]:,} batches, digest {result[1][:16]}: {outcome}")
    memory, descriptors = (
        [statistics.median(each[kind] for each in quarter) for quarter in samples] for kind in (0, 1)
    )
    print(
        "median of each quarter: memory",
        [round(size / 2**20) for size in memory],
        "MiB, descriptors",
        descriptors,
    )
    is_flat = all(series[-1] <= MOST_GROWTH * series[1] for series in (memory, descriptors))
    raise SystemExit(0 if results == unbroken and is_flat else "the soak failed")


if __name__ == "__main__":
    main(prog_name="scripts/soak")
