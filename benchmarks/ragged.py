"""The supervisor's CPU time for a sample with two ragged fields, against one with two fixed ones."""

import functools
from statistics import median

import click
import numpy as np
import psutil

import feedline
from feedline_daemon import DatasetWriter

from . import streaming

_RECORDS, _MOST_OBJECTS = 32_768, 14
_FIELDS = {"fixed": ["fixed_boxes", "fixed_labels"], "ragged": ["boxes", "labels"]}
_WARM_STEPS = 64


def _record(rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Boxes and labels, with as many objects in the fixed fields as the ragged ones have on average."""
    boxes, labels = rng.random((_MOST_OBJECTS, 4), np.float32), rng.integers(80, size=_MOST_OBJECTS)
    count, mean = rng.integers(_MOST_OBJECTS + 1), _MOST_OBJECTS // 2
    return {
        "boxes": boxes[:count],
        "labels": labels[:count],
        "fixed_boxes": boxes[:mean],
        "fixed_labels": labels[:mean],
    }


def _microseconds(feed: feedline.Feed, fields: list[str], steps: int) -> float:
    supervisor = psutil.Process(feed.status()["pid"])
    with streaming.training_stream(feed, transform=(), fields=fields) as stream:
        batches = streaming.endless(stream)
        streaming.take(batches, _WARM_STEPS)
        before = sum(supervisor.cpu_times()[:2])
        samples = streaming.take(batches, steps)
        return 1e6 * (sum(supervisor.cpu_times()[:2]) - before) / samples


@click.command(context_settings={"show_default": True}, help=__doc__)
@click.option("--steps", type=click.IntRange(1), default=4096, help="The batches of one timing.")
@streaming.rounds_option
def main(steps: int, rounds: int) -> None:
    with streaming.workspace(None) as scratch:
        rng = np.random.default_rng(0)
        with DatasetWriter(scratch / "data", ragged=_FIELDS["ragged"]) as writer:
            for _ in range(_RECORDS):
                writer.write(**_record(rng))
        with feedline.local({"data": scratch / "data"}) as feed:
            measures = {
                kind: functools.partial(_microseconds, feed, names, steps) for kind, names in _FIELDS.items()
            }
            results = streaming.interleave(rounds, measures)
    click.echo("| Two fields | Supervisor's CPU µs a sample | Min to max |\n|---|---|---|")
    for kind, costs in results.items():
        click.echo(f"| {kind} | {streaming.spread(costs, '.2f')} |")
    click.echo(f"\nRagged ones cost **{median(results['ragged']) / median(results['fixed']):.2f}×** as much.")
