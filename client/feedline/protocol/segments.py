"""Text and ragged fields in a slot. A segment holds those of a run of rows, as flat values and lengths.

Images and masks are too large for that. They lie elsewhere in the slot, and the segment says where.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import encoding

Lists = Mapping[str, Sequence[Any]]


class Placed(NamedTuple):
    """An array in the payload or, without an offset, zeros."""

    dtype: str
    shape: Sequence[int]
    offset: int | None = None

    def view(self, payload: np.ndarray) -> np.ndarray:
        if self.offset is None:
            return np.zeros(self.shape, self.dtype)
        return np.frombuffer(payload, self.dtype, math.prod(self.shape), self.offset).reshape(self.shape)


# Gives the value that stands for a placed array.
Take = Callable[[Placed], Any]


class Ragged(Sequence[Any]):
    """Arrays that lie in one: value n is `flat[edges[n] : edges[n + 1]]`."""

    def __init__(self, flat: np.ndarray, edges: np.ndarray) -> None:
        self.flat, self.edges = flat, edges

    def __len__(self) -> int:
        return len(self.edges) - 1

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self.flat[start:stop] for start, stop in itertools.pairwise(self.edges.tolist()))

    def __getitem__(self, rows: Any) -> Any:
        """A value, or a run of them."""
        chosen = range(len(self))[rows]
        if isinstance(chosen, int):
            return self.flat[self.edges[chosen] : self.edges[chosen + 1]]
        return Ragged(self.flat, self.edges[chosen.start : chosen.stop + 1])


def encode(lists: Lists) -> bytes:
    return encoding.pack({name: _flattened(values) for name, values in lists.items()})


def decode(data: np.ndarray, take: Take = lambda placed: placed) -> dict[str, list[Any]]:
    """What it returns shares no memory with `data`."""
    return {name: _restored(take, *form) for name, form in encoding.unpack(data.data).items()}


def joined(
    payload: np.ndarray, segments: Iterable[tuple[int, int, int]], rows: int, take: Take | None = None
) -> dict[str, list[Any]]:
    """A batch's lists. Bad rows that no segment covers are None. By default, placed arrays are views."""
    take = take or (lambda placed: placed.view(payload))
    lists: dict[str, list[Any]] = {}
    for first, offset, size in segments:
        for name, values in decode(payload[offset : offset + size], take).items():
            lists.setdefault(name, [None] * rows)[first : first + len(values)] = values
    return lists


def _flattened(values: Sequence[Any]) -> list[Any]:
    if isinstance(values, Ragged):
        return ["arrays", np.diff(values.edges).tolist(), values.flat[values.edges[0] : values.edges[-1]]]
    kinds = set(map(type, values))
    if kinds and kinds <= {list, Ragged}:
        return ["lists", list(map(len, values)), _flattened(list(itertools.chain.from_iterable(values)))]
    if kinds == {Placed}:
        return ["placed", None, values]
    if kinds == {np.ndarray} and values[0].ndim:
        forms = {(value.dtype, value.ndim, value.shape[1:]) for value in values}
        if len(forms) == 1:
            return ["arrays", list(map(len, values)), np.concatenate(values, dtype=values[0].dtype)]
    return ["plain", None, values]


def _restored(take: Take, form: str, lengths: list[int], flat: Any) -> list[Any]:
    if form == "plain":
        return flat
    if form == "placed":
        return [take(Placed(*each)) for each in flat]
    flat = _restored(take, *flat) if form == "lists" else flat
    return [flat[start:stop] for start, stop in itertools.pairwise(itertools.accumulate(lengths, initial=0))]
