"""An ordinary ImageFolder script on feedline.torch.DataLoader, against a plain stream and torch's own."""

import functools
import itertools
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import click
import numpy as np
import torch
from torchvision import datasets, transforms

import feedline
import feedline.torch

from . import BenchmarkError, corpus, machine, streaming
from .processes import tree_cpu_seconds
from .streaming import BATCH_SIZE, spread

_OURS, _PLAIN, _THEIRS = "feedline.torch.DataLoader", "A plain stream", "torch's DataLoader"
_SPLIT = [0.9, 0.1]
# More than feedline has on order for large batches, unless there are many cores.
_LEAST_UNTIMED_BATCHES = 6
_TIMED_BATCHES_FOR_EACH_WORKER = 3
_IDLE_SECONDS, _IDLE_SHARE, _IDLE_TRIES = 0.25, 0.2, 240

Batches = Iterator[Iterable[Any]]


class _Timing(NamedTuple):
    images_per_second: float
    cpu_ms: float
    trainers_cpu_ms: float


def _transform() -> transforms.Compose:
    return transforms.Compose(
        [
            transforms.RandomResizedCrop(224),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    )


def _script(
    kind: type[torch.utils.data.DataLoader], folder: Path, workers: int
) -> torch.utils.data.DataLoader:
    training, _ = torch.utils.data.random_split(datasets.ImageFolder(folder, _transform()), _SPLIT)
    return kind(training, batch_size=BATCH_SIZE, shuffle=True, num_workers=workers, drop_last=True)


def _endless(loader: Iterable[Any]) -> Batches:
    return itertools.chain.from_iterable(itertools.repeat(loader))


def _take(batches: Batches, count: int) -> None:
    for images, labels in itertools.islice(batches, count):
        found = tuple(images.shape), images.itemsize, tuple(labels.shape)
        if found != ((BATCH_SIZE, 3, 224, 224), 4, (BATCH_SIZE,)):
            raise BenchmarkError(f"got images and labels of the shapes and item size {found}")


def _wait_until_idle() -> None:
    """Until whoever was last timed has filled its queue."""
    for _ in range(_IDLE_TRIES):
        before = tree_cpu_seconds()
        time.sleep(_IDLE_SECONDS)
        if tree_cpu_seconds() - before < _IDLE_SHARE * _IDLE_SECONDS:
            return
    raise BenchmarkError("a loader stays busy, though nobody takes its batches")


def _time(batches: Batches, untimed: int, timed: int) -> _Timing:
    """The untimed batches empty the queue that filled while it waited."""
    _take(batches, untimed)
    cpu_began, began, own_began = tree_cpu_seconds(), time.perf_counter(), time.process_time()
    _take(batches, timed)
    seconds, own, images = time.perf_counter() - began, time.process_time() - own_began, timed * BATCH_SIZE
    return _Timing(images / seconds, 1000 * (tree_cpu_seconds() - cpu_began) / images, 1000 * own / images)


def _measure(prepared: corpus.Corpus, cores: int, rounds: int) -> dict[str, list[_Timing]]:
    os.environ.update(prepared.cache_setting("folder"))
    prepared.warm("folder")
    # Whole turns of torch's workers, which have two batches each on order.
    folder, untimed = prepared.source("folder"), cores * max(-(-_LEAST_UNTIMED_BATCHES // cores), 2)
    loader = _script(feedline.torch.DataLoader, folder, cores)
    if not len(loader):
        raise BenchmarkError(f"the training split does not fill a batch of {BATCH_SIZE}; raise --records")
    with ExitStack() as stack:
        feed = stack.enter_context(feedline.local({"data": folder}))
        stream = streaming.training_stream(feed, transform=_transform(), last="drop")
        plain = ((batch["image"], batch["label"]) for batch in _endless(stream))
        _take(plain, len(stream))  # which makes the seek indexes, for the loader too
        contestants = {
            _OURS: (_endless(loader), len(loader)),
            _PLAIN: (plain, len(stream)),
            _THEIRS: (
                _endless(_script(torch.utils.data.DataLoader, folder, cores)),
                _TIMED_BATCHES_FOR_EACH_WORKER * cores,
            ),
        }

        def turn(title: str) -> _Timing:
            _wait_until_idle()
            prepared.warm("folder")
            batches, timed = contestants[title]
            timing = _time(batches, untimed, timed)
            click.echo(
                f"  {title}: {timing.images_per_second:,.0f} images/s, {timing.cpu_ms:.3g} CPU ms", err=True
            )
            return timing

        return streaming.interleave(rounds, {title: functools.partial(turn, title) for title in contestants})


def _share(above: list[float], below: list[float], style: str) -> str:
    ratios = np.divide(above, below)
    return (
        f"**{style.format(median(above) / median(below))}** "
        f"({style.format(ratios.min())} to {style.format(ratios.max())} round by round)"
    )


@click.command(context_settings={"show_default": True}, help=__doc__)
@streaming.folder_argument
@click.option("--records", type=click.IntRange(1), default=16384, help="Repeat the photos to this many.")
@streaming.rounds_option
@streaming.work_option
def main(folder: Path, records: int, rounds: int, work: Path | None) -> None:
    if work and work.resolve().is_relative_to(folder.resolve()):
        raise click.UsageError("--work must be outside FOLDER, or the next run would find the copies")
    cores = len(os.sched_getaffinity(0))
    with streaming.workspace(work) as scratch:
        photos = corpus.find_photos(folder, records)
        prepared = corpus.prepare_in_place(photos, records, scratch, streaming.PACKING_SECONDS)
        os.sync()  # or writing the copies back would slow whoever goes first
        timings = _measure(prepared, cores, rounds)
    click.echo(
        f"{machine.hardware(cores)}; {records:,} records in the page cache; {rounds} rounds.\n\n"
        "| Contestant | Median images/s | Min to max | CPU ms an image | Of those, in the trainer |\n"
        "|---|---|---|---|---|"
    )
    rates, costs = {}, {}
    for title, timed in timings.items():
        rates[title], costs[title], own = map(list, zip(*timed, strict=True))
        click.echo(
            f"| {title} | {spread(rates[title], ',.0f')} | {median(costs[title]):.3f} | {median(own):.3f} |"
        )
    click.echo(
        f"\n- Its rate against the plain stream's: {_share(rates[_OURS], rates[_PLAIN], '{:.0%}')}.\n"
        f"- The same for each second of CPU time: {_share(costs[_PLAIN], costs[_OURS], '{:.0%}')}.\n"
        f"- Its rate against torch's: {_share(rates[_OURS], rates[_THEIRS], '{:.1f}×')}."
    )
