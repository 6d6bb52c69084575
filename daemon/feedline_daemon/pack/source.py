"""What every kind of source is turned into before it is packed."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from feedline_daemon.imaging.description import Header
from feedline_daemon.store.schema import Field

_BLOCK_BYTES = 8 << 20

# Each field's values as they are stored, at places that lie within one sequence.
ReadColumns = Callable[[np.ndarray], dict[str, Any]]
# The file to read, or the image's own bytes. None is stored as no bytes, which streams take as a bad image.
Image = str | bytes | None
# Makes the values that need the image's size, and says which size they describe. It is sent to a worker.
Annotate = Callable[[Header], tuple[dict[str, Any], tuple[int, int]]]


@dataclass(frozen=True, slots=True)
class Entry:
    """One record to be. `origin` names it in messages."""

    origin: str
    images: Mapping[str, Image | list[Image]]
    values: dict[str, Any]
    # Why it cannot be packed, where the source already knows.
    fault: str | None = None
    # What it lacks. It is packed with these notes, unless bad records are left out.
    gaps: tuple[str, ...] = ()
    annotate: Annotate | None = None


class SourceSequences(NamedTuple):
    """Sequence n is the places from edges[n] up to edges[n + 1]."""

    names: list[str]
    edges: np.ndarray

    @classmethod
    def of_lengths(cls, lengths: Mapping[str, int]) -> "SourceSequences":
        return cls(list(lengths), np.cumsum([0, *lengths.values()]))


@dataclass
class Source:
    fields: list[Field]
    count: int
    # The entries at these places in the source, in this order.
    entries: Callable[[list[int]], Iterable[Entry]]
    classes: list[str] | None = None
    vocabulary: list[str] | None = None
    # A folder that the output must stay out of.
    folder: Path | None = None
    notes: list[str] = field(default_factory=list)
    # So that a pack which is bound to stop does so at once.
    first_fault: Entry | None = None
    sequences: SourceSequences | None = None
    # Each so many neighbours belong together, also when shuffled.
    group_size: int = 1
    # The same records in bulk, where none can be bad and images are raw pixels.
    columns: ReadColumns | None = None
    # Whether `entries` may be asked only for all of them, in their own order.
    is_sequential: bool = False
    # Schema explains these.
    keypoint_pairs: list[tuple[int, int]] | None = None
    annotated_upright: bool = False


def column_blocks(
    read: ReadColumns, places: np.ndarray, fields: list[Field]
) -> Iterator[tuple[np.ndarray, dict[str, Any]]]:
    """Places and their columns, a few megabytes at a time. Where sizes vary, the first record shows them."""
    start, row_bytes = 0, sum(each.row_bytes for each in fields if each.is_regular)
    varying = [each for each in fields if not each.is_regular]
    count = 1 if varying else max(1, _BLOCK_BYTES // row_bytes)
    while start < len(places):
        block = places[start : start + count]
        columns = read(block)
        yield block, columns
        start += len(block)
        size = row_bytes + sum(len(each.encode(columns[each.name][0])) + 256 for each in varying)
        count = max(1, _BLOCK_BYTES // size)


def source_of_columns(
    origin: str, fields: list[Field], count: int, read: ReadColumns, sequences: SourceSequences | None = None
) -> Source:
    images = [each.name for each in fields if each.kind == "image"]

    def entries(order: list[int]) -> Iterator[Entry]:
        places = np.array(order)
        numbers = np.searchsorted(sequences.edges if sequences else [], places, "right")
        for run in np.split(places, np.flatnonzero(np.diff(numbers)) + 1):
            for block, columns in column_blocks(read, run, fields):
                for row, place in enumerate(block.tolist()):
                    values = {name: column[row] for name, column in columns.items()}
                    yield Entry(f"{origin}, row {place}", {name: values.pop(name) for name in images}, values)

    return Source(fields, count, entries, sequences=sequences, columns=read)
