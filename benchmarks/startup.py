"""The time to the first batch, and the heap that it takes, as a dataset of tiny records grows tenfold."""

import json
import os
import re
import sys
import time
from pathlib import Path
from statistics import median

import click
import lmdb
import numpy as np

import feedline
from feedline import ops

from . import machine, processes, streaming
from .streaming import spread

_SIDE, _CLASSES, _PIXEL_ORDER = 4, 100, "chw-bgr"
_RECORDS_A_TRANSACTION = 1 << 17
_BATCHES_FOR_MEMORY = 200
_TRIAL_SECONDS = 120


def _datum(pixels: bytes, label: int) -> bytes:
    """Caffe's Datum: `channels`, `height`, `width`, `data` and `label`, all small enough for one byte."""
    return bytes([0x08, 3, 0x10, _SIDE, 0x18, _SIDE, 0x22, len(pixels)]) + pixels + bytes([0x28, label])


def _indexed_database(records: int, work: Path) -> Path:
    path, random = work / f"tiny-{records}", np.random.default_rng(0)
    with lmdb.open(str(path), map_size=1 << 40) as database:
        for first in range(database.stat()["entries"], records, _RECORDS_A_TRANSACTION):
            numbers = range(first, min(first + _RECORDS_A_TRANSACTION, records))
            images = random.integers(256, size=(len(numbers), 3 * _SIDE * _SIDE), dtype=np.uint8)
            items = [
                (b"%010d" % number, _datum(image.tobytes(), number % _CLASSES))
                for number, image in zip(numbers, images, strict=True)
            ]
            with database.begin(write=True) as transaction:
                transaction.cursor().putmulti(items, append=True)
    processes.feedline(["index", path, "--pixel-order", _PIXEL_ORDER], streaming.PACKING_SECONDS)
    return path


def _heap_bytes(pid: int) -> int:
    return 1024 * int(re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def _serve(database: Path) -> feedline.Feed:
    return feedline.local({"data": {"path": database, "pixel_order": _PIXEL_ORDER}})


def _open(feed: feedline.Feed) -> feedline.Stream:
    return streaming.training_stream(feed, transform=[ops.RandomHorizontalFlip()])


def _state_within_an_epoch(database: Path) -> dict:
    with _serve(database) as feed:
        stream = _open(feed)
        return stream.state_dict() | {"epoch": 3, "step": 2 * len(stream) // 3}


def _first_batch(database: Path, state: dict | None) -> tuple[float, int]:
    """Seconds from before the daemon starts, and the heap of all processes some batches later."""
    began = time.perf_counter()
    with _serve(database) as feed:
        stream = _open(feed)
        if state:
            stream.load_state_dict(state)
        batches = streaming.endless(stream)
        first, seconds = next(batches), time.perf_counter() - began
        assert first.step == (state["step"] if state else 0)
        streaming.take(batches, _BATCHES_FOR_MEMORY)
        return seconds, sum(map(_heap_bytes, [os.getpid(), *streaming.daemon_roles(feed)]))


def _in_a_fresh_process(database: Path, state: dict | None) -> list[float]:
    command = [sys.executable, "-m", __name__, str(database), json.dumps(state)]
    return json.loads(processes.run(command, _TRIAL_SECONDS))


@click.command(context_settings={"show_default": True}, help=__doc__)
@click.option("--records", type=click.IntRange(10), default=12_000_000, help="In the larger dataset.")
@streaming.rounds_option
@streaming.work_option
def main(records: int, rounds: int, work: Path | None) -> None:
    with streaming.workspace(work) as scratch:
        os.environ["FEEDLINE_CACHE"] = str(scratch / "tiny-indexes")
        measures = {}
        for count in (records // 10, records):
            database = _indexed_database(count, scratch)
            for start, state in (("fresh", None), ("resumed", _state_within_an_epoch(database))):
                measures[f"{count:,} | {start}"] = lambda at=(database, state): _in_a_fresh_process(*at)
        results = {name: np.array(taken).T for name, taken in streaming.interleave(rounds, measures).items()}
    click.echo(f"{machine.hardware(len(os.sched_getaffinity(0)))}; {rounds} rounds.\n")
    click.echo(
        "| Records | Start | Median s | Min to max | Median heap MiB | Min to max |\n" + "|---" * 6 + "|"
    )
    for name, (seconds, heap) in results.items():
        click.echo(f"| {name} | {spread(seconds, '.2f')} | {spread(heap / 2**20, '.0f')} |")
    small, large = np.reshape([median(heap) for _, heap in results.values()], (2, 2))
    click.echo(f"\nTen times the records take at most **{(large / small).max():.2f}×** the heap.")


if __name__ == "__main__":
    print(json.dumps(_first_batch(Path(sys.argv[1]), json.loads(sys.argv[2]))))
