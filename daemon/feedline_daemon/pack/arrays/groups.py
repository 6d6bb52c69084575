"""HDF5 groups as sequences, whose arrays are aligned row by row."""

import functools
import re
from pathlib import Path
from typing import Any

import numpy as np

from feedline import DatasetError, UsageError
from feedline_daemon.store.schema import Field, make_field

from ..source import Source, SourceSequences, source_of_columns
from .hdf5_file import Hdf5File, some_of
from .rows import ArrayRows

# A slash within brackets, as in [^/]+, does not end a level.
_LEVEL = re.compile(r"(?:\\[^/]|\[[^\]]*\]|[^/])+")


def _levels(pattern: str) -> list[re.Pattern[str]]:
    try:
        return [re.compile(level) for level in _LEVEL.findall(pattern)]
    except re.error as error:
        raise UsageError(
            f"--groups takes a regular expression for each level, as in '/training/.*', "
            f"and {error.pattern!r} is not one: {error}"
        ) from None


def _array_paths(fields: str) -> dict[str, str]:
    """From `a,name=b/c`: each field's name, and its array's path within a group."""
    paths: dict[str, str] = {}
    for item in fields.split(","):
        name, _, path = (part.strip() for part in item.rpartition("="))
        name = name or path.rpartition("/")[2]
        if not path or not name or not name.isprintable() or name in paths:
            raise UsageError(
                f"--fields takes distinct names, as in acoustics,label=phone, and not {fields!r}"
            )
        paths[name] = path
    return paths


def _open_arrays(file: Hdf5File, group: str, paths: dict[str, str]) -> dict[str, ArrayRows]:
    arrays = {}
    for name, path in paths.items():
        if not file.has_array(whole_path := f"{group.rstrip('/')}/{path}"):
            raise DatasetError(
                f"{file.path}:{group} has no array {path!r} for --fields; "
                f"it has {some_of(file.members(group))}"
            )
        arrays[name] = file.rows(whole_path)
    if len(set(map(len, arrays.values()))) > 1:
        lengths = ", ".join(f"{paths[name]} has {len(rows):,} rows" for name, rows in arrays.items())
        raise DatasetError(f"the arrays of {file.path}:{group} must be of one length, but {lengths}")
    return arrays


def _field(name: str, rows: ArrayRows) -> Field:
    is_image = name == "image" and {"nhw", "nhwc"}.intersection(rows.image_axes())
    return make_field(name, "image") if is_image else rows.field(name)


def _joined(known: Field, rows: ArrayRows) -> Field:
    """The field that holds both the earlier groups' rows and these."""
    field = _field(known.name, rows)
    if field == known:
        return known
    if field.kind == known.kind == "array" and field.shape == known.shape:
        dtype = np.promote_types(str(field.dtype), str(known.dtype))
        return make_field(known.name, "array", dtype=dtype, shape=known.shape)
    raise DatasetError(f"{rows} has rows of {field.describe()}, and earlier groups of {known.describe()}")


def read_groups(path: Path, pattern: str, field_list: str) -> Source:
    levels, paths = _levels(pattern), _array_paths(field_list)
    file = Hdf5File(path)
    # One group at a time, since a file may have millions.
    arrays_of = functools.lru_cache(1)(lambda group: _open_arrays(file, group, paths))
    fields: list[Field] = []
    lengths: dict[str, int] = {}
    empty = []
    wide_integers: dict[str, str] = {}
    for group in file.groups(levels):
        arrays = list(arrays_of(group).values())
        if not len(arrays[0]):
            empty.append(group)
            continue
        lengths[group] = len(arrays[0])
        for name, rows in zip(paths, arrays, strict=True):
            if rows.dtype.kind in "iu" and rows.dtype.itemsize == 8:
                wide_integers.setdefault(name, rows.origin)
        fields = list(map(_joined, fields, arrays) if fields else map(_field, paths, arrays))
    if not lengths:
        raise DatasetError(f"the groups that match in {path} have no rows")
    sequences = SourceSequences.of_lengths(lengths)

    def columns(places: np.ndarray) -> dict[str, Any]:
        number = int(np.searchsorted(sequences.edges, places[0], "right")) - 1
        arrays, rows = arrays_of(sequences.names[number]), places - sequences.edges[number]
        return {field.name: arrays[field.name].column(field, rows) for field in fields}

    source = source_of_columns(str(path), fields, sum(lengths.values()), columns, sequences)
    source.notes += [
        f"the groups' types differ, so {wide_integers[field.name]} becomes floats, which round past 2**53"
        for field in fields
        if field.name in wide_integers and np.dtype(field.dtype).kind in "fc"
    ]
    if empty:
        source.notes.append(f"left out {len(empty):,} group(s) without rows, such as {empty[0]}")
    return source
