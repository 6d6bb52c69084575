"""The time to the first batch, and the heap that it takes, as a dataset of tiny records grows tenfold."""

import itertools
import json
import os
import re
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import click
import cv2
import lmdb
import numpy as np

import feedline
from feedline import ops

from . import machine, processes, streaming
from .streaming import spread

_SIDE, _CLASSES, PIXEL_ORDER = 4, 100, "chw-bgr"
_RECORDS_A_TRANSACTION = 1 << 17
_BATCHES_FOR_MEMORY = 200
_TRIAL_SECONDS = 300
_CLASS_FOLDERS, _OPEN_FILES = 1000, 1024


def _datum(pixels: bytes, label: int) -> bytes:
    """Caffe's Datum: `channels`, `height`, `width`, `data` and `label`, all small enough for one byte."""
    return bytes([0x08, 3, 0x10, _SIDE, 0x18, _SIDE, 0x22, len(pixels)]) + pixels + bytes([0x28, label])


def indexed_database(records: int, work: Path) -> Path:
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
    processes.feedline(["index", path, "--pixel-order", PIXEL_ORDER], streaming.PACKING_SECONDS)
    return path


def _folder(records: int, work: Path) -> Path:
    """Named as ImageNet's files are. Those of a class are hard links to one tiny JPEG."""
    path, random = work / f"files-{records}", np.random.default_rng(0)
    for label in range(min(_CLASS_FOLDERS, records)):
        (folder := path / f"n{label:08}").mkdir(parents=True, exist_ok=True)
        first, *links = (f"{folder}/{folder.name}_{n}.JPEG" for n in range(label, records, _CLASS_FOLDERS))
        if not os.path.exists([first, *links][-1]):
            cv2.imwrite(first, random.integers(256, size=(16, 16, 3), dtype=np.uint8))
            for link in itertools.filterfalse(os.path.exists, links):
                os.link(first, link)
    return path


def _heap_bytes(pid: int) -> int:
    return 1024 * int(re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def _serve(database: Path) -> feedline.Feed:
    options = {"pixel_order": PIXEL_ORDER} if (database / "data.mdb").exists() else {}
    return feedline.local({"data": {"path": database, **options}})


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


def _first_batch_unindexed(folder: Path, _: None) -> tuple[float, int]:
    with tempfile.TemporaryDirectory(dir=folder.parent) as cache:
        os.environ["FEEDLINE_CACHE"] = cache
        return _first_batch(folder, None)


def _first_batch_of_torchvision(folder: Path, _: None) -> tuple[float, int]:
    """From after its imports. The heap is that of one process, with no workers."""
    from torch.utils.data import DataLoader
    from torchvision import datasets, transforms

    began = time.perf_counter()
    transform = transforms.Compose([transforms.RandomHorizontalFlip(), transforms.PILToTensor()])
    batches = iter(DataLoader(datasets.ImageFolder(folder, transform), streaming.BATCH_SIZE, shuffle=True))
    next(batches)
    return time.perf_counter() - began, _heap_bytes(os.getpid())


def _in_a_fresh_process(trial: Callable, path: Path, state: dict | None = None) -> Callable[[], list[float]]:
    command = [sys.executable, "-m", __name__, trial.__name__, str(path), json.dumps(state)]
    return lambda: json.loads(processes.run(command, _TRIAL_SECONDS))


def _database_measures(records: int, work: Path) -> dict[str, Callable]:
    database = indexed_database(records, work)
    return {
        "fresh": _in_a_fresh_process(_first_batch, database),
        "resumed": _in_a_fresh_process(_first_batch, database, _state_within_an_epoch(database)),
    }


def _folder_measures(records: int, work: Path) -> dict[str, Callable]:
    folder = _folder(records, work)
    _serve(folder).close()
    return {
        "empty cache": _in_a_fresh_process(_first_batch_unindexed, folder),
        "indexed": _in_a_fresh_process(_first_batch, folder),
        "ImageFolder": _in_a_fresh_process(_first_batch_of_torchvision, folder),
    }


@click.command(context_settings={"show_default": True}, help=__doc__)
@click.option("--folder", is_flag=True, help="Serve a folder of files, beside torchvision, and not an LMDB.")
@click.option(
    "--records",
    type=click.IntRange(10),
    help="In the larger dataset.  [default: 12 million, or 1.2 million files]",
)
@streaming.rounds_option
@streaming.work_option
def main(folder: bool, records: int | None, rounds: int, work: Path | None) -> None:
    records = records or (1_200_000 if folder else 12_000_000)
    with streaming.workspace(work) as scratch:
        os.environ["FEEDLINE_CACHE"] = str(scratch / "tiny-indexes")
        measures = {
            f"{count:,} | {start}": measure
            for count in (records // 10, records)
            for start, measure in (_folder_measures if folder else _database_measures)(count, scratch).items()
        }
        results = {name: np.array(taken).T for name, taken in streaming.interleave(rounds, measures).items()}
    click.echo(f"{machine.hardware(len(os.sched_getaffinity(0)))}; {rounds} rounds.\n")
    click.echo(
        "| Records | Start | Median s | Min to max | Median heap MiB | Min to max |\n" + "|---" * 6 + "|"
    )
    for name, (seconds, heap) in results.items():
        click.echo(f"| {name} | {spread(seconds, '.2f')} | {spread(heap / 2**20, '.0f')} |")
    medians = {name: np.median(taken, axis=1) for name, taken in results.items()}
    small, large = np.reshape(
        [each for name, each in medians.items() if "ImageFolder" not in name], (2, 2, 2)
    )
    seconds, heap = (large / small).max(axis=0)
    click.echo(
        f"\nTen times the records take at most **{seconds:.2f}×** the time and **{heap:.2f}×** the heap."
    )
    if folder:
        ratio = large[0, 0] / medians[f"{records:,} | ImageFolder"][0]
        click.echo(f"From an empty cache, the first batch takes **{ratio:.2f}×** the time of ImageFolder's.")


if __name__ == "__main__":
    # The hard limit too, so that no process can raise it.
    resource.setrlimit(resource.RLIMIT_NOFILE, (_OPEN_FILES, _OPEN_FILES))
    print(json.dumps(globals()[sys.argv[1]](Path(sys.argv[2]), json.loads(sys.argv[3]))))
