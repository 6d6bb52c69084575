"""The type that a stream's masks are written in, where its transform names one."""

from collections.abc import Sequence

import numpy as np

from feedline import UsageError
from feedline.ops.base import Op
from feedline.ops.mask_type import MaskType

from .registry import implements

_TYPES = ("bool", "uint8", "uint16", "int16", "int32", "int64", "float16", "float32", "float64")


@implements(MaskType)
def mask_type(every_op: Sequence[Op]) -> np.dtype | None:
    names = sorted({op.dtype for op in every_op if isinstance(op, MaskType)})
    if len(names) > 1:
        raise UsageError(f"a stream's masks have one type, and its views' ToDtype ask for {names}; keep one")
    if names and names[0] not in _TYPES:
        raise UsageError(f"ToDtype asks for masks of {names[0]!r}; give them one of {', '.join(_TYPES)}")
    return np.dtype(names[0]) if names else None
