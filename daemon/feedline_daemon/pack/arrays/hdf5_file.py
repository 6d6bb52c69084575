"""Groups and arrays in an HDF5 file. Links and storage that lead to other files are never followed."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from feedline import DatasetError, UsageError
from feedline_daemon.common.file_kinds import HEAD_BYTES, refuse_known_kind

from .rows import ArrayRows, reading

_MAX_SOFT_LINKS = 16


def some_of(names: Sequence[str]) -> str:
    more = f" and {len(names) - 12:,} more" if len(names) > 12 else ""
    return ", ".join(names[:12]) + more if names else "nothing"


class Hdf5File:
    def __init__(self, path: Path) -> None:
        try:
            import h5py
        except ImportError:
            raise UsageError("reading HDF5 needs h5py, the extra `hdf5`: pip install h5py") from None
        self._h5py, self.path = h5py, path
        with reading(path):
            with path.open("rb") as file:  # for a plainer cause than HDF5's
                head = file.read(HEAD_BYTES)
            if not h5py.is_hdf5(path):
                refuse_known_kind(path, head, "an HDF5 file")
                raise DatasetError(f"{path} is not an HDF5 file")
            self._root = h5py.File(path, "r", locking="best-effort")

    def _find(self, name: str) -> Any:
        """What a path names, or None. Step by step, since a soft link may lead through an external one."""
        node, steps, links = self._root, name.split("/"), 0
        while steps:
            if (step := steps.pop(0)) in ("", "."):
                continue
            if not isinstance(node, self._h5py.Group) or (link := node.get(step, getlink=True)) is None:
                return None
            if isinstance(link, self._h5py.HardLink):
                node = node[step]
            elif not isinstance(link, self._h5py.SoftLink):
                raise DatasetError(f"{self.path}:{name} is a link to another file; pack that file itself")
            elif (links := links + 1) > _MAX_SOFT_LINKS:
                raise DatasetError(f"{self.path}:{name} is a loop of links")
            else:
                node = self._root if link.path.startswith("/") else node
                steps = link.path.split("/") + steps
        return node

    def members(self, group: str) -> list[str]:
        with reading(f"{self.path}:{group}"):
            return sorted(name for name in self._find(group) if isinstance(name, str))

    def groups(self, levels: Sequence[re.Pattern[str]]) -> list[str]:
        """The sorted paths of the groups whose names match, level by level."""
        found = [""]
        for level in levels:
            members = [(group, name) for group in found for name in self.members(group)]
            matched = [f"{group}/{name}" for group, name in members if level.fullmatch(name)]
            with reading(self.path):
                found = [name for name in matched if isinstance(self._find(name), self._h5py.Group)]
            if not found:
                there = some_of([f"{group}/{name}" for group, name in members])
                cause = "only arrays, not groups" if matched else "no whole name"
                raise DatasetError(
                    f"in {self.path}, {level.pattern!r} of --groups matches {cause} among: {there}"
                )
        return [name or "/" for name in found]

    def array_names(self) -> list[str]:
        names: list[str] = []

        def note(name: str, node: Any) -> None:
            if isinstance(node, self._h5py.Dataset):
                names.append(name)

        with reading(self.path):
            self._root.visititems(note)  # which follows hard links alone
        return sorted(names)

    def has_array(self, name: str) -> bool:
        with reading(f"{self.path}:{name}"):
            return isinstance(self._find(name), self._h5py.Dataset)

    def rows(self, name: str) -> ArrayRows:
        origin = f"{self.path}:{name}"
        with reading(origin):
            array = self._find(name)
            if array.external or array.is_virtual:
                raise DatasetError(f"{origin} keeps its values in other files, which are not followed")
            dtype = np.dtype("S") if self._h5py.check_string_dtype(array.dtype) else array.dtype
            return ArrayRows(origin, array.shape or (), dtype, array.__getitem__)
