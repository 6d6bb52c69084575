"""The most images a second that one supervisor can hand out, to real clients from simulated workers."""

import itertools
import math
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, MutableSequence, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import click
import psutil

import feedline

from . import BenchmarkError, machine, processes, startup, streaming
from .streaming import BATCH_SIZE, spread

_RECORDS = 1_281_167  # as in ImageNet, so that epochs change as seldom
# The records have about 50 bytes, so a chunk has as many as it would have photos.
_CHUNK_BYTES = streaming.CHUNK_BYTES * 50 // 110_000
_WARM_BATCHES = 2  # for each decoder and each rank
_START_SECONDS, _POLL_SECONDS = 120, 0.05


class _Case(NamedTuple):
    decoders: int
    share_slept: int


class _Timing(NamedTuple):
    images_per_second: float
    cpu_microseconds: float  # the supervisor's, for an image


@contextmanager
def _daemon(database: Path, case: _Case, seconds: Sequence[float]) -> Iterator[tuple[str, psutil.Process]]:
    """Its endpoint and its supervisor."""
    with streaming.workspace(None) as folder, tempfile.TemporaryFile("w+", errors="replace") as errors:
        endpoint = f"ipc://{folder}/socket"
        arguments = [*seconds, case.share_slept, f"data={database}", "--pixel-order", startup.PIXEL_ORDER]
        arguments += ["--decoders", case.decoders, "--endpoint", endpoint]
        command = [sys.executable, "-m", f"{__package__}.simulated_workers", *map(str, arguments)]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=errors, env=environment)
        try:
            yield endpoint, psutil.Process(process.pid)
        except BenchmarkError as error:
            raise BenchmarkError(f"{error}; the daemon said:\n{processes.failure(process, errors)}") from None
        finally:
            processes.kill_tree(process)


def _take_batches(endpoint: str, rank: int, counts: MutableSequence[int]) -> None:
    with feedline.connect(endpoint) as feed:
        shape = {"rank": rank, "world_size": len(counts), "nodes": 1}
        for _ in streaming.endless(streaming.training_stream(feed, chunk_bytes=_CHUNK_BYTES, **shape)):
            counts[rank] += 1


def _time(database: Path, case: _Case, costs: Sequence[float], ranks: int, seconds: float) -> _Timing:
    forking = multiprocessing.get_context("fork")
    counts = forking.RawArray("q", ranks)
    with _daemon(database, case, costs) as (endpoint, supervisor), ExitStack() as stack:
        clients = [
            forking.Process(target=_take_batches, args=(endpoint, rank, counts)) for rank in range(ranks)
        ]
        for client in clients:
            client.start()
            stack.callback(client.join, _START_SECONDS)
            stack.callback(client.kill)
        deadline = time.monotonic() + _START_SECONDS

        def wait_for(batches: int, least_seconds: float) -> tuple[int, float, float]:
            """Then the batches so far, the clock, and the supervisor's CPU time."""
            time.sleep(least_seconds)
            while True:
                if not all(client.is_alive() for client in clients) or time.monotonic() > deadline + seconds:
                    raise BenchmarkError("a client got no batches")
                if min(counts) and sum(counts) >= batches:
                    return sum(counts), time.perf_counter(), sum(supervisor.cpu_times()[:2])
                time.sleep(_POLL_SECONDS)

        wait_for(_WARM_BATCHES * (case.decoders + ranks), 0)
        # Each worker is sent each buffer once, which is not part of the steady rate.
        before = wait_for(0, seconds / 2)
        after = wait_for(before[0] + 1, seconds)
    batches, elapsed, cpu_seconds = (end - start for start, end in zip(before, after, strict=True))
    return _Timing(batches * BATCH_SIZE / elapsed, 1e6 * cpu_seconds / (batches * BATCH_SIZE))


@click.command(context_settings={"show_default": True}, help=__doc__)
@click.option("--decoders", type=click.IntRange(1), multiple=True, default=(2, 64), help="May be repeated.")
@click.option("--ranks", type=click.IntRange(1), default=8, help="Clients, each in a process of its own.")
@click.option("--reading", type=click.FloatRange(1), default=30, help="A reader's µs for an image.")
@click.option("--decoding", type=click.FloatRange(1), default=300, help="A decoder's µs for an image.")
@click.option("--records", type=click.IntRange(BATCH_SIZE), default=_RECORDS, help="Of the dataset.")
@click.option("--seconds", type=click.FloatRange(0.1), default=4, help="The length of a timing.")
@streaming.rounds_option
@streaming.work_option
def main(
    decoders: tuple[int, ...],
    ranks: int,
    reading: float,
    decoding: float,
    records: int,
    seconds: float,
    rounds: int,
    work: Path | None,
) -> None:
    cases = {
        f"{count} | {'sleep that long' if slept else 'answer at once'}": _Case(count, slept)
        for slept, count in itertools.product((1, 0), decoders)
    }
    with streaming.workspace(work) as scratch:
        database, costs = startup.indexed_database(records, scratch), (reading / 1e6, decoding / 1e6)
        measures = {
            title: partial(_time, database, case, costs, ranks, seconds) for title, case in cases.items()
        }
        timings = streaming.interleave(rounds, measures)
    click.echo(
        f"{machine.hardware(len(os.sched_getaffinity(0)))}; {rounds} rounds of {seconds:g} s.\n"
        f"{ranks} ranks take batches of {BATCH_SIZE}. "
        f"For an image, readers claim {reading:g} µs and decoders {decoding:g}.\n\n"
        "| Decoders | The workers | Median images/s | Min to max | The supervisor's CPU µs an image "
        "| Min to max | Images for each of its CPU seconds |\n|---|---|---|---|---|---|---|"
    )
    for title, timed in timings.items():
        rates, costs = zip(*timed, strict=True)
        cap = 1e6 / median(costs) if median(costs) else math.inf
        click.echo(f"| {title} | {spread(rates, ',.0f')} | {spread(costs, '.2f')} | {cap:,.0f} |")
