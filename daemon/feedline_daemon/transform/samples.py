"""The samples of one part of a batch. A field's values are kept flat, and get their axes back at the end."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from feedline import UsageError
from feedline_daemon.ipc.messages import BadSamples, sendable

from .new_indexes import NewIndexes

_MAX_BYTES_HELD = 64 << 20

V = TypeVar("V")
W = TypeVar("W")
# Values that are not images, or no longer encoded: one array, or a list where they do not stack.
Plain = np.ndarray | list[Any]


class PartTooLargeError(Exception):
    """The supervisor cuts the part in two."""


class RecordsError(UsageError):
    """A fault that the supervisor reports with the names of the records that show it."""

    def __init__(self, message: str, records: Sequence[tuple[int, str]]) -> None:
        super().__init__(message)
        self.records = [(int(index), remark) for index, remark in records]


@dataclass(frozen=True)
class FieldValues(Generic[V]):
    """One value for each sample or, with `axes` such as (k,), that many for each."""

    values: V
    axes: tuple[int, ...]
    # Each value's record, and the source of its random draws.
    records: np.ndarray
    keys: np.ndarray

    @property
    def width(self) -> int:
        return math.prod(self.axes)

    def holding(self, values: W) -> "FieldValues[W]":
        return FieldValues(values, self.axes, self.records, self.keys)


def nested(values: Sequence[Any], axes: Sequence[int]) -> Sequence[Any]:
    for length in reversed(axes):
        values = [values[start : start + length] for start in range(0, len(values), length)]
    return values


class Samples:
    """Which records they are, and which are bad. `picks` names the fields that take one of a sample's."""

    def __init__(self, index: np.ndarray, picks: Mapping[str, int], bad: BadSamples | None = None) -> None:
        self.index = index
        self._picks = picks
        self.bad = bad or {}
        # The (height, width) of their batch's bucket, if it has one.
        self.bucket: tuple[int, int] | None = None
        self._bytes_held = 0
        self.new_indexes = NewIndexes()
        # The records that missed the fast path, by cause, and the time that each Python step took.
        self.misses: defaultdict[str, set[int]] = defaultdict(set)
        self.python_seconds: defaultdict[str, float] = defaultdict(float)

    def __len__(self) -> int:
        return len(self.index)

    def hold(self, size: int) -> None:
        """Count bytes that are kept until the part is done. One sample may take any number."""
        self._bytes_held += size
        if self._bytes_held > _MAX_BYTES_HELD and len(self) > 1:
            raise PartTooLargeError

    def of_field(self, name: str, values: np.ndarray) -> np.ndarray:
        """From an array that is shaped as the index is, the part that a field takes."""
        return values[:, self._picks[name]] if name in self._picks else values

    def axes(self, name: str) -> tuple[int, ...]:
        return self.of_field(name, self.index).shape[1:]

    def records(self, name: str) -> np.ndarray:
        return self.of_field(name, self.index).ravel()

    def note(self, records: np.ndarray, faults: Mapping[int, str]) -> None:
        """One bad record spoils its sample."""
        for row, reason in faults.items():
            self.bad.setdefault(row * len(self) // len(records), (int(records[row]), sendable(reason)))

    def bad_rows(self, count: int) -> list[int]:
        """Among a field's flat values."""
        width = count // len(self)
        return [sample * width + place for sample in self.bad for place in range(width)]

    def good_rows(self, count: int) -> np.ndarray:
        rows = np.arange(count)
        return np.delete(rows, self.bad_rows(count)) if self.bad else rows
