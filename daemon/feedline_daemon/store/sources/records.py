"""Records as a format hands them over: many at a time, as a column for each field."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from ..schema import Field

# In place of a range's length.
ABSENT = -1


class Absent(NamedTuple):
    """In place of a value, like None, where there is more to say than that the record lacks it."""

    cause: str


@dataclass
class Ranges:
    """Values that stay in the source's files, unread. Each array may also be one number for all."""

    # By position among the source's files.
    files: npt.ArrayLike
    offsets: npt.ArrayLike
    lengths: npt.ArrayLike
    # What the bytes are, as `Field.decode` takes them, if not an image. Its name and storage do not count.
    holds: Field | None = None
    # For lists: how many of the ranges each record has, or ABSENT. Those of one record lie in one file.
    counts: npt.ArrayLike | None = None
    # True for a range that is not the value itself, but a cell from which the format's parser takes it.
    parsed: npt.ArrayLike = False
    # Of bytes that were read all the same. Not for lists.
    checksums: npt.ArrayLike = 0
    # By record, where there is more to say of an absent one.
    causes: dict[int, str] = field(default_factory=dict)


class Cell(NamedTuple):
    """A whole record that has been read, and where it lies."""

    file: int
    offset: int
    data: bytes | memoryview


class Texts(NamedTuple):
    """Text n is the UTF-8 from edges[n] up to edges[n + 1]."""

    data: bytes
    edges: np.ndarray

    @classmethod
    def of(cls, items: list[bytes]) -> "Texts":
        return cls(b"".join(items), np.append(0, np.cumsum(list(map(len, items)), dtype=np.int64)))

    def text(self, row: int) -> str:
        return self.data[self.edges[row] : self.edges[row + 1]].decode(errors="surrogateescape")


# An array has a row for each record. A list has a Python value, None or Absent for each.
Column = Ranges | Texts | np.ndarray | list[Any]


@dataclass
class Records:
    count: int
    # A field that only other records have is absent from these.
    columns: dict[str, Column]
    # The file that messages name for them.
    file: int | None = None
    # By row, why a record is bad whichever fields are read. What the columns hold for it does not count.
    faults: dict[int, str] = field(default_factory=dict)
    # For a format that must read whole records. Images and large arrays among the values are parsed from
    # these again when they are served, and checked against the bytes that were read now.
    cells: list[Cell] | None = None
    # If the part has more records, the `start` with which to ask for them.
    resume_at: int | None = None
