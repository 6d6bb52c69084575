"""The records that a stream may draw from, and their identities."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Population:
    """Members are numbered from 0. Without `selected`, every record is one."""

    records: int
    selected: np.ndarray | None = None

    def __len__(self) -> int:
        return self.records if self.selected is None else len(self.selected)

    def records_of(self, members: np.ndarray) -> np.ndarray:
        return members if self.selected is None else self.selected[members]

    def runs(self, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The starts and lengths of the runs of members that lie between neighbouring edges."""
        if self.selected is None:
            return edges[:-1], np.diff(edges)
        between = np.searchsorted(edges, self.selected, side="right")
        firsts = np.flatnonzero(np.append(True, (np.diff(self.selected) > 1) | (np.diff(between) > 0)))
        return self.selected[firsts], np.diff(firsts, append=len(self.selected))


@dataclass(frozen=True)
class Identities:
    """The members of a population, sorted into identities that are numbered in the order of their values."""

    values: np.ndarray
    of_member: np.ndarray
    # All members, identity by identity; where each identity starts in that; and how many it has.
    members: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, column: np.ndarray) -> Self:
        values, of_member, sizes = np.unique(column, return_inverse=True, return_counts=True)
        return cls(values, of_member, np.argsort(of_member, kind="stable"), np.cumsum(sizes) - sizes, sizes)

    def __len__(self) -> int:
        return len(self.values)
