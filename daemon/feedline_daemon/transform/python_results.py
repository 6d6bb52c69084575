"""What a transform's last Python step returned, as fields of the batch."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from PIL import Image

from feedline.ops.calls import Call

from .image_fields import PlannedImages, unequal_sizes
from .pipeline import Pipeline
from .python_images import is_tensor
from .samples import FieldValues, RecordsError, Samples

_REST_IN_PYTHON = "a Python step changed the image's type or channels, so the later steps ran in Python too"


def ends_in_python(pipeline: Pipeline) -> bool:
    """Then only its results tell their type."""
    return any(isinstance(op, Call) and op.is_last for op in pipeline.ops)


def fields_of(
    name: str, field: FieldValues[PlannedImages], samples: Samples, *, stacks: bool
) -> dict[str, FieldValues]:
    """A list or a dict becomes a field for each of its items, such as "image.0".

    Unless it `stacks`, each is a list, with None for a bad sample.
    """
    planned, rows = field.values, {}
    finished = {int(places[row]) for renderer, places in planned.renderers for row in renderer.finished}
    for renderer, places in planned.renderers:
        if renderer.finished and not ends_in_python(renderer.pipeline):
            samples.misses[_REST_IN_PYTHON].update(field.records[places[list(renderer.finished)]].tolist())
    results = planned.each_image()
    for row in samples.good_rows(len(results)).tolist():
        try:
            rows[row] = (
                dict(_arrays(name, results[row], planned.pipeline))
                if row in finished
                else {name: results[row]}
            )
        except (TypeError, ValueError) as error:
            raise RecordsError(
                f"the transform's last step returned {error}", [(field.records[row], "")]
            ) from None
    if not rows:
        return {name: field}
    first_row, first = next(iter(rows.items()))
    samples.hold(len(results) * sum(array.nbytes for array in first.values()))
    stacked: dict[str, Any] = {
        key: np.zeros((len(results), *array.shape), array.dtype) if stacks else [None] * len(results)
        for key, array in first.items()
    }
    for row, arrays in rows.items():
        if _kinds(arrays) != _kinds(first):
            raise RecordsError(
                "the transform must return the same fields and types for every image",
                [
                    (field.records[first_row], f"gave {_kinds(first)}"),
                    (field.records[row], f"gave {_kinds(arrays)}"),
                ],
            )
        for key, array in arrays.items():
            if stacks and array.shape != first[key].shape:
                raise unequal_sizes(
                    (field.records[first_row], first[key].shape), (field.records[row], array.shape)
                )
            stacked[key][row] = array
    return {key: field.holding(array) for key, array in stacked.items()}


def _kinds(arrays: dict[str, np.ndarray]) -> dict[str, str]:
    return {key: array.dtype.name for key, array in arrays.items()}


def _arrays(name: str, value: Any, pipeline: Pipeline) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _arrays(f"{name}.{key}", item, pipeline)
        return
    if is_tensor(value) and str(value.dtype) == "torch.bfloat16":
        raise TypeError("bfloat16, which numpy lacks; return float32, and call batch.to(torch.bfloat16)")
    array = np.asarray(value.detach() if is_tensor(value) else value)
    if array.dtype.kind not in "biufc":
        raise TypeError(f"a {type(value).__name__}; a batch holds images, tensors and numbers")
    if pipeline.color != "rgb":
        raise ValueError(
            f"something that color={pipeline.color!r} cannot apply to; drop color=, and convert it in a step"
        )
    if isinstance(value, Image.Image):
        array = np.atleast_3d(array)
        array = array.transpose(2, 0, 1) if pipeline.planar else array
    elif is_tensor(value) and array.ndim >= 3 and not pipeline.planar:
        array = np.moveaxis(array, -3, -1)
    yield name, array
