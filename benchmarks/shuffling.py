"""Does the default shuffle cost accuracy? Trains on class-sorted records, streamed in several orders."""

import math
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, stdev

import click
import numpy as np
import torch
from torch import nn

import feedline
from feedline_daemon import Dataset, DatasetWriter

from . import BenchmarkError

# ImageNet's counts, and the records of 110 KB that fit a default chunk. Only the records are smaller here.
CLASSES, RECORDS_EACH, HELD_OUT_EACH, CHUNK_RECORDS = 1000, 1281, 50, 19
BATCH_SIZE = 256
_RECORDS = CLASSES * RECORDS_EACH
_CHUNKS = math.ceil(_RECORDS / CHUNK_RECORDS)
_SIDE, _LATENT, _SPREAD, _PIXEL_NOISE = 8, 16, 0.9, 8.0
_RECORD_BYTES = _SIDE * _SIDE + 8  # the pixels and an int64 label
_WIDTH, _LEARNING_RATE = 32, 0.1


@dataclass(frozen=True)
class _Order:
    title: str
    chunk_records: int = CHUNK_RECORDS
    window: int | None = None
    dataset: str = "sorted"


_DEFAULT, _FULL = "default", "full"
_ORDERS = {
    _DEFAULT: _Order("Default shuffle"),
    _FULL: _Order("Full shuffle", window=_CHUNKS),
    "chunks": _Order("Chunk order alone", window=1),
    "finer": _Order("A quarter the chunk, four times as many", chunk_records=5, window=4096),
    "packed": _Order("Default shuffle, packed in random order", dataset="shuffled"),
}


class _Task:
    """A class is a cloud of points that overlaps others. A fixed random network draws each as an image."""

    def __init__(self) -> None:
        self._random = random = np.random.default_rng(0)
        self._centres = random.standard_normal((CLASSES, _LATENT))
        self._inner = random.standard_normal((_LATENT, 2 * _SIDE**2)) / math.sqrt(_LATENT)
        self._outer = random.standard_normal((2 * _SIDE**2, _SIDE**2)) / _SIDE

    def draw(self, labels: np.ndarray) -> np.ndarray:
        points = self._centres[labels] + self._random.normal(0, _SPREAD, (len(labels), _LATENT))
        levels = 128 + 48 * np.tanh(points @ self._inner) @ self._outer
        levels += self._random.normal(0, _PIXEL_NOISE, levels.shape)
        return levels.round().clip(0, 255).astype(np.uint8).reshape(-1, _SIDE, _SIDE)


@dataclass(frozen=True)
class _Run:
    accuracy: float
    classes_in_batch: float


def _write(task: _Task, dataset: Path) -> None:
    with DatasetWriter(dataset) as writer:
        for label in range(CLASSES):
            labels = np.full(RECORDS_EACH, label)
            writer.write_many(pixels=task.draw(labels), label=labels)


def _write_shuffled(source: Path, dataset: Path) -> None:
    """The same records in one random order, as `feedline pack --shuffle` stores them."""
    columns, order = Dataset(source)[:], np.random.default_rng(0).permutation(_RECORDS)
    with DatasetWriter(dataset) as writer:
        writer.write_many(**{name: column[order] for name, column in columns.items()})


def _inputs(pixels: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(pixels).flatten(1).float().sub_(128).div_(48)


def _network() -> nn.Module:
    # BatchNorm, because it suffers most when a batch is not a fair sample.
    layers: list[nn.Module] = []
    for inputs in (_SIDE**2, _WIDTH):
        layers += [nn.Linear(inputs, _WIDTH, bias=False), nn.BatchNorm1d(_WIDTH), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(_WIDTH, CLASSES))


def _open(feed: feedline.Feed, order: _Order, seed: int) -> feedline.Stream:
    stream = feed.stream(
        order.dataset,
        batch_size=BATCH_SIZE,
        shuffle=True,
        seed=seed,
        last="drop",
        world_size=1,
        chunk_bytes=order.chunk_records * _RECORD_BYTES,
        shuffle_window=order.window,
    )
    if (chunk := stream.state_dict()["order"]["chunk_records"]) != order.chunk_records:
        raise BenchmarkError(f"a chunk has {chunk} records, where {order.chunk_records} were meant")
    return stream


def _train(stream: feedline.Stream, seed: int, epochs: int, held_out: tuple[np.ndarray, np.ndarray]) -> _Run:
    # A seed starts every order from the same weights.
    torch.manual_seed(seed)
    network = _network()
    optimizer = torch.optim.SGD(network.parameters(), _LEARNING_RATE, 0.9, weight_decay=1e-4, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs * len(stream))
    distinct = []
    for _ in range(epochs):
        for batch in stream:
            distinct.append(int(np.count_nonzero(np.bincount(batch["label"]))))
            optimizer.zero_grad()
            scores = network(_inputs(batch["pixels"]))
            nn.functional.cross_entropy(scores, torch.from_numpy(batch["label"])).backward()
            optimizer.step()
            schedule.step()
    pixels, labels = held_out
    network.eval()
    with torch.inference_mode():
        guesses = torch.cat([network(part).argmax(1) for part in _inputs(pixels).split(BATCH_SIZE)])
    return _Run(100 * float(np.mean(guesses.numpy() == labels)), mean(distinct))


def _report(runs: dict[str, list[_Run]], windows: dict[str, int], epochs: int) -> str:
    seeds = len(runs[_DEFAULT])
    lines = [
        f"- Data: {_RECORDS:,} generated images of {_SIDE} × {_SIDE} in {CLASSES:,} sorted classes, "
        f"and {CLASSES * HELD_OUT_EACH:,} held out.",
        f"- Proportions: a chunk has {CHUNK_RECORDS} records, a class {RECORDS_EACH / CHUNK_RECORDS:.0f} "
        f"chunks, a default window {windows[_DEFAULT] // CHUNK_RECORDS:,} chunks, "
        f"and the dataset {math.ceil(_RECORDS / windows[_DEFAULT])} windows.",
        f"- Training: two hidden layers of {_WIDTH} with BatchNorm, SGD, batches of {BATCH_SIZE}, "
        f"epochs: {epochs}. The figures are held-out accuracy.",
        "",
        f"| Order | Records in a window | {' | '.join(f'Seed {seed}' for seed in range(seeds))} "
        "| Mean | Classes in a batch |",
        "|---" * (seeds + 4) + "|",
    ]
    for order, results in runs.items():
        accuracies = [run.accuracy for run in results]
        cells = " | ".join(f"{accuracy:.2f}%" for accuracy in [*accuracies, mean(accuracies)])
        classes = mean(run.classes_in_batch for run in results)
        lines.append(f"| {_ORDERS[order].title} | {windows[order]:,} | {cells} | {classes:.1f} |")
    gaps = [ours.accuracy - full.accuracy for ours, full in zip(runs[_DEFAULT], runs[_FULL], strict=True)]
    lines.append(
        f"\nDefault minus full shuffle: **{mean(gaps):+.2f} points**, "
        f"with a standard error of {stdev(gaps) / math.sqrt(seeds):.2f} over {seeds} paired seeds."
    )
    return "\n".join(lines)


@click.command(context_settings={"show_default": True}, help=__doc__)
@click.option("--seeds", type=click.IntRange(2), default=3, help="Trainings in each order.")
@click.option("--epochs", type=click.IntRange(1), default=2, help="Epochs of each training.")
@click.option(
    "--others/--no-others", default=True, help="Also orders besides the default and a full shuffle."
)
def main(seeds: int, epochs: int, others: bool) -> None:
    # One thread, so that sums, and with them the results, do not depend on the number of cores.
    torch.set_num_threads(1)
    task = _Task()
    labels = np.arange(CLASSES).repeat(HELD_OUT_EACH)
    held_out = task.draw(labels), labels
    runs: dict[str, list[_Run]] = {order: [] for order in (_ORDERS if others else (_DEFAULT, _FULL))}
    windows: dict[str, int] = {}
    with tempfile.TemporaryDirectory(prefix="feedline-bench-") as work:
        datasets = {name: Path(work) / name for name in ("sorted", "shuffled")}
        _write(task, datasets["sorted"])
        _write_shuffled(datasets["sorted"], datasets["shuffled"])
        with feedline.local(datasets) as feed:
            for seed in range(seeds):
                for order in runs:
                    click.echo(f"{order}, seed {seed}", err=True)
                    stream = _open(feed, _ORDERS[order], seed)
                    windows[order] = stream.state_dict()["order"]["window_records"]
                    runs[order].append(_train(stream, seed, epochs, held_out))
                    stream.close()
    click.echo(_report(runs, windows, epochs))
