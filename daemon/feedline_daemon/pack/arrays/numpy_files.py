"""Arrays in .npy and .npz files. Nothing in them is ever unpickled."""

import functools
import math
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from .rows import ArrayRows, reading


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    is_first_version = npy.read_magic(file) == (1, 0)
    return npy.read_array_header_1_0(file) if is_first_version else npy.read_array_header_2_0(file)


def npy_rows(path: Path) -> ArrayRows:
    @functools.cache
    def mapped() -> np.ndarray:
        return np.asarray(npy.open_memmap(path, mode="r"))

    with reading(path), path.open("rb") as file:
        shape, _, dtype = _header(file)
    return ArrayRows(str(path), shape, dtype, lambda rows: mapped()[rows])


class NpzFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        with reading(path):
            self._archive = zipfile.ZipFile(path)

    def array_names(self) -> list[str]:
        return sorted(name.removesuffix(".npy") for name in self._archive.namelist() if name.endswith(".npy"))

    def rows(self, name: str) -> ArrayRows:
        origin = f"{self._path}:{name}"
        with reading(origin):
            member = self._archive.open(f"{name}.npy")
            shape, is_fortran, dtype = _header(member)
        start, row_bytes = member.tell(), dtype.itemsize * math.prod(shape[1:])

        @functools.cache
        def whole() -> np.ndarray:
            member.seek(0)
            return npy.read_array(member, allow_pickle=False)

        def read(rows: Any) -> np.ndarray:
            # A member of an archive can be read in pieces only from front to back.
            if is_fortran or not isinstance(rows, slice) or member.tell() != start + rows.start * row_bytes:
                return whole()[rows]
            count = rows.stop - rows.start
            return np.frombuffer(member.read(count * row_bytes), dtype).reshape(count, *shape[1:])

        return ArrayRows(origin, shape, dtype, read)
