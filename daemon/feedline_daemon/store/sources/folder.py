"""A folder of images as a format: each file is a record, and each subfolder a class."""

import contextlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from feedline import DatasetError

from ..schema import Field
from .folder_images import pick_images
from .folder_labels import FolderLabels, has_classes
from .folder_walk import glance_at, list_folder
from .format import Found, Scan, SourceFormat
from .listing import Listing
from .options import SourceOptions
from .pairing import pair, paired_images, partner_field
from .records import ABSENT, Column, Ranges, Records, Texts

_RECORDS_AT_ONCE = 1 << 15
_TRAINING = re.compile(r"(?i)(\w+[-_])?train(ing|val)?([-_]?\d+|[-_]?(set|data|images))?")
_HELD_OUT = re.compile(
    r"(?i)(\w+[-_])?(val(id(ation)?)?|test(ing)?|dev|eval)([-_]?\d+|[-_]?(set|data|images))?"
)


def _refuse_parent(folder: Path) -> None:
    """Its subfolders would be taken for classes."""
    files, names = glance_at(folder)
    inner = [
        name
        for name in names
        if any((folder / name / file).exists() for file in ("data.mdb", "manifest.json"))
    ] or [name for name in files if name.endswith((".mdb", ".lmdb")) and name != "lock.mdb"]
    if inner:
        raise DatasetError(f"{folder} is not a dataset itself; name one in it, such as {folder / inner[0]}")
    if (folder / "lock.mdb").exists():
        raise DatasetError(f"{folder} has an LMDB's lock.mdb, and lacks its data.mdb; copy that too")
    training, held_out = (list(filter(kind.fullmatch, names)) for kind in (_TRAINING, _HELD_OUT))
    splits = training + held_out
    # "train" is also a class, so it takes more than that.
    if splits and (len(splits) == len(names) or (training and held_out and len(splits) * 4 > len(names))):
        raise DatasetError(
            f"{folder} holds the splits of a dataset ({', '.join(splits[:4])}), which are not classes; "
            f"name one of them, such as {folder / splits[0]}. If they are classes, use `feedline pack folder`"
        )


def _refuse_lost_class(files: Listing) -> None:
    """The classes after it would get other numbers."""
    for number in np.flatnonzero(files.stamps["inode"] == 0).tolist():
        if not {"/", "."} & set(files.name(number)) and not files[number].exists():
            raise DatasetError(
                f"{files[number]} is a link that leads nowhere, and may be a class; mend or remove it"
            )


def _find(path: Path) -> Found | None:
    if not path.is_dir():
        return None
    _refuse_parent(path)
    return Found(folder := path.resolve(), list_folder(folder))


class FileScan(Scan):
    """Each file whose number is in `_images` is a record. `_labels` has one for every file."""

    _files: Listing
    _images: np.ndarray
    _labels: np.ndarray
    # For a mask or target, the number of each record's file.
    _partners: Sequence[tuple[Field, np.ndarray]] = ()
    how_missing = "is a link to a file that is missing"
    has_labels = True

    def _paths(self, numbers: np.ndarray) -> Texts:
        edges = self._files.edges[numbers[0] : numbers[-1] + 2]
        names, lengths = self._files.names[edges[0] : edges[-1]], np.diff(edges)
        if len(numbers) < len(lengths):
            is_wanted = np.isin(np.arange(numbers[0], numbers[-1] + 1), numbers)
            names = np.frombuffer(names, np.uint8)[np.repeat(is_wanted, lengths)].tobytes()
            lengths = lengths[is_wanted]
        return Texts(names.replace(b"\0", b""), np.append(0, np.cumsum(lengths - 1)))

    def _ranges(self, numbers: np.ndarray, holds: Field | None = None) -> Ranges:
        stamps = self._files.stamps[numbers]
        is_missing = (stamps["inode"] == 0) & (stamps["size"] == 0)
        causes = {
            row: f"{self._files[numbers[row]]} {self.how_missing}"
            for row in np.flatnonzero(is_missing).tolist()
        }
        return Ranges(numbers, 0, np.where(is_missing, ABSENT, stamps["size"]), holds, causes=causes)

    def records(self, part: int, start: int) -> Records:
        numbers = self._images[start : (stop := start + _RECORDS_AT_ONCE)]
        columns: dict[str, Column] = {"image": self._ranges(numbers)}
        for field, partners in self._partners:
            columns[field.name] = self._ranges(partners[start:stop], field)
        if self.has_labels:
            columns["label"] = self._labels[numbers]
        columns["path"] = self._paths(numbers)
        return Records(len(numbers), columns, resume_at=stop if stop < len(self._images) else None)


def _names_of(files: Listing, numbers: np.ndarray) -> list[str]:
    return list(map(files.all_names().__getitem__, numbers.tolist()))


class _FolderScan(FileScan):
    def __init__(self, listed: Listing, options: SourceOptions) -> None:
        self._files, self.options, files = listed, options, listed.own()
        self._images, notes = pick_images(files)
        subfolders = files.subfolders
        if listed.partners:
            paths = _names_of(files, self._images)
            subfolders = subfolders if has_classes(paths) else []
            notes += self._pair(paths)
        names = [os.fsdecode(subfolder.name) for subfolder in subfolders]
        counts = np.diff(np.searchsorted(self._images, [subfolder[1:] for subfolder in subfolders]))
        labels = FolderLabels(names, [name for name, count in zip(names, counts, strict=True) if count[0]])
        self.classes, self.notes = labels.classes, notes + labels.notes
        self._labels = np.full(len(files), -1)
        self.has_labels = bool(self.classes)
        if self.has_labels:
            _refuse_lost_class(files)
            for name, (_, first, stop) in zip(names, subfolders, strict=True):
                self._labels[first:stop] = labels.of(name)
            self._leave_out_unlabelled()
        self.total = len(self._images)

    def _pair(self, paths: list[str]) -> list[str]:
        """Returns notes."""
        pairings, numbers = [], []
        for part in self._files.partners:
            images, _ = pick_images(files := self._files.of_partners(part))
            pairings.append(pair(part.role, paths, _names_of(files, images), self.options))
            numbers.append(images + part.first)
        kept, notes = paired_images(pairings, paths, self.options)
        self._images = self._images[kept]
        self._partners = [
            (partner_field(pairing.role), own[pairing.partners[kept]])
            for pairing, own in zip(pairings, numbers, strict=True)
        ]
        return notes

    def _leave_out_unlabelled(self) -> None:
        has_label = self._labels[self._images] >= 0
        if len(strays := self._images[~has_label]):
            which = (
                f"{len(strays):,} image(s) beside the class folders, such as {self._files.name(strays[0])}"
            )
            if len(strays) > has_label.sum():
                raise DatasetError(
                    f"{os.fsdecode(self._files.root)} has {which}, and only {has_label.sum():,} in them; "
                    "put every image into a class folder, or none"
                )
            self._images, self.notes = self._images[has_label], [*self.notes, f"left out {which}"]


FORMAT = SourceFormat(
    find=_find,
    scan=lambda found, options, _: contextlib.nullcontext(_FolderScan(found.files, options)),
    partners="a folder of images",
    shuffle="full",
    has_file_per_record=True,
)
