"""Splits and subsets: each takes some of the records that it is given, by their places."""

import hashlib
import reprlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .checks import integer, text
from .declarations import Declaration
from .errors import UsageError

MAX_PARTS = 1024
# The daemon holds a list of the records that a cut takes.
MAX_TAKEN = 1 << 28


@dataclass(frozen=True)
class Split(Declaration):
    """One of the disjoint parts that have these sizes."""

    sizes: tuple[int, ...]
    part: int
    stratify: str | None
    seed: int

    def __post_init__(self) -> None:
        if not isinstance(self.sizes, list | tuple) or not 1 <= len(self.sizes) <= MAX_PARTS:
            raise UsageError(f"a split has from 1 to {MAX_PARTS} parts, not {reprlib.repr(self.sizes)}")
        self._store(
            sizes=tuple(integer("each size of a split", size, 0, 2**48) for size in self.sizes),
            part=integer("a split's part", self.part, 0, len(self.sizes) - 1),
            stratify=None if self.stratify is None else text("stratify", self.stratify),
            seed=integer("seed", self.seed, -(2**63), 2**64 - 1),
        )

    @property
    def given(self) -> int:
        return sum(self.sizes)

    @property
    def taken(self) -> int:
        return self.sizes[self.part]

    def __str__(self) -> str:
        return f"split({list(self.sizes)}, stratify={self.stratify!r}, seed={self.seed})[{self.part}]"


@dataclass(frozen=True)
class Run(Declaration):
    """A subset whose places differ and are evenly spaced, which is small however many they are."""

    given: int
    first: int
    taken: int
    step: int

    def __post_init__(self) -> None:
        given, taken = integer("given", self.given, 0, 2**48), integer("taken", self.taken)
        first, step = integer("first", self.first), integer("step", self.step, -(2**48), 2**48)
        integer("the distance between a run's places", abs(step), 1)
        for place in (first, first + (taken - 1) * step) if taken else ():
            integer("each index of a subset", place, 0, given - 1)

    def places(self) -> np.ndarray:
        return self.first + self.step * np.arange(self.taken)

    def __str__(self) -> str:
        return f"subset({self.taken} of {self.given}, from {self.first} in steps of {self.step})"


@dataclass(frozen=True)
class Listed(Declaration):
    """Any other subset."""

    given: int
    packed: bytes = field(repr=False)

    def __post_init__(self) -> None:
        size = _place_type(integer("given", self.given, 0, 2**48)).itemsize
        if not isinstance(self.packed, bytes) or not self.packed or len(self.packed) % size:
            raise UsageError(f"a subset's indices must be integers of {size} bytes")
        integer("each index of a subset", self._stored().max(), 0, self.given - 1)

    def _stored(self) -> np.ndarray:
        return np.frombuffer(self.packed, _place_type(self.given))

    @property
    def taken(self) -> int:
        return len(self._stored())

    def places(self) -> np.ndarray:
        return self._stored().astype(np.int64)

    def __str__(self) -> str:
        return f"subset({self.taken} of {self.given}, SHA-256 {hashlib.sha256(self.packed).hexdigest()[:16]})"


Cut = Split | Run | Listed
_KINDS = {"split": Split, "run": Run, "listed": Listed}


def _place_type(given: int) -> np.dtype:
    return np.dtype("<u4" if given <= 2**32 else "<u8")


def run_of(places: range, given: int) -> Run:
    return Run(given, places[0] if places else 0, len(places), places.step if len(places) > 1 else 1)


def subset_of(places: np.ndarray, given: int) -> Run | Listed:
    """In one spelling, so that a saved state knows it again."""
    steps = np.diff(places)
    if len(steps) and (not steps[0] or (steps != steps[0]).any()):
        return Listed(given, places.astype(_place_type(given)).tobytes())
    return Run(given, int(places[0]) if len(places) else 0, len(places), int(steps[0]) if len(steps) else 1)


def cut_to_wire(cut: Cut) -> dict[str, Any]:
    return {"cut": type(cut).__name__.lower(), **vars(cut)}


def cut_from_wire(item: object) -> Cut:
    try:
        arguments = dict(item) if isinstance(item, dict) else {}
        return _KINDS[arguments.pop("cut")](**arguments)
    except (KeyError, TypeError):
        raise UsageError(f"this daemon does not know the cut {reprlib.repr(item)}; upgrade it") from None
