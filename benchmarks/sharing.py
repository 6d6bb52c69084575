"""The daemon's CPU time for four identical streams of a dataset of images, as a multiple of that for one."""

from pathlib import Path
from statistics import median

import click
import psutil

import feedline

from . import streaming

_WARM_STEPS, _TIMED_STEPS = 12, 32


def _cost(dataset: Path, streams: int) -> float:
    with feedline.local({"data": dataset}) as feed:
        opened = [streaming.endless(streaming.training_stream(feed)) for _ in range(streams)]
        marks = []
        for steps in (_WARM_STEPS, _TIMED_STEPS):
            for batches in steps * opened:
                next(batches)
            marks.append(
                sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in streaming.daemon_roles(feed))
            )
    return marks[1] - marks[0]


@click.command(context_settings={"show_default": True}, help=__doc__)
@click.argument("dataset", type=click.Path(exists=True, path_type=Path))
@streaming.rounds_option
def main(dataset: Path, rounds: int) -> None:
    ones, fours = zip(*((_cost(dataset, 1), _cost(dataset, 4)) for _ in range(rounds)), strict=True)
    for title, seconds in (("One stream", ones), ("Four streams", fours)):
        click.echo(f"{title}: {median(seconds):.2f} CPU s ({min(seconds):.2f} to {max(seconds):.2f})")
    click.echo(f"Four cost {median(fours) / median(ones):.2f} times one.")
