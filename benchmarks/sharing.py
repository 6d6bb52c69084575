"""The daemon's CPU time for four identical streams of a dataset of images, as a multiple of that for one."""

import itertools
from pathlib import Path
from statistics import median

import click
import psutil

import feedline
from feedline import ops

_WARM_STEPS, _TIMED_STEPS = 12, 32


def _cpu_seconds(feed: feedline.Feed) -> float:
    status = feed.status()
    pids = [status["pid"], *(worker["pid"] for worker in status["workers"])]
    return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)


def _cost(dataset: Path, streams: int) -> float:
    transform = [ops.RandomResizedCrop(224), ops.RandomHorizontalFlip()]
    with feedline.local({"data": dataset}) as feed:
        opened = [
            feed.stream("data", batch_size=256, shuffle=True, transform=transform, world_size=1)
            for _ in range(streams)
        ]
        steps = zip(
            *(itertools.chain.from_iterable(itertools.repeat(stream)) for stream in opened), strict=True
        )
        marks = []
        for count in (_WARM_STEPS, _TIMED_STEPS):
            for _ in itertools.islice(steps, count):
                pass
            marks.append(_cpu_seconds(feed))
    return marks[1] - marks[0]


@click.command(context_settings={"show_default": True}, help=__doc__)
@click.argument("dataset", type=click.Path(exists=True, path_type=Path))
@click.option("--rounds", type=click.IntRange(1), default=5, help="Timings of each.")
def main(dataset: Path, rounds: int) -> None:
    ones, fours = zip(*((_cost(dataset, 1), _cost(dataset, 4)) for _ in range(rounds)), strict=True)
    for title, seconds in (("One stream", ones), ("Four streams", fours)):
        click.echo(f"{title}: {median(seconds):.2f} CPU s ({min(seconds):.2f} to {max(seconds):.2f})")
    click.echo(f"Four cost {median(fours) / median(ones):.2f} times one.")
