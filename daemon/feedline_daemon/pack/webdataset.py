"""WebDataset archives, compressed or not, as a source to pack."""

import contextlib
import functools
from array import array
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from feedline import DatasetError
from feedline_daemon.common.processes import usable_cores
from feedline_daemon.common.progress import progress_bar
from feedline_daemon.store.packed.shards import MAX_CELL_BYTES
from feedline_daemon.store.schema import Field
from feedline_daemon.store.sources.records import Absent
from feedline_daemon.store.sources.webdataset import npy
from feedline_daemon.store.sources.webdataset.archive import archives_of, compression_of
from feedline_daemon.store.sources.webdataset.members import Members
from feedline_daemon.store.sources.webdataset.samples import (
    MAX_EXTENSIONS,
    Sample,
    read_samples,
    too_many_extensions,
)
from feedline_daemon.store.sources.webdataset.values import Stored, empty_values, values_of

from .source import Entry, Source
from .source_files import files_of

_STAND_INS = {"int": -1, "float": float("nan")}


class _Contents(NamedTuple):
    # Where each sample begins.
    starts: array
    fields: dict[str, Field]


def _contents(members: Members, file: Path) -> _Contents:
    contents = _Contents(array("q"), {})
    for sample in read_samples(file, lambda *_: 0):
        contents.starts.append(sample.start)
        contents.fields.update((field.name, field) for _, field in members.of_sample(sample))
        if len(contents.fields) > MAX_EXTENSIONS:
            raise too_many_extensions(file, sample.key, next(iter(sample.parts)))
    return contents


def _whole(extension: str, size: int) -> int:
    return size if size <= MAX_CELL_BYTES else 0


def _loaded(field: Field, value: Any) -> Any:
    if not isinstance(value, Stored):
        return value
    return npy.load(value.part.data) if value.is_parsed else field.decode(value.part.data[value.skipped :])


def _entry(members: Members, fields: list[Field], file: Path, sample: Sample) -> Entry:
    found = empty_values(fields) | values_of(members, sample)
    faults = [sample.fault, *(value.cause for value in found.values() if isinstance(value, Absent))]
    images: dict[str, Any] = {}
    values, gaps = {}, []
    for field in fields:
        if field.kind == "image":
            images[field.name] = _loaded(field, found.get(field.name))
        elif field.name in found:
            values[field.name] = _loaded(field, found[field.name])
        elif field.kind in _STAND_INS:
            values[field.name] = _STAND_INS[field.kind]
            gaps.append(f"it has no {field.name!r}, which is given as {values[field.name]}")
        else:
            faults.append(f"it has no {field.name!r}")
    if images and all(image is None for image in images.values()):
        faults.append("it has no image")
    origin = f"{file}, key {found['key']!r}"
    return Entry(origin, images, values, next(filter(None, faults), None), tuple(gaps))


def read_webdataset(paths: Sequence[Path]) -> Source:
    """The archives are gone through twice, first for their samples and fields."""
    files = files_of(paths, archives_of, ".tar")
    is_compressed = any(map(compression_of, files))
    members = Members(files)
    # Threads help only while they decompress.
    threads, contents = usable_cores() if is_compressed else 1, []
    with ThreadPoolExecutor(threads) as pool, progress_bar("reading headers", len(files)) as advance:
        for each in pool.map(functools.partial(_contents, members), files):
            contents.append(each)
            advance()
    by_name = {field.name: field for field in members.fields}
    for each in contents:
        by_name |= each.fields
    fields, edges = list(by_name.values()), np.cumsum([0, *(len(each.starts) for each in contents)])
    if not edges[-1]:
        raise DatasetError(f"{files[0]} has no samples, which are files with names such as 0001.jpg")

    def entries(order: list[int]) -> Iterator[Entry]:
        places = np.array(order)
        for run in np.split(places, np.flatnonzero(np.diff(places) != 1) + 1):
            numbers = np.searchsorted(edges, run, "right") - 1
            for number in np.unique(numbers).tolist():
                yield from of_file(number, run[numbers == number] - edges[number])

    def of_file(number: int, rows: np.ndarray) -> Iterator[Entry]:
        file, starts = files[number], contents[number].starts
        with contextlib.closing(read_samples(file, _whole, starts[rows[0]])) as samples:
            for row in rows.tolist():
                if (sample := next(samples, None)) is None or sample.start != starts[row]:
                    raise DatasetError(f"{file} was changed while it was packed")
                yield _entry(members, fields, file, sample)

    return Source(fields, int(edges[-1]), entries, notes=members.notes, is_sequential=is_compressed)
