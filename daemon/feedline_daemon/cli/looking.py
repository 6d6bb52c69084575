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


@click.command()
@click.argument("path", type=PATH)
@json_flag
@click.option("--preview", type=PATH, help="Also draw labelled samples into this PNG.")
@reading_options
def inspect(path: Path, as_json: bool, preview: Path | None, reading: Reading) -> None:
    """Say what a dataset or an LMDB database holds."""
    from ..store.opening import open_store
    from ..survey.summary import summarise, write_preview

    store = open_store(path, reading)
    summary = summarise(store)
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
