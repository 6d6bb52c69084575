"""Masks that are delivered in the type which a transform names, and not in their stored one."""

from collections.abc import Sequence

import numpy as np

from .planned import Planned
from .role_fields import PlannedMasks
from .samples import FieldValues, Samples


class TypedMasks(Planned):
    def __init__(self, masks: PlannedMasks, dtype: np.dtype, records: np.ndarray, samples: Samples) -> None:
        super().__init__(records, samples)
        self._masks, self.dtype = masks, dtype
        self.sizes, self.size_axes, self.is_ragged = masks.sizes, masks.size_axes, masks.is_ragged

    def shape_of(self, row: int) -> tuple[int, ...]:
        return self._masks.shape_of(row)

    def write_each(self, outs: Sequence[np.ndarray | None]) -> None:
        for row in self._good_rows().tolist():  # in turn, so that the ids of only one row are held
            if (out := outs[row]) is not None:
                ids = np.zeros(out.shape, self._masks.dtype)
                self._masks.write_each([ids if each == row else None for each in range(len(outs))])
                out[...] = ids


def with_mask_type(
    fields: dict[str, FieldValues], dtype: np.dtype | None, samples: Samples
) -> dict[str, FieldValues]:
    return fields | {
        name: field.holding(TypedMasks(field.values, dtype, field.records, samples))
        for name, field in fields.items()
        if dtype is not None and isinstance(field.values, PlannedMasks) and field.values.dtype != dtype
    }
