"""An array of data, perhaps with an array of labels."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np

from feedline import DatasetError, UsageError
from feedline_daemon.common.class_names import class_notes
from feedline_daemon.common.file_kinds import HEAD_BYTES, refuse_known_kind
from feedline_daemon.store.schema import Field, make_field

from ..source import Source, source_of_columns
from .hdf5_file import Hdf5File, some_of
from .numpy_files import NpzFile, npy_rows
from .rows import ArrayRows, reading

_LABEL_NAMES = ("label", "labels", "y", "target", "targets")


class _ArrayFile:
    """A file of any of the formats, known by its content. A .npy file's one array has no name."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path), path.open("rb") as file:
            start = file.read(HEAD_BYTES)
        self._file: NpzFile | Hdf5File | None = None
        if start.startswith(b"PK"):
            self._file = NpzFile(path)
            if not self._file.array_names():
                refuse_known_kind(path, start, "a file of arrays")
        elif start.startswith((b"\x89HDF", b"MATLAB")) or path.suffix in (".h5", ".hdf5"):
            self._file = Hdf5File(path)
        elif not start.startswith(b"\x93NUMPY"):
            refuse_known_kind(path, start, "a file of arrays")
            raise DatasetError(f"{path} is not a .npy, .npz or HDF5 file")
        self.names = self._file.array_names() if self._file else [""]

    def has(self, name: str) -> bool:
        return self._file.has_array(name) if isinstance(self._file, Hdf5File) else name in self.names

    def rows(self, name: str, flag: str) -> ArrayRows:
        if not self.has(name):
            there = some_of(self.names) if self._file else "one array, which has no name"
            raise UsageError(f"{self.path} has no array {name!r} for {flag}; it has {there}")
        return self._file.rows(name) if self._file else npy_rows(self.path)

    def only(self, names: list[str], advice: str) -> str:
        if len(names) != 1:
            raise UsageError(f"{self.path} holds {some_of(self.names)}; {advice}")
        return names[0]

    def label_names(self) -> list[str]:
        return [name for name in self.names if name.rpartition("/")[2].lower() in _LABEL_NAMES]


def _labels_elsewhere(labels: str, data_file: _ArrayFile) -> ArrayRows:
    path, name = (labels, "") if os.path.exists(labels) else labels.rpartition(":")[::2]
    if not os.path.exists(path):
        raise UsageError(
            f"--labels {labels} is neither a file nor an array of {data_file.path}"
            + (f", which holds {some_of(data_file.names)}" if any(data_file.names) else "")
        )
    file = _ArrayFile(Path(path))
    name = name or file.only(file.label_names() or file.names, f"choose one with --labels {path}:NAME")
    return file.rows(name, "--labels")


def _choose(
    file: _ArrayFile, data: str | None, labels: str | None, notes: list[str]
) -> tuple[ArrayRows, ArrayRows | None]:
    if data is None:
        others = [name for name in file.names if name != (labels or "/").lstrip("/") or not name]
        unlike_labels = [name for name in others if name not in file.label_names()]
        data = file.only(unlike_labels or others, "choose with --data NAME, and perhaps --labels NAME")
    rows, data = file.rows(data, "--data"), data.lstrip("/")
    if labels == "none":
        return rows, None
    if labels:
        return rows, file.rows(labels, "--labels") if file.has(labels) else _labels_elsewhere(labels, file)
    others = [name for name in file.names if name != data]
    beside = [
        name
        for name in file.label_names()
        if name in others and os.path.dirname(name) == os.path.dirname(data)
    ]
    if beside:
        name = file.only(beside, "choose with --labels NAME, or --labels none")
        notes.append(f"the labels are the array {name}")
        return rows, file.rows(name, "--labels")
    if others:
        notes.append(f"packing no labels; --labels NAME takes one of {some_of(others)}")
    return rows, None


def _image_axes(data: ArrayRows, axes: str | None) -> str | None:
    possible = data.image_axes()
    if axes == "plain":
        return None
    if axes and axes not in possible:
        raise UsageError(
            f"--axes {axes} needs uint8 with those axes and 1 or 3 channels, which {data} is not"
        )
    if not axes and len(possible) > 1:
        raise UsageError(f"{data} could be images either way; pass --axes nhwc, --axes nchw or --axes plain")
    return axes or next(iter(possible), None)


def _stored_name(text: str) -> str:
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _label_column(labels: ArrayRows, classes: list[str] | None) -> tuple[Field, np.ndarray, list[str] | None]:
    if labels.shape[1:] == (1,):
        labels = dataclasses.replace(labels, shape=labels.shape[:1])
    field = labels.field("label")
    values = labels.column(field, np.arange(len(labels)))
    if labels.is_text:
        values = list(map(_stored_name, values))
        classes = classes or sorted(set(values))
        numbers = {name: number for number, name in enumerate(classes)}
        if unknown := sorted(set(values) - numbers.keys()):
            raise DatasetError(f"{labels.origin} has labels that --classes-from lacks: {some_of(unknown)}")
        return make_field("label", "int"), np.array([numbers[name] for name in values]), classes
    if classes and (field.kind != "int" or values.min() < 0 or values.max() >= len(classes)):
        raise DatasetError(f"{labels} is not numbers of the {len(classes):,} classes of --classes-from")
    return field, values, classes


def read_arrays(
    path: Path, *, data: str | None, labels: str | None, axes: str | None, classes: list[str] | None
) -> Source:
    notes: list[str] = []
    rows, label_rows = _choose(_ArrayFile(path), data, labels, notes)
    if not len(rows):
        raise DatasetError(f"{rows} has no rows")
    axes = _image_axes(rows, axes)
    fields, rows_per_label = [make_field("image", "image") if axes else rows.field("data")], 1
    if label_rows is not None:
        if not len(label_rows) or len(rows) % len(label_rows):
            raise DatasetError(
                f"{label_rows} is not one label for each row of {rows}, nor for each k rows; check --labels"
            )
        if (rows_per_label := len(rows) // len(label_rows)) > 1:
            notes.append(f"there is one label for each {rows_per_label:,} rows, and each of them gets it")
        label_field, label_values, classes = _label_column(label_rows, classes)
        fields.append(label_field)
        if classes:
            notes += class_notes(classes, set(np.unique(label_values).tolist()))
    elif classes:
        raise UsageError("--classes-from needs labels; name them with --labels")

    def columns(places: np.ndarray) -> dict[str, Any]:
        values = {fields[0].name: rows.column(fields[0], places, axes)}
        return values if label_rows is None else values | {"label": label_values[places // rows_per_label]}

    source = source_of_columns(rows.origin, fields, len(rows), columns)
    return dataclasses.replace(source, classes=classes, notes=notes, group_size=rows_per_label)
