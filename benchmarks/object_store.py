"""An epoch from an S3 server with an empty cache, against the same epoch from disk, and against LitData."""

import contextlib
import functools
import importlib.util
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import NamedTuple
from unittest import mock
from urllib.parse import urlsplit

import click
import numpy as np

import feedline

from . import BenchmarkError, cold, corpus, machine, processes, s3_server, streaming
from .delaying_proxy import DelayingProxy
from .s3_server import BUCKET
from .streaming import spread

_OURS, _QUIET = "feedline from S3", "feedline from disk"
_RANGES, _WHOLE = (
    f"{_QUIET}, while the server sends {what}" for what in ("the same ranges", "whole objects")
)
_PEER = "LitData + OpenCV from S3"
_LITDATA = [sys.executable, "-P", "-m", f"{__package__}.litdata_epoch"]


class Timing(NamedTuple):
    first_batch: float
    last_batch: float
    requests: int
    sent: int


@dataclass(frozen=True)
class Setting:
    server: s3_server.Server
    proxy: DelayingProxy
    cache: Path
    window: int
    # The requests of feedline's last epoch from the server.
    ranges: list[bytes] = field(default_factory=list)

    def timing(self, epoch: Callable[[], tuple[float, float]]) -> Timing:
        shutil.rmtree(self.cache, ignore_errors=True)
        os.sync()  # or this epoch would pay for writing back the last one's cache
        self.proxy.requests, self.proxy.sent = [], 0
        return Timing(*epoch(), len(self.proxy.requests), self.proxy.sent)

    def feedline_epoch(self, dataset: Path | str, beside: Sequence[bytes] = ()) -> tuple[float, float]:
        """The first batch is timed from before the daemon starts, and the last from opening the stream."""
        if isinstance(dataset, Path):
            cold.read_in_order(sorted(dataset.iterdir()))
        started = time.perf_counter()
        with feedline.local({"data": dataset}) as feed, ThreadPoolExecutor(1) as thread:
            other_work, opened = thread.submit(self.proxy.send_for, beside), time.perf_counter()
            stream = streaming.training_stream(
                feed, chunk_bytes=streaming.CHUNK_BYTES, shuffle_window=self.window
            )
            times, index = zip(*((time.perf_counter(), batch.index.copy()) for batch in stream), strict=True)
            other_work.result(streaming.PACKING_SECONDS)
            ended = time.perf_counter()
            streaming.check_epoch(np.concatenate(index), len(feed.dataset("data")))
        if isinstance(dataset, str):
            self.ranges[:] = (each for each in self.proxy.requests if b"\r\nrange:" in each)
        return times[0] - started, ended - opened

    def litdata_epoch(self, url: str) -> tuple[float, float]:
        command = [*_LITDATA, "read", url, str(self.cache), str(len(os.sched_getaffinity(0)))]
        return tuple(json.loads(processes.run(command, streaming.PACKING_SECONDS).splitlines()[-1]))

    def requests_for_whole(self, dataset: Path) -> list[bytes]:
        keys = ({"Bucket": BUCKET, "Key": f"{dataset.name}/{file.name}"} for file in dataset.iterdir())
        urls = (urlsplit(self.server.client.generate_presigned_url("get_object", key)) for key in keys)
        return [f"GET {url.path}?{url.query} HTTP/1.1\r\nHost: {url.netloc}\r\n\r\n".encode() for url in urls]


@contextlib.contextmanager
def _setting(work: Path, delay: float, window: int) -> Iterator[Setting]:
    if not s3_server.MINIO:
        raise BenchmarkError("MinIO is not installed; scripts/setup gets it with micromamba")
    try:
        namespace = s3_server.Namespace()
    except PermissionError:
        raise BenchmarkError("a network namespace cannot be made; put `unshare -r` before this") from None
    with namespace, contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=work)))
        cleanup.callback((server := s3_server.Server(folder)).kill)
        proxy = cleanup.enter_context(DelayingProxy(delay))
        environment = s3_server.client_environment(proxy.endpoint, folder)
        environment |= {"AWS_DEFAULT_REGION": s3_server.REGION, "LITDATA_DISABLE_VERSION_CHECK": "1"}
        cleanup.enter_context(mock.patch.dict(os.environ, environment, clear=True))
        yield Setting(server, proxy, Path(environment["FEEDLINE_CACHE"]), window)


def _litdata_copies(photos: list[Path], records: int, work: Path) -> Path:
    folder = work / f"litdata-{records}-{corpus.fingerprint(photos)}"
    if not (folder / "index.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        command = [*_LITDATA, "write", str(folder), str(records), *map(str, photos)]
        processes.run(command, streaming.PACKING_SECONDS)
    return folder


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.iterdir())


def _report(timings: dict[str, list[Timing]], sizes: dict[str, int], records: int) -> str:
    rates = {name: np.array([records / each.last_batch for each in taken]) for name, taken in timings.items()}
    lines = [
        "| Epoch | Median images/s | Min to max | First batch, s | Min to max | Requests "
        "| Bytes sent, over the dataset's | Min to max |",
        "|---" * 8 + "|",
    ]
    for name, taken in timings.items():
        first, _, requests, sent = np.array(taken).T
        lines.append(
            f"| {name} | {spread(rates[name], ',.0f')} | {spread(first, '.1f')} | {median(requests):,.0f} "
            f"| {spread(sent / sizes[name], '.2f')} |"
        )
    lines.append("")
    for name in list(rates)[1:]:
        shares = rates[_OURS] / rates[name]
        lines.append(
            f"- {_OURS} has **{median(rates[_OURS]) / median(rates[name]):.2f}×** the rate of “{name}” "
            f"({shares.min():.2f} to {shares.max():.2f}, round by round)."
        )
    return "\n".join(lines)


@click.command(context_settings={"show_default": True}, help=__doc__)
@streaming.folder_argument
@click.option("--records", type=click.IntRange(1), default=65536, help="Repeat the photos to this many.")
@click.option(
    "--windows", type=click.IntRange(1), default=8, help="Scale the window to have at least this many."
)
@click.option("--delay", type=click.FloatRange(0), default=30, help="Milliseconds added to each request.")
@click.option("--peer/--no-peer", default=True, help="Time LitData too.")
@streaming.rounds_option
@streaming.work_option
def main(
    folder: Path, records: int, windows: int, delay: float, peer: bool, rounds: int, work: Path | None
) -> None:
    if peer and not importlib.util.find_spec("litdata"):
        raise click.UsageError("LitData is not installed; --no-peer times feedline alone")
    with streaming.workspace(work) as scratch:
        photos = corpus.find_photos(folder, records)
        dataset = cold.packed_copies(photos, records, scratch)
        sizes = dict.fromkeys([_OURS, _RANGES, _WHOLE, _QUIET], _size(dataset))
        window = max(1, sizes[_OURS] // streaming.CHUNK_BYTES // windows)
        with _setting(scratch, delay / 1000, window) as setting:
            url = setting.server.upload(dataset, dataset.name)
            epochs = {
                _OURS: lambda: setting.feedline_epoch(url),
                _RANGES: lambda: setting.feedline_epoch(dataset, setting.ranges),
                _WHOLE: lambda: setting.feedline_epoch(dataset, setting.requests_for_whole(dataset)),
                _QUIET: lambda: setting.feedline_epoch(dataset),
            }
            if peer:
                chunks = _litdata_copies(photos, records, scratch)
                sizes[_PEER], peer_url = _size(chunks), setting.server.upload(chunks, chunks.name)
                epochs[_PEER] = lambda: setting.litdata_epoch(peer_url)
            measures = {name: functools.partial(setting.timing, epoch) for name, epoch in epochs.items()}
            timings = streaming.interleave(rounds, measures)
    click.echo(
        f"- Hardware: {machine.hardware(len(os.sched_getaffinity(0)))}, which also run the server.\n"
        f"- Versions: {', '.join(map(' '.join, machine.versions().items()))}.\n"
        f"- {records:,} records, {sizes[_OURS] / 1e9:.1f} GB, in windows of {window} chunks of "
        f"{streaming.CHUNK_BYTES >> 20} MiB; {delay:g} ms added to each request; {rounds} rounds.\n\n"
        + _report(timings, sizes, records)
    )
