"""The time and memory that any step's indices take, for a billion records on 1,024 ranks."""

import json
import os
import re
import sys
import time
from itertools import product
from pathlib import Path
from statistics import median
from typing import NamedTuple

import click
import numpy as np

from feedline.protocol.address import Address, History, Shape
from feedline_daemon.plan.population import Population
from feedline_daemon.plan.rank_plan import DealtPlan
from feedline_daemon.plan.sample_orders import Items
from feedline_daemon.plan.shuffle import ChunkShuffle, chunking

from . import BenchmarkError, machine, processes

RECORDS = 1_000_000_000
SHAPE = Shape(world_size=1024, nodes=128, batch_size=256)
_RANKS, _EPOCHS, _STEPS_TRIED = (0, 7, 8, 517, 1023), (0, 89), 17
_DEADLINE = 300


class Case(NamedTuple):
    record_bytes: int = 110_000  # a photo's
    pinned: bool = False
    history: History = ()


CASES = {
    "rotating": Case(),
    "pinned": Case(pinned=True),
    "records of 100 bytes": Case(record_bytes=100),
    "after three other shapes": Case(history=((512, 64, 256, 900), (2048, 256, 64, 700), (24, 3, 100, 5000))),
}


def _fresh_plan(case: Case, rank: int) -> DealtPlan:
    order = ChunkShuffle(RECORDS, True, 0, *chunking(RECORDS, case.record_bytes, None, None), case.pinned)
    return DealtPlan(Items(order, Population(RECORDS)), SHAPE, rank, "short", read_ahead=True)


def _timings(case: Case) -> list[float]:
    first, end = sum(segment[3] for segment in case.history), _fresh_plan(case, 0).steps(case.history)
    steps = np.linspace(first, end - 1, _STEPS_TRIED).astype(int).tolist()
    seconds = []
    for rank, epoch, step in product(_RANKS, _EPOCHS, steps):
        began = time.perf_counter()
        index = _fresh_plan(case, rank).rows(Address(epoch, case.history, step)).index
        seconds.append(time.perf_counter() - began)
        assert len(np.unique(index)) == len(index) and 0 <= index.min() <= index.max() < RECORDS
        assert len(index) == SHAPE.batch_size or step == end - 1
    return seconds


def _peak_bytes() -> int:
    # Not getrusage, whose peak starts from that of the parent.
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) << 10


@click.command(help=__doc__)
def main() -> None:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    click.echo(
        f"- Hardware: {machine.hardware(len(os.sched_getaffinity(0)))}.\n"
        f"- {RECORDS:,} shuffled records; {SHAPE.world_size:,} ranks on {SHAPE.nodes} nodes; batches of "
        f"{SHAPE.batch_size}. Each case has a fresh process, and each step a fresh plan.\n\n"
        "| Case | Steps tried | Median | Worst | Peak memory of the process | Before planning |\n"
        "|---|---|---|---|---|---|"
    )
    for title in CASES:
        try:
            output = processes.run([sys.executable, "-m", __name__, title], _DEADLINE, environment)
        except BenchmarkError as error:
            raise click.ClickException(str(error)) from None
        before, seconds, peak = json.loads(output)
        click.echo(
            f"| {title} | {len(seconds)} | {median(seconds) * 1e3:.1f} ms | {max(seconds) * 1e3:.1f} ms "
            f"| {peak / 1e6:.0f} MB | {before / 1e6:.0f} MB |"
        )


if __name__ == "__main__":
    print(json.dumps([_peak_bytes(), _timings(CASES[sys.argv[1]]), _peak_bytes()]))
