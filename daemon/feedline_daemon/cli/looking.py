"""feedline inspect, verify and index: the commands that go through a dataset in place."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from feedline import DatasetError

from ..progress import progress_bar
from ..sizes import human_bytes
from ..store.foreign.options import Reading
from .console import say, say_json
from .options import PATH, json_flag, max_pixels_option, reading_options, workers_option

_CLUMPED = 0.5
_SHOWN_CHANNELS = 6


def _numbers(values: list[float | None]) -> str:
    shown = ", ".join("none" if value is None else f"{value:.6g}" for value in values[:_SHOWN_CHANNELS])
    return shown + (f", and {len(values) - _SHOWN_CHANNELS:,} more" if len(values) > _SHOWN_CHANNELS else "")


def _in_words(summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    def spread(values: dict[str, int]) -> str:
        return f"{values['min']:,} to {values['max']:,} (median {values['median']:,})"

    unreadable = summary["unreadable_records"]
    yield "layout", summary["layout_details"]
    yield (
        "records",
        f"{summary['records']:,}" + (f", of which {unreadable:,} cannot be read" if unreadable else ""),
    )
    each = human_bytes(summary["mean_record_bytes"])
    yield "size", f"{human_bytes(summary['bytes'])} in {summary['shards']:,} shard(s), {each} a record"
    yield "fingerprint", summary["fingerprint"]
    yield "fields", ", ".join(f"{name} ({kind})" for name, kind in summary["fields"].items())
    if sequences := summary["sequences"]:
        yield "sequences", f"{sequences['count']:,}, each with {spread(sequences['length'])} records"
    if labels := summary["labels"]:
        yield "classes", f"{labels['classes']:,}, each with {spread(labels['records_per_class'])} records"
        verdict = (
            "stored class by class, so train with shuffle=True" if labels["clumping"] > _CLUMPED else "mixed"
        )
        yield "clumping", f"{labels['clumping']:.2f} (0 is a random order, 1 is sorted): {verdict}"
    if images := summary["images"]:
        formats = ", ".join(f"{count:,} {name}" for name, count in images["formats"].items())
        yield "images", f"{formats}, of {images['sampled']:,} sampled"
        if images["width"]:
            yield "width", spread(images["width"])
            yield "height", spread(images["height"])
        yield "fast path", f"{images['fast_path_share']:.1%} of the images"
    for name, stats in summary.get("stats", {}).items():
        yield "stats", f"{name}: mean {_numbers([stats['mean']])}, std {_numbers([stats['std']])}"
        if "channel_mean" in stats:
            means, deviations = _numbers(stats["channel_mean"]), _numbers(stats["channel_std"])
            yield "", f"by channel: mean [{means}], std [{deviations}]"


@click.command()
@click.argument("path", type=PATH)
@json_flag
@click.option("--preview", type=PATH, help="Also draw labelled samples into this PNG.")
@click.option("--stats", is_flag=True, help="Also read everything, for each field's mean and deviation.")
@click.option("--stats-file", type=PATH, metavar="F.npz", help="Save them, with those of each pixel.")
@reading_options
def inspect(
    path: Path, as_json: bool, preview: Path | None, stats: bool, stats_file: Path | None, reading: Reading
) -> None:
    """Say what a dataset or an LMDB database holds."""
    from ..store.opening import open_store
    from ..survey.statistics import check_destination, measure
    from ..survey.summary import summarise, write_preview

    if stats_file:
        check_destination(stats_file)
    store = open_store(path, reading)
    summary = summarise(store)
    if stats or stats_file:
        with progress_bar("measuring", store.manifest.records) as advance:
            measured = measure(store, advance)
        summary["stats"] = measured.summary()
        if measured.bad_records:
            say(
                f"note: left out {measured.bad_records:,} bad record(s); `feedline verify` names them",
                err=True,
            )
        if stats_file:
            measured.save(stats_file)
            say(f"wrote {stats_file}", err=True)
    if as_json:
        say_json(summary)
    else:
        for name, text in _in_words(summary):
            say(f"{name:<12} {text}")
    if store.manifest.lacks_seek_index:
        say("note: its JPEGs decode several times faster after `feedline index`", err=True)
    if preview:
        write_preview(store, preview)
        say(f"wrote {preview}", err=True)


@click.command()
@click.argument("path", type=PATH)
@workers_option
@max_pixels_option
@reading_options
def verify(path: Path, workers: int | None, max_pixels: int, reading: Reading) -> None:
    """Read and decode every record, and name each bad one."""
    from ..store.opening import open_store
    from ..survey.verification import check_each

    store = open_store(path, reading)
    records, faults = store.manifest.records, []
    try:
        with progress_bar("verifying", records) as advance:
            for fault in check_each(store, workers=workers, max_pixels=max_pixels):
                faults += [fault] if fault else []
                advance()
    finally:
        for fault in faults:
            say(f"bad {fault}")
    if faults:
        raise DatasetError(f"{len(faults):,} of {records:,} records in {path} are bad")
    say(f"all {records:,} records are sound")


@click.command()
@click.argument("path", type=PATH)
@workers_option
@max_pixels_option
@reading_options
def index(path: Path, workers: int | None, max_pixels: int, reading: Reading) -> None:
    """Build an LMDB database's JPEG seek index and checksums, in your cache directory."""
    from ..pack import seek_index
    from ..store.opening import open_store

    store = open_store(path, reading)
    described = store.manifest
    if described.lacks_seek_index:
        with progress_bar("indexing JPEGs", described.records) as advance:
            described = seek_index.build(store, workers=workers, max_pixels=max_pixels, advance=advance)
    where = store.directory.parent if described.origin else path
    say(
        f"{described.records:,} records have checksums, and {described.indexed_images:,} images have a seek "
        f"index ({human_bytes(described.seek_bytes)}), in {where}"
    )
