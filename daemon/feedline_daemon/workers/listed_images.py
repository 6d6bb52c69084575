"""Images and masks that a batch has as lists. Each gets room of its own in the slot, and is made there."""

from typing import Any

import numpy as np

from feedline.protocol.segments import Placed
from feedline_daemon.transform.collation import Collation
from feedline_daemon.transform.executor import Fields
from feedline_daemon.transform.planned import Planned
from feedline_daemon.transform.samples import Samples, nested

from .part_writer import PartWriter

_BLANK = Placed("|u1", (1, 1))


def listed_images(fields: Fields, collation: Collation) -> Fields:
    """With `collate`, all of them. Without it, instance masks."""
    return {
        name: field
        for name, field in fields.items()
        if collation.source(name) and (collation.mode or _is_ragged(field.values))
    }


def _is_ragged(values: Any) -> bool:
    return values.is_ragged if isinstance(values, Planned) else isinstance(values, list)


def place_images(fields: Fields, samples: Samples, writer: PartWriter) -> dict[str, Any]:
    """The lists for the part's segment. A bad sample has zeros, whichever field has spoilt it."""
    placed = {
        name: _place(field.values, len(field.records), samples, writer) for name, field in fields.items()
    }
    lists = {}
    for name, field in fields.items():
        values, good = placed[name], samples.good_rows(len(field.records)).tolist()
        blank, kept = _blank(field.values), {row: values[row] for row in good}
        lists[name] = nested([kept.get(row, blank) for row in range(len(field.records))], field.axes)
    return lists


def _place(values: Any, count: int, samples: Samples, writer: PartWriter) -> dict[int, Placed]:
    placed: dict[int, Placed] = {}
    outs: list[np.ndarray | None] = [None] * count
    for row in samples.good_rows(count).tolist():
        if isinstance(values, Planned):
            placed[row], outs[row] = writer.place(values.dtype, values.shape_of(row))
        else:
            placed[row], out = writer.place(values[row].dtype, values[row].shape)
            out[...] = values[row]
    if placed and isinstance(values, Planned):
        values.write_each(outs)
    return placed


def _blank(values: Any) -> Placed:
    if isinstance(values, Planned):
        shape = values.row_shape()
        return Placed(values.dtype.str, (0, *shape[-2:]) if values.is_ragged else shape)
    return Placed(values.dtype.str, values.shape[1:]) if isinstance(values, np.ndarray) else _BLANK
