"""What the benchmarks have in common: options, a folder to work in, streams and rounds."""

import itertools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from statistics import median
from typing import Any

import click
import numpy as np

import feedline
from feedline import ops
from feedline_daemon.plan import shuffle

from . import BenchmarkError

BATCH_SIZE = 256
CHUNK_BYTES, _ = shuffle.DEFAULTS["coarse"]
TRAINING = (ops.RandomResizedCrop(224), ops.RandomHorizontalFlip())
PACKING_SECONDS = 1800

folder_argument = click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
rounds_option = click.option("--rounds", type=click.IntRange(1), default=5, help="Timings of each.")
records_option = click.option(
    "--records", type=click.IntRange(1), default=8192, help="Repeat the photos to this many."
)
work_option = click.option(
    "--work", type=click.Path(file_okay=False, path_type=Path), help="Keep the records here, for reuse."
)


@contextmanager
def workspace(work: Path | None) -> Iterator[Path]:
    """A folder for records. What goes wrong within the block becomes a message."""
    try:
        with nullcontext(work) if work else tempfile.TemporaryDirectory(prefix="feedline-bench-") as scratch:
            Path(scratch).mkdir(parents=True, exist_ok=True)
            yield Path(scratch).resolve()
    except (BenchmarkError, feedline.FeedlineError, OSError) as error:
        raise click.ClickException(str(error)) from None


def training_stream(feed: feedline.Feed, **options: Any) -> feedline.Stream:
    """Of the dataset named "data"."""
    options = {"transform": TRAINING, "fields": ["image", "label"], "world_size": 1} | options
    return feed.stream("data", batch_size=BATCH_SIZE, shuffle=True, **options)


def endless(stream: feedline.Stream) -> Iterator[feedline.Batch]:
    return itertools.chain.from_iterable(itertools.repeat(stream))


def take(batches: Iterator[feedline.Batch], count: int) -> int:
    """Returns the number of samples."""
    return sum(len(batch.index) for batch in itertools.islice(batches, count))


def check_epoch(index: np.ndarray, records: int) -> None:
    if not np.array_equal(np.sort(index), np.arange(records)):
        raise BenchmarkError("the epoch did not have each record once")


def daemon_roles(feed: feedline.Feed) -> dict[int, str]:
    """By process id."""
    status = feed.status()
    return {status["pid"]: "supervisor"} | {worker["pid"]: worker["role"] for worker in status["workers"]}


def interleave(rounds: int, measures: dict[str, Callable[[], Any]]) -> dict[str, list[Any]]:
    """Each round takes every measure once, and begins with another one."""
    names, results = list(measures), {name: [] for name in measures}
    for turn in range(rounds):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            results[name].append(measures[name]())
    return results


def spread(values: Sequence[float], style: str) -> str:
    """Two cells of a table: the median, and the least to the most."""
    return f"{median(values):{style}} | {min(values):{style}} to {max(values):{style}}"
