"""The records that a stream may draw from, and their identities."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Population:
    """Members are numbered from 0. Without `selected`, every record is one."""

    records: int
    selected: np.ndarray | None = None
    # Whether `selected` may name a record more than once.
    may_repeat: bool = False

    @classmethod
    def joined(cls, parts: Sequence["Population"]) -> Self:
        firsts = np.cumsum([0, *(part.records for part in parts)]).tolist()
        selected = [
            first + part.records_of(np.arange(len(part))) for first, part in zip(firsts, parts, strict=False)
        ]
        return cls(firsts[-1], np.concatenate(selected), any(part.may_repeat for part in parts))

    def __len__(self) -> int:
        return self.records if self.selected is None else len(self.selected)

    def records_of(self, members: np.ndarray) -> np.ndarray:
        return members if self.selected is None else self.selected[members]

    def taking(self, members: np.ndarray, *, may_repeat: bool = False) -> "Population":
        return Population(self.records, self.records_of(members), may_repeat or self.may_repeat)

    @functools.cached_property
    def with_copies_apart(self) -> "Population | None":
        """The nth repeat of a record is that record plus n times `records`, so that it has draws of its own.

        None where nothing repeats.
        """
        if self.selected is None or not self.may_repeat:
            return None
        same = Identities.of(self.selected)
        copies = same.places - same.starts[same.of_member]
        return Population(self.records, self.selected + copies * self.records) if copies.any() else None

    def runs(self, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The starts and lengths of the runs of members that lie between neighbouring edges."""
        if self.selected is None:
            return edges[:-1], np.diff(edges)
        between = np.searchsorted(edges, self.selected, side="right")
        firsts = np.flatnonzero(np.append(True, (np.diff(self.selected) != 1) | (np.diff(between) != 0)))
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
    # Where each member stands in `members`.
    places: np.ndarray

    @classmethod
    def of(cls, column: np.ndarray) -> Self:
        values, of_member, sizes = np.unique(column, return_inverse=True, return_counts=True)
        members, places = np.argsort(of_member, kind="stable"), np.empty_like(of_member)
        places[members] = np.arange(len(members))
        return cls(values, of_member, members, np.cumsum(sizes) - sizes, sizes, places)

    def __len__(self) -> int:
        return len(self.values)
