"""From the daemon's answer to a Batch."""

import copy
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ._batch import Batch
from ._slots import Slots
from ._wire import Message

# Smaller arrays are copied out, so that keeping labels does not keep a slot.
_VIEW_BYTES = 64 << 10


class Shape(NamedTuple):
    world_size: int
    nodes: int
    batch_size: int


# The shapes that an epoch already ran on, each as (world size, nodes, batch size, steps taken).
History = tuple[tuple[int, int, int, int], ...]


class Address(NamedTuple):
    """A batch of one stream. `step` counts from the start of the epoch, through its history."""

    epoch: int
    history: History = ()
    step: int = 0


@dataclass
class Answer:
    header: Message
    payload: np.ndarray | None = None
    slots: Slots | None = None
    slot: int = 0

    def batch(self, address: Address, *, consume: bool) -> Batch:
        """Unless it is consumed, the answer stays as it is and the batch is a copy."""
        assert self.payload is not None and self.slots is not None
        header = self.header if consume else copy.deepcopy(self.header)
        lent = consume and len(self.payload) >= _VIEW_BYTES and self.slots.lend(self.slot)
        values = header["values"]
        for name, dtype, shape, offset in header["arrays"]:
            array = np.frombuffer(self.payload, dtype, math.prod(shape), offset).reshape(shape)
            values[name] = array if lent and array.nbytes >= _VIEW_BYTES else array.copy()
        index, valid = header["index"], header["valid"]
        if bad_rows := [bad["row"] for bad in header["bad"]]:
            _fill(bad_rows, [values[name] for name in header["fields"]], index, valid)
        fields = {name: values[name] for name in header["fields"]} | header["batch_values"]
        return Batch(fields, index=index, valid=valid, epoch=address.epoch, step=address.step)


def _fill(bad_rows: list[int], fields: list[Any], index: np.ndarray, valid: np.ndarray) -> None:
    """Make each bad row a copy of the first good one, or zeros where there is none."""
    good_row = min(set(range(len(valid))).difference(bad_rows), default=None)
    valid[bad_rows] = False
    for row in bad_rows:
        if good_row is not None:
            for values in (*fields, index):
                values[row] = copy.deepcopy(values[good_row])
        else:
            for values in fields:
                if isinstance(values, np.ndarray):
                    values[row] = 0
