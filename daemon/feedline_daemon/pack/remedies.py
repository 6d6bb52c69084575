"""What to do about a value that DatasetWriter refuses."""

from collections.abc import Mapping

import numpy as np

from feedline_daemon.store.schema import Field
from feedline_daemon.store.values import Misfit

_FIXED = "the first record fixed the field's type"


def remedy(name: str, misfit: Misfit) -> str:
    field, value = misfit.field, misfit.value
    if value is None:
        return (
            'a field has a value in every record, so stand in for a missing one with -1, float("nan") or ""'
        )
    if isinstance(value, Mapping):
        return "give each of its keys a field, as in write(**record), or store json.dumps(value) as text"
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return "integers have 64 bits, so store str(value) in every record"
    if isinstance(value, list | tuple) and not value and field is None:
        return f"write an empty array, such as np.zeros((0, 4), np.float32), and pass ragged=[{name!r}]"
    if field is None:
        return "convert it with str(value), float(value) or np.asarray(value, dtype)"
    if field.dtype is None or isinstance(value, str):
        return f"{_FIXED}, so convert this value, or write the field as text in every record"
    try:
        array = np.asarray(value)
    except ValueError:
        return "its rows differ in length, so pad them, or write a list of arrays in every record"
    return _for_array(name, field, array)


def _for_array(name: str, field: Field, array: np.ndarray) -> str:
    if array.dtype.kind not in "biufc":
        return "convert it to numbers, with float(value) or np.asarray(value, dtype)"
    if array.ndim != len(field.shape) or (field.many and not array.ndim and array.dtype == field.dtype):
        return f"{_FIXED}, so give every record the same number of axes, and write a list in all or in none"
    if array.shape[1:] != field.shape[1:]:
        return (
            "only an array's first length may vary, so pad to one size, or write value.ravel() as a ragged "
            f"field, with its shape beside it as {name}_shape=value.shape"
        )
    if field.shape and field.shape[0] not in (None, len(array)):
        return f"if its length varies, pass ragged=[{name!r}]"
    if field.kind == "int":
        return f"{_FIXED}, so write float(value) from the first record on"
    wider = np.promote_types(array.dtype, str(field.dtype)).name
    return f"{_FIXED}, so write np.asarray(value, {wider!r}) from the first record on"
