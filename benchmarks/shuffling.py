"""Does the default shuffle cost accuracy? Trains on class-sorted records, streamed in three orders."""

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
from feedline_daemon import DatasetWriter

from . import BenchmarkError

# ImageNet's counts, and the records of 110 KB that fit a default chunk. Only the records are smaller here.
CLASSES, RECORDS_EACH, HELD_OUT_EACH, CHUNK_RECORDS = 1000, 1281, 50, 19
BATCH_SIZE = 256
_RECORDS = CLASSES * RECORDS_EACH
_CHUNKS = math.ceil(_RECORDS / CHUNK_RECORDS)
_SIDE, _LATENT, _SPREAD, _PIXEL_NOISE = 8, 16, 0.9, 8.0
_RECORD_BYTES = _SIDE * _SIDE + 8  # the pixels and an int64 label
_WIDTH, _LEARNING_RATE = 32, 0.1

_DEFAULT, _FULL = "Default shuffle", "Full shuffle"
_ORDERS: dict[str, dict[str, int]] = {
    _DEFAULT: {},
    _FULL: {"shuffle_window": _CHUNKS},
    "Chunk order alone": {"shuffle_window": 1},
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


def _inputs(pixels: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(pixels).flatten(1).float().sub_(128).div_(48)


def _network() -> nn.Module:
    # BatchNorm, because it suffers most when a batch is not a fair sample.
    layers: list[nn.Module] = []
    for inputs in (_SIDE**2, _WIDTH):
        layers += [nn.Linear(inputs, _WIDTH, bias=False), nn.BatchNorm1d(_WIDTH), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(_WIDTH, CLASSES))


def _open(feed: feedline.Feed, order: str, seed: int) -> feedline.Stream:
    stream = feed.stream(
        "train",
        batch_size=BATCH_SIZE,
        shuffle=True,
        seed=seed,
        last="drop",
        world_size=1,
        chunk_bytes=CHUNK_RECORDS * _RECORD_BYTES,
        **_ORDERS[order],
    )
    if (chunk := stream.state_dict()["order"]["chunk_records"]) != CHUNK_RECORDS:
        raise BenchmarkError(f"a chunk has {chunk} records, where {CHUNK_RECORDS} were meant")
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
        lines.append(f"| {order} | {windows[order]:,} | {cells} | {classes:.1f} |")
    gaps = [ours.accuracy - full.accuracy for ours, full in zip(runs[_DEFAULT], runs[_FULL], strict=True)]
    lines.append(
        f"\nDefault minus full shuffle: **{mean(gaps):+.2f} points**, "
        f"with a standard error of {stdev(gaps) / math.sqrt(seeds):.2f} over {seeds} paired seeds."
    )
    return "\n".join(lines)


@click.command(context_settings={"show_default": True}, help=__doc__)
@click.option("--seeds", type=click.IntRange(2), default=3, help="Trainings in each order.")
@click.option("--epochs", type=click.IntRange(1), default=2, help="Epochs of each training.")
def main(seeds: int, epochs: int) -> None:
    # One thread, so that sums, and with them the results, do not depend on the number of cores.
    torch.set_num_threads(1)
    task = _Task()
    labels = np.arange(CLASSES).repeat(HELD_OUT_EACH)
    held_out = task.draw(labels), labels
    runs: dict[str, list[_Run]] = {order: [] for order in _ORDERS}
    windows: dict[str, int] = {}
    with tempfile.TemporaryDirectory(prefix="feedline-bench-") as work:
        dataset = Path(work) / "dataset"
        _write(task, dataset)
        with feedline.local({"train": dataset}) as feed:
            for seed in range(seeds):
                for order in _ORDERS:
                    click.echo(f"{order}, seed {seed}", err=True)
                    stream = _open(feed, order, seed)
                    windows[order] = stream.state_dict()["order"]["window_records"]
                    runs[order].append(_train(stream, seed, epochs, held_out))
                    stream.close()
    click.echo(_report(runs, windows, epochs))
