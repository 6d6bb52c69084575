"""The command line behind scripts/bench."""

import importlib
import os
import sys
from contextlib import closing
from pathlib import Path
from statistics import mean

import click

from . import (
    BenchmarkError,
    chart,
    corpus,
    dense_corpus,
    derived,
    machine,
    report,
    runner,
    seek_index,
    streaming,
)
from .contestants import CONTESTANTS
from .trial_process import TrialProcesses
from .tuned import TunedSettings
from .workloads import WORKLOADS, DenseWorkload, Workload

# Modules of this package, each with a click command called `main`. Only the one that is run is imported.
_OTHERS = (
    "agreement",
    "cold",
    "draft",
    "in_place",
    "loader",
    "object_store",
    "overhead",
    "plan",
    "ragged",
    "sharing",
    "shuffling",
    "stages",
    "startup",
    "supervisor",
    "windows",
)
_ENTRANTS = [name for name, who in CONTESTANTS.items() if not who.in_place]
_TINY_RECORDS = 49_920  # the multiple of the batch size that is nearest to CIFAR's 50,000
_MOST_DENSE_RECORDS = 1024  # a pair takes a megabyte
_MOST_LARGE_RECORDS = 256


def _contestants(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    names = {name for group in given for name in group.split(",")}
    if unknown := names.difference(_ENTRANTS):
        raise click.BadParameter(f"{min(unknown)!r} is not one of {', '.join(_ENTRANTS)}")
    return [name for name in _ENTRANTS if name in names or not names]


def _workloads(_context: click.Context, _option: click.Parameter, given: str) -> list[str]:
    names = list(WORKLOADS if given == "all" else dict.fromkeys(given.split(",")))
    if unknown := names - WORKLOADS.keys():
        raise click.BadParameter(f"{min(unknown)!r} is not one of {', '.join(WORKLOADS)}")
    return names


def _prepare(
    workload: Workload, photos: list[Path], records: int, work: Path, deadline: float
) -> tuple[corpus.Corpus, str]:
    """A workload's corpus, and what its records are copies of."""
    if workload.data == "pixels":
        prepared = derived.prepare_pixels(photos, _TINY_RECORDS, workload.side, work)
        return prepared, f"{len(photos):,} photos, shrunk to {workload.side} × {workload.side} raw pixels"
    if isinstance(workload, DenseWorkload):
        prepared = dense_corpus.prepare(
            workload.data, photos, min(records, _MOST_DENSE_RECORDS), work, deadline
        )
        return prepared, dense_corpus.describe(workload.data, prepared)
    words = f"{len(photos):,} JPEGs"
    if workload.data == "reencoded":
        photos = derived.reencoded_photos(photos, work)
        words += f", re-encoded as 4:2:0 at quality {derived.QUALITY}"
        words += f" and at most {derived.LONGEST_SIDE} pixels a side"
    elif workload.data == "large":
        photos, records = derived.large_photos(photos, work), min(records, _MOST_LARGE_RECORDS)
        words = f"{len(photos)} mosaics of {words}, of {derived.LARGE_WIDTH:,} × {derived.LARGE_HEIGHT:,}"
        words += f" pixels, as 4:2:0 at quality {derived.QUALITY}"
    elif workload.data == "web":
        photos = derived.web_photos(photos, records, work)
        words += ", 10% of them made progressive and 5% made PNGs"
    kilobytes = mean(photo.stat().st_size for photo in photos) / 1000
    return corpus.prepare(photos, records, work, deadline), f"{words} (mean {kilobytes:,.0f} KB)"


def _whole_reports(results_file: Path | None, hardware: str) -> dict[str, report.Report]:
    """For each workload, the file's last report from this hardware in which nobody failed."""
    lines = results_file.read_text().splitlines() if results_file and results_file.exists() else []
    return {
        figures.contest.workload: figures
        for figures, measured_on in map(report.from_json, lines)
        if measured_on == hardware and not figures.has_failure
    }


@click.command(
    "photos",
    context_settings={"show_default": True},
    epilog=f"There are other benchmarks, as `scripts/bench NAME`: {', '.join(_OTHERS)}.",
)
@streaming.folder_argument
@click.option(
    "--workload",
    "workloads",
    default="train",
    callback=_workloads,
    metavar="A,B",
    help=f"Some of {', '.join(WORKLOADS)}; or all.",
)
@click.option(
    "--only", multiple=True, callback=_contestants, metavar="A,B", help=f"Some of {', '.join(_ENTRANTS)}."
)
@streaming.records_option
@click.option("--rounds", type=click.IntRange(1), default=5, help="Timings of each contestant.")
@click.option(
    "--seconds", type=click.FloatRange(0, min_open=True), default=5, help="The least length of a timing."
)
@click.option("--tune/--no-tune", default=True, help="First find each peer's fastest settings.")
@streaming.work_option
@click.option("--deadline", type=click.IntRange(1), default=600, help="Seconds for packing or one timing.")
@click.option("--json", "as_json", is_flag=True, help="Print every timing as JSON, a line for each workload.")
@click.option(
    "--chart",
    "chart_file",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Draw the medians in this SVG file.",
)
@click.option(
    "--resume",
    "results_file",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Add each workload's JSON to this file. Those that it has already are shown, and not timed again.",
)
def photos_command(
    folder: Path,
    workloads: list[str],
    only: list[str],
    records: int,
    rounds: int,
    seconds: float,
    tune: bool,
    work: Path | None,
    deadline: int,
    as_json: bool,
    chart_file: Path | None,
    results_file: Path | None,
) -> None:
    """Time feedline and its peers on the JPEGs under FOLDER."""
    entrants = {name: [who for who in only if CONTESTANTS[who].does(name)] for name in workloads}
    if not any(entrants.values()):
        raise click.UsageError("none of these contestants does any of these workloads")
    for name in workloads:
        if records % (batch_size := WORKLOADS[name].batch_size):
            raise click.UsageError(f"--records must be a multiple of the batch size, {batch_size}")
    if work and work.resolve().is_relative_to(folder.resolve()):
        raise click.UsageError("--work must be outside FOLDER, or the next run would find the copies")
    for file in filter(None, (chart_file, results_file)):
        if not file.parent.is_dir():
            raise click.UsageError(f"there is no folder {file.parent} for {file.name}")
    cores = len(os.sched_getaffinity(0))
    hardware, versions = machine.hardware(cores), machine.versions()
    earlier, reports, has_failed = _whole_reports(results_file, hardware), [], False
    with streaming.workspace(work) as scratch, closing(TrialProcesses(deadline)) as processes:
        photos = corpus.find_photos(folder, records)
        tuned = TunedSettings(scratch, (hardware, versions, corpus.fingerprint(photos), records))

        def measure(name: str) -> report.Report:
            click.echo(f"{name}: preparing records from {len(photos):,} photos", err=True)
            prepared, data = _prepare(WORKLOADS[name], photos, records, scratch, deadline)
            if "feedline-lmdb" in entrants[name]:
                corpus.index_database(prepared, deadline)
            os.sync()  # or writing the copies back would slow whoever goes first
            index_cost = seek_index.measure(prepared.dataset, photos) if name == "train" else None
            contest = runner.Contest(name, prepared, cores, rounds, seconds, tune, deadline)
            results = runner.run(contest, entrants[name], tuned.of(name) if tune else {}, processes)
            tuned.keep(name, results)
            figures = report.Report(contest, data, results, index_cost)
            if results_file:
                with results_file.open("a") as file:
                    print(report.as_json(figures, hardware, versions), file=file)
            return figures

        for name in filter(entrants.get, workloads):
            try:
                figures = earlier.get(name) or measure(name)
            except (BenchmarkError, OSError) as error:
                click.echo(f"{name} failed: {error}", err=True)
                has_failed = True
                continue
            if as_json:
                click.echo(report.as_json(figures, hardware, versions))
            else:
                if not reports:
                    click.echo(report.preamble(figures.contest, hardware, versions))
                click.echo(f"\n{report.as_markdown(figures)}")
            reports.append(figures)
            if chart_file:
                chart_file.write_text(chart.as_svg(reports, hardware), encoding="utf-8")
    sys.exit(has_failed or any(figures.has_failure for figures in reports))


if __name__ == "__main__":
    if sys.argv[1:2] and (other := sys.argv[1]) in _OTHERS:
        importlib.import_module(f"{__package__}.{other}").main(sys.argv[2:], f"scripts/bench {other}")
    photos_command(prog_name="scripts/bench")
