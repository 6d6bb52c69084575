"""The samples of one part of a batch. A field's values are kept flat, and get their axes back at the end."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass
class Column:
    """One value for each sample or, with `axes` such as (k,), that many for each."""

    values: Any
    axes: tuple[int, ...]
    # Each value's record, and the source of its random draws.
    records: np.ndarray
    keys: np.ndarray

    @property
    def width(self) -> int:
        return math.prod(self.axes)


def nested(values: list[Any], axes: Sequence[int]) -> list[Any]:
    for length in reversed(axes):
        values = [values[start : start + length] for start in range(0, len(values), length)]
    return values


class Samples:
    """`picks` names the fields that take only one of a sample's records, and which."""

    def __init__(
        self, index: np.ndarray, picks: Mapping[str, int], bad: Iterable[Sequence[Any]] = ()
    ) -> None:
        self.index = index
        self._picks = picks
        # For each bad sample, the record to blame and the reason.
        self.bad = {row: (record, reason) for row, record, reason in bad}

    def __len__(self) -> int:
        return len(self.index)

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
            self.bad.setdefault(row * len(self) // len(records), (int(records[row]), reason))

    def bad_rows(self, count: int) -> list[int]:
        """Among a field's flat values."""
        width = count // len(self)
        return [sample * width + place for sample in self.bad for place in range(width)]

    def good_rows(self, count: int) -> np.ndarray:
        return np.delete(np.arange(count), self.bad_rows(count))

    def report(self) -> list[tuple[int, int, str]]:
        return [(row, *cause) for row, cause in self.bad.items()]
