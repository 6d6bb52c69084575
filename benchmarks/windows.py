"""Shuffled windows of 11 x 40 floats, with the label of the middle row: feedline against a DataLoader."""

import functools
import itertools
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import click
import numpy as np

from . import machine, processes, streaming

LENGTH, FEATURES, BATCH_SIZE = 11, 40, 256
_SEQUENCES, _ROWS_EACH = 2000, 300
_WARM_SECONDS, _TIMED_SECONDS = 1.0, 3.0
_DEADLINE = 120

Batches = Iterator[tuple[Any, Any]]


def _write(work: Path) -> None:
    from feedline_daemon import DatasetWriter

    random = np.random.default_rng(0)
    rows = random.standard_normal((_SEQUENCES, _ROWS_EACH, FEATURES), np.float32)
    labels = random.integers(0, 40, rows.shape[:2])
    np.savez(work / "arrays.npz", rows=rows.reshape(-1, FEATURES), labels=labels.ravel())
    with DatasetWriter(work / "dataset") as writer:
        for acoustics, phone in zip(rows, labels, strict=True):
            writer.write_sequence({"acoustics": acoustics, "phone": phone})


def _feedline(work: Path, _workers: int) -> Batches:
    import feedline

    sampler = feedline.samplers.Windows(LENGTH, offsets={"phone": LENGTH // 2})
    with feedline.local({"speech": work / "dataset"}) as feed:
        stream = feed.stream(
            "speech", batch_size=BATCH_SIZE, shuffle=True, sampler=sampler, last="drop", world_size=1
        )
        for batch in itertools.chain.from_iterable(itertools.repeat(stream)):
            yield batch["acoustics"], batch["phone"]


def _data_loader(work: Path, workers: int) -> Batches:
    """All rows are in memory, so it reads no file, and checks no checksum."""
    import torch

    arrays = np.load(work / "arrays.npz")
    rows, labels = torch.from_numpy(arrays["rows"]), arrays["labels"].tolist()
    starts = (
        (np.arange(_SEQUENCES)[:, None] * _ROWS_EACH + np.arange(_ROWS_EACH - LENGTH + 1)).ravel().tolist()
    )

    class Windows(torch.utils.data.Dataset):
        def __len__(self) -> int:
            return len(starts)

        def __getitem__(self, window: int) -> tuple[torch.Tensor, int]:
            start = starts[window]
            return rows[start : start + LENGTH], labels[start + LENGTH // 2]

    options = {"shuffle": True, "drop_last": True, "num_workers": workers, "persistent_workers": workers > 0}
    loader = torch.utils.data.DataLoader(Windows(), BATCH_SIZE, **options)
    yield from itertools.chain.from_iterable(itertools.repeat(loader))


def _rate(batches: Batches, seconds: float) -> float:
    next(batches)
    began = time.perf_counter()
    for count, (windows, labels) in enumerate(batches, 1):
        assert (windows.shape, labels.shape) == ((BATCH_SIZE, LENGTH, FEATURES), (BATCH_SIZE,))
        if (elapsed := time.perf_counter() - began) >= seconds:
            return count * BATCH_SIZE / elapsed
    raise AssertionError("the stream has no end")


@click.command(context_settings={"show_default": True}, help=__doc__)
@streaming.rounds_option
def main(rounds: int) -> None:
    cores = len(os.sched_getaffinity(0))
    contestants = {"feedline": ("feedline", 0)}
    contestants |= {
        f"DataLoader, {workers} workers": ("loader", workers) for workers in (0, cores, cores + 1)
    }
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"}

    def measure(*arguments: object) -> float:
        command = [sys.executable, "-m", __name__, *map(str, arguments)]
        return float(processes.run(command, _DEADLINE, environment))

    with streaming.workspace(None) as work:
        _write(work)
        measures = {title: functools.partial(measure, work, *who) for title, who in contestants.items()}
        rates = streaming.interleave(rounds, measures)
    click.echo(
        f"- Hardware: {machine.hardware(cores)}.\n\n"
        "| Contestant | Median windows/s | Min to max |\n|---|---|---|"
    )
    for title, timed in rates.items():
        click.echo(f"| {title} | {streaming.spread(timed, ',.0f')} |")
    ours, *peers = map(median, rates.values())
    click.echo(f"\nfeedline's median is **{ours / max(peers):.2f}×** the fastest DataLoader's.")


if __name__ == "__main__":
    stream = {"feedline": _feedline, "loader": _data_loader}[sys.argv[2]](Path(sys.argv[1]), int(sys.argv[3]))
    _rate(stream, _WARM_SECONDS)
    print(_rate(stream, _TIMED_SECONDS))
