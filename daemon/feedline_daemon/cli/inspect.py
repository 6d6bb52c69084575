"""feedline inspect and verify: the commands that go through a dataset in place."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from feedline import DatasetError
from feedline_daemon.common.progress import progress_bar
from feedline_daemon.common.sizes import human_bytes
from feedline_daemon.store.sources.options import SourceOptions

from .console import say, say_json
from .options import DATASET, PATH, json_flag, max_pixels_option, source_flags, workers_option

_CLUMPED = 0.5
_SHOWN_CHANNELS = 6
_SHOWN_IDS = 24


def _numbers(values: list[float | None]) -> str:
    shown = ", ".join("none" if value is None else f"{value:.6g}" for value in values[:_SHOWN_CHANNELS])
    return shown + (f", and {len(values) - _SHOWN_CHANNELS:,} more" if len(values) > _SHOWN_CHANNELS else "")


def _annotations_in_words(found: dict[str, Any]) -> Iterator[tuple[str, str]]:
    sampled = f"of {found['sampled']:,} sampled records"
    if objects := found["objects"]:
        counts = f"{objects['mean']:.1f} a record, at most {objects['max']:,}"
        yield "objects", f"{counts}; none in {objects['without']:,} {sampled}"
    for name, ids in found["mask_ids"].items():
        if not ids:
            continue
        shown = ids if len(ids) <= _SHOWN_IDS else [*ids[: _SHOWN_IDS - 2], "...", ids[-1]]
        yield "mask ids", f"{name}: {', '.join(map(str, shown))} ({len(ids):,} in a sample)"
    for name, scales in found["target_scales"].items():
        yield "target", f"{name}: {' or '.join(map(str, scales))} times the image's size"
    if pairs := found["keypoint_pairs"]:
        yield "flip pairs", ", ".join(f"{left}-{right}" for left, right in pairs)
    if found["bad"]:
        yield "note", f"{found['bad']:,} {sampled} are bad; `feedline verify` names them"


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
    files = "file(s)" if summary["layout"] == "folder" else "shard(s)"
    yield "size", f"{human_bytes(summary['bytes'])} in {summary['shards']:,} {files}, {each} a record"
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
        if stored := images["seek_index_bytes"]:
            yield "seek indexes", f"{human_bytes(stored)} more, with any copies of progressive JPEGs"
    if annotations := summary["annotations"]:
        yield from _annotations_in_words(annotations)
    for note in summary["notes"]:
        yield "note", note
    for name, stats in summary.get("stats", {}).items():
        yield "stats", f"{name}: mean {_numbers([stats['mean']])}, std {_numbers([stats['std']])}"
        if "channel_mean" in stats:
            means, deviations = _numbers(stats["channel_mean"]), _numbers(stats["channel_std"])
            yield "", f"by channel: mean [{means}], std [{deviations}]"


@click.command()
@click.argument("path", type=DATASET)
@json_flag
@click.option("--preview", type=PATH, help="Also draw samples, with their annotations, into this PNG.")
@click.option("--stats", is_flag=True, help="Also read everything, for each field's mean and deviation.")
@click.option("--stats-file", type=PATH, metavar="F.npz", help="Save them, with those of each pixel.")
@source_flags
def inspect(
    path: Path | str,
    as_json: bool,
    preview: Path | None,
    stats: bool,
    stats_file: Path | None,
    source_options: SourceOptions,
) -> None:
    """Say what a dataset, a folder of images, archives or an LMDB database hold."""
    from feedline_daemon.inspection.preview import write_preview
    from feedline_daemon.inspection.statistics import check_destination, measure
    from feedline_daemon.inspection.summary import summarise
    from feedline_daemon.store.opening import open_store

    if stats_file:
        check_destination(stats_file)
    store = open_store(path, source_options)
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
    if preview:
        write_preview(store, preview)
        say(f"wrote {preview}", err=True)


@click.command()
@click.argument("path", type=DATASET)
@workers_option
@max_pixels_option
@source_flags
def verify(path: Path | str, workers: int | None, max_pixels: int, source_options: SourceOptions) -> None:
    """Read and decode every record, and name each bad one."""
    from feedline_daemon.inspection.verification import check_each
    from feedline_daemon.store.opening import open_store

    store = open_store(path, source_options, cached=False)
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
