"""The command line behind scripts/bench."""

import importlib
import os
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path
from statistics import mean

import click

from feedline import FeedlineError

from . import BenchmarkError, corpus, machine, report, runner, seek_index
from .contestants import CONTESTANTS
from .workloads import WORKLOADS

# Modules of this package, each with a click command called `main`. Only the one that is run is imported.
_OTHERS = ("agreement", "cold", "overhead", "plan", "sharing", "shuffling", "stages", "startup", "windows")


def _contestants(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    names = {name for group in given for name in group.split(",")}
    if unknown := names - CONTESTANTS.keys():
        raise click.BadParameter(f"{min(unknown)!r} is not one of {', '.join(CONTESTANTS)}")
    return [name for name in CONTESTANTS if name in names or not names]


@click.command(
    "photos",
    context_settings={"show_default": True},
    epilog=f"There are other benchmarks, as `scripts/bench NAME`: {', '.join(_OTHERS)}.",
)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--workload", type=click.Choice(list(WORKLOADS)), default="train", help="The work to time.")
@click.option(
    "--only", multiple=True, callback=_contestants, metavar="A,B", help=f"Some of {', '.join(CONTESTANTS)}."
)
@click.option("--records", type=click.IntRange(1), default=8192, help="Repeat the photos to this many.")
@click.option("--rounds", type=click.IntRange(1), default=5, help="Timings of each contestant.")
@click.option("--epochs", type=click.IntRange(2), default=2, help="Epochs timed in each round.")
@click.option("--tune/--no-tune", default=True, help="First find each peer's fastest settings.")
@click.option(
    "--work", type=click.Path(file_okay=False, path_type=Path), help="Keep the records here, for reuse."
)
@click.option("--deadline", type=click.IntRange(1), default=600, help="Seconds for packing or one timing.")
@click.option("--json", "as_json", is_flag=True, help="Print every timing as JSON, in place of Markdown.")
def photos_command(
    folder: Path,
    workload: str,
    only: list[str],
    records: int,
    rounds: int,
    epochs: int,
    tune: bool,
    work: Path | None,
    deadline: int,
    as_json: bool,
) -> None:
    """Time feedline and its peers on the JPEGs under FOLDER."""
    if records % (batch_size := WORKLOADS[workload].batch_size):
        raise click.UsageError(f"--records must be a multiple of the batch size, {batch_size}")
    if work and work.resolve().is_relative_to(folder.resolve()):
        raise click.UsageError("--work must be outside FOLDER, or the next run would find the copies")
    cores = len(os.sched_getaffinity(0))
    try:
        with nullcontext(work) if work else tempfile.TemporaryDirectory(prefix="feedline-bench-") as scratch:
            photos = corpus.find_photos(folder, records)
            click.echo(f"preparing {records:,} records from {len(photos):,} photos", err=True)
            prepared = corpus.prepare(photos, records, Path(scratch), deadline)
            os.sync()  # or writing the copies back would slow whoever goes first
            index_cost = seek_index.measure(prepared.dataset, photos)
            contest = runner.Contest(workload, prepared, cores, rounds, epochs, tune, deadline)
            results = runner.run(contest, only)
    except (BenchmarkError, FeedlineError, OSError) as error:
        raise click.ClickException(str(error)) from None
    mean_bytes = mean(photo.stat().st_size for photo in photos)
    figures = report.Report(
        contest, len(photos), mean_bytes, results, index_cost, machine.hardware(cores), machine.versions()
    )
    click.echo(report.as_json(figures) if as_json else report.as_markdown(figures))
    sys.exit(1 if any(result.failure for result in results.values()) else 0)


if __name__ == "__main__":
    if sys.argv[1:2] and (other := sys.argv[1]) in _OTHERS:
        importlib.import_module(f"{__package__}.{other}").main(sys.argv[2:], f"scripts/bench {other}")
    photos_command(prog_name="scripts/bench")
