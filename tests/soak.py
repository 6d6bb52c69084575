"""Streams on loopback, with a random fault every few seconds, against the digests of an unbroken run.

Four run throughout, and others come and go, under a tight `memory` and `ulimit -n 1024`.
"""

import contextlib
import hashlib
import itertools
import os
import random
import resource
import shutil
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
from feedline import ops, samplers
from store.sources.lmdb.databases import datum, write_database
from support import Daemon, digest, encoded, free_port, picture, write_images

AUGMENT = [ops.RandomResizedCrop(96), ops.RandomHorizontalFlip()]
EVALUATE = [ops.Resize(64), ops.CenterCrop(48)]
MIX = ops.RandomChoice([ops.MixUp(num_classes=10), ops.CutMix(num_classes=10)])
REPEATED_AND_MIXED = {"transform": [*AUGMENT, MIX], "sampler": samplers.Repeated(3)}
VIEWS = {"large": [EVALUATE], "small": [[ops.RandomResizedCrop(16)]] * 2}
STREAMS = [
    ("ipc", "packed", {"batch_size": 32, "rank": 0, "world_size": 2, "transform": AUGMENT}),
    ("tcp", "packed", {"batch_size": 32, "rank": 1, "world_size": 2, **REPEATED_AND_MIXED}),
    ("ipc", "database", {"batch_size": 16, "seed": 1, "transform": [*AUGMENT, ops.Normalize(0.5, 0.25)]}),
    ("tcp", "database", {"batch_size": 50, "seed": 2, "last": "pad", "views": VIEWS}),
]
# The daemon is killed in the first quarter only, so that a leak has the rest of the run to show in.
QUARTERS = 4
MOST_GROWTH = 1.1
# At their least prefetch, the four streams take 11 MiB, and a crowd of the largest visitors 14 more.
CONFIG = 'memory = "28MiB"'
VISITORS = [
    ("database" if seed % 2 else "packed", {"batch_size": 4 + 2 * seed, "seed": seed, "transform": AUGMENT})
    for seed in range(6)
]
CROWD, VISIT_BATCHES = 8, 5


def consume(endpoint, name, spec, pause, keep_going):
    """The number of batches taken, and one digest of them all."""
    hashed = hashlib.sha256()
    with feedline.connect(endpoint) as feed:
        stream = feed.stream(name, shuffle=True, **spec)
        for taken, batch in enumerate(itertools.chain.from_iterable(itertools.repeat(stream))):
            if not keep_going(taken):
                return taken, hashed.hexdigest()
            hashed.update(digest(batch).encode())
            time.sleep(pause)
    raise AssertionError("a stream has no end")


def visit(endpoint, numbers):
    """Open these visitors together, take a few batches of each, and close them. Returns what each saw."""
    with feedline.connect(endpoint) as feed:
        streams = [feed.stream(VISITORS[n][0], shuffle=True, **VISITORS[n][1]) for n in numbers]
        steps = [
            list(map(digest, step)) for step in itertools.islice(zip(*streams, strict=True), VISIT_BATCHES)
        ]
    return list(zip(numbers, zip(*steps, strict=True), strict=True))


def come_and_go(endpoint, done, rng):
    seen = Counter()
    while not done.wait(rng.uniform(0, 2)):
        seen.update(visit(endpoint, rng.choices(range(len(VISITORS)), k=rng.randint(1, CROWD))))
    return seen


def torment(daemon, cache, seconds, rng):
    """Returns the faults by kind, and each quarter's samples of memory and of descriptors."""
    began, faults, samples = time.monotonic(), Counter(), [[] for _ in range(QUARTERS)]
    while (quarter := int((time.monotonic() - began) * QUARTERS / seconds)) < QUARTERS:
        time.sleep(rng.uniform(1, 5))
        with contextlib.suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
            samples[quarter].append((daemon.memory(), daemon.descriptors().total()))
            if quarter == 0 and rng.random() < 0.15:
                daemon.process.send_signal(number := rng.choice([signal.SIGKILL, signal.SIGTERM]))
                daemon.process.wait(10)
                daemon.start()
                faults[f"daemon restarted after {number.name}"] += 1
            elif rng.random() < 0.1:
                shutil.rmtree(cache, ignore_errors=True)
                faults["cache purged"] += 1
            elif rng.random() < 0.1 and (files := sorted(Path(cache).glob("*/seek1/*"))):
                with rng.choice(files).open("r+b") as file:
                    file.seek(rng.randint(0, os.fstat(file.fileno()).st_size))
                    file.write(rng.randbytes(2000))
                faults["seek indexes damaged"] += 1
            else:
                worker, stop = rng.choice(daemon.status()["workers"]), rng.random() < 0.2
                os.kill(worker["pid"], signal.SIGSTOP if stop else signal.SIGKILL)
                faults[f"{worker['role']} {'stopped' if stop else 'killed'}"] += 1
    return faults, samples


@click.command(context_settings={"show_default": True}, help=__doc__)
@click.option("--minutes", type=click.FloatRange(0.5), default=20.0)
@click.option("--pause", type=click.FloatRange(0), default=0.1, help="Seconds that a training step takes.")
@click.option("--seed", default=0, help="Decides the faults.")
def main(minutes, pause, seed):
    with (
        tempfile.TemporaryDirectory(prefix="feedline-soak-") as scratch,
        ThreadPoolExecutor(len(STREAMS) + 1) as pool,
    ):
        images = [encoded(picture(number, 120 + number % 50, 160)) for number in range(1001)]
        entries = {f"{n:08d}": datum(None, image, n % 10, encoded=True) for n, image in enumerate(images)}
        data = {
            "packed": write_images(Path(scratch, "packed"), images, shard_bytes=1 << 20),
            "database": write_database(Path(scratch, "database"), entries),
        }
        os.environ["FEEDLINE_CACHE"] = cache = f"{scratch}/cache"
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
        tcp, done = f"tcp://127.0.0.1:{free_port()}", threading.Event()
        arguments = "--decoders", 3, "--readers", 2, "--endpoint", tcp
        with Daemon(data, *arguments, config=CONFIG, quiet=True) as daemon:
            endpoints = {"ipc": daemon.endpoint, "tcp": tcp}
            runs = [
                pool.submit(consume, endpoints[via], name, spec, pause, lambda _: not done.is_set())
                for via, name, spec in STREAMS
            ]
            visiting = pool.submit(come_and_go, daemon.endpoint, done, random.Random(seed))
            try:
                faults, samples = torment(daemon, cache, 60 * minutes, random.Random(seed))
            finally:
                done.set()
            results, visits = [run.result(120) for run in runs], visiting.result(120)
        with Daemon(data, quiet=True) as daemon:
            unbroken = [
                consume(daemon.endpoint, name, spec, 0, count.__gt__)
                for (_, name, spec), (count, _) in zip(STREAMS, results, strict=True)
            ]
            wrong_visits = visits.keys() - visit(daemon.endpoint, range(len(VISITORS)))
    print(", ".join(f"{count} x {kind}" for kind, count in sorted(faults.items())))
    for (via, name, _), result, expected in zip(STREAMS, results, unbroken, strict=True):
        outcome = "same" if result == expected else "DIFFERENT"
        print(f"{name} over {via}: {result[0]:,} batches, digest {result[1][:16]}: {outcome}")
    print(f"{visits.total():,} streams opened and closed: {'DIFFERENT' if wrong_visits else 'same'}")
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
    raise SystemExit(0 if results == unbroken and not wrong_visits and is_flat else "the soak failed")


if __name__ == "__main__":
    main(prog_name="scripts/soak")
