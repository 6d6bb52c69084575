"""From the daemon's answer to a Batch."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._stream.batch import Batch
from ..protocol import segments
from ..protocol.address import Address
from ..protocol.answers import BatchHeader
from .slots import Slots

# Smaller arrays are copied out, so that keeping labels does not keep a slot.
_VIEW_BYTES = 64 << 10


@dataclass
class Delivery:
    header: BatchHeader
    payload: np.ndarray
    slots: Slots

    def faults(self) -> list[str]:
        """A bad record in a row that was a filler anyway is reported where it is valid, and not here."""
        return [bad["message"] for bad in self.header.bad if self.header.valid[bad["row"]]]

    def batch(self, address: Address, *, consume: bool) -> Batch:
        """Unless it is consumed, the delivery stays as it is and the batch is a copy."""
        header = self.header if consume else copy.deepcopy(self.header)
        index, valid = header.index, header.valid
        lent = consume and len(self.payload) >= _VIEW_BYTES and self.slots.lend(header.slot)
        payload = self.payload[header.start :]

        def take(placed: segments.Placed) -> np.ndarray:
            array = placed.view(payload)
            return array if lent and array.nbytes >= _VIEW_BYTES else array.copy()

        values = segments.joined(payload, header.segments, len(valid), take) | header.values
        for name, dtype, shape, offset in header.arrays:
            values[name] = take(segments.Placed(dtype, shape, offset))
        if bad_rows := [bad["row"] for bad in header.bad]:
            _fill(bad_rows, [values[name] for name in header.fields], index, valid)
        fields = {name: values[name] for name in header.fields} | header.batch_values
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
