"""A folder and tars where they lie: the first epoch against the peers, and later ones against packed data."""

import os
import sys
from dataclasses import replace
from pathlib import Path

import click

from . import BenchmarkError, corpus, machine, report, runner, streaming
from .contestants import CONTESTANTS, Settings
from .runner import Contest, Result

_OURS = ["feedline-folder", "feedline-tars"]
_TUNED = ["torchvision-folder", "pillow-folder", "opencv-folder"]
_TIMED_ONCE = ["imagefolder", "webdataset"]


def _fastest_data_loader(contest: Contest) -> dict[str, Settings]:
    """Any that fails or is missing might have been the fastest, so that ends the run."""
    results = runner.run(replace(contest, rounds=0, tune=True), _TUNED)
    if out := [name for name in _TUNED if not results[name].stands]:
        raise BenchmarkError(f"{out[0]} failed or is not installed; --no-peers times feedline alone")
    fastest = max(
        _TUNED, key=lambda name: dict(results[name].tuning)[results[name].settings].images_per_second
    )
    return {fastest: results[fastest].settings}


def _first_epochs(contest: Contest, with_peers: bool) -> dict[str, Result]:
    tuned, whole = _fastest_data_loader(contest) if with_peers else {}, replace(contest, first_epoch=True)
    results = runner.run(whole, [*_OURS, *tuned], tuned)
    return results | (runner.run(replace(whole, rounds=1), _TIMED_ONCE) if with_peers else {})


def comparisons(results: dict[str, Result]) -> str:
    """Each of our sources against each of the others."""
    standing = {name: result for name, result in results.items() if result.stands}
    return "\n".join(
        f"- {CONTESTANTS[ours].title}: **{lead.ratio:.2f}×** {CONTESTANTS[other].title} "
        f"({lead.lowest:.2f}× to {lead.highest:.2f}× round by round)."
        for ours in standing
        for other in standing
        if ours in _OURS and other not in _OURS
        for lead in [report.Lead.of(standing[ours], other, standing[other])]
    )


@click.command(context_settings={"show_default": True}, help=__doc__)
@streaming.folder_argument
@click.option("--records", type=click.IntRange(1), default=32768, help="Repeat the photos to this many.")
@click.option("--rounds", type=click.IntRange(1), default=2, help="Timings of each first epoch.")
@click.option("--later-rounds", type=click.IntRange(1), default=4, help="Timings of later epochs.")
@click.option(
    "--seconds", type=click.FloatRange(0, min_open=True), default=3, help="Of a timing of later epochs."
)
@click.option("--peers/--no-peers", default=True, help="Time their first epochs too.")
@streaming.work_option
def main(
    folder: Path, records: int, rounds: int, later_rounds: int, seconds: float, peers: bool, work: Path | None
) -> None:
    if records % streaming.BATCH_SIZE:
        raise click.UsageError(f"--records must be a multiple of the batch size, {streaming.BATCH_SIZE}")
    if work and work.resolve().is_relative_to(folder.resolve()):
        raise click.UsageError("--work must be outside FOLDER, or the next run would find the copies")
    cores, deadline = len(os.sched_getaffinity(0)), streaming.PACKING_SECONDS
    with streaming.workspace(work) as scratch:
        prepared = corpus.prepare_in_place(corpus.find_photos(folder, records), records, scratch, deadline)
        os.sync()  # or writing the copies back would slow whoever goes first
        contest = Contest("train", prepared, cores, rounds, seconds, False, deadline)
        first = _first_epochs(contest, peers)
        click.echo(
            f"- Hardware: {machine.hardware(cores)}.\n"
            f"- Versions: {', '.join(map(' '.join, machine.versions().items()))}.\n"
            f"- {records:,} records in the page cache; rounds: {later_rounds} of later epochs, "
            f"and {rounds} of the first, but one for "
            f"{' and '.join(CONTESTANTS[name].title for name in _TIMED_ONCE)}.\n\n"
            f"### The first epoch\n\n{report.results_table(first)}\n\n{comparisons(first)}\n\n"
            f"It left {prepared.seek_indexes('folder'):,} seek indexes for the folder, "
            f"and {prepared.seek_indexes('tars'):,} for the tars.\n"
        )
        os.sync()
        indexed = [name for name in _OURS if first[name].stands]
        later = runner.run(replace(contest, rounds=later_rounds), ["feedline", *indexed])
    click.echo(f"### Later epochs\n\n{report.results_table(later)}\n\n{comparisons(later)}")
    sys.exit(any(result.failure for result in (*first.values(), *later.values())))
