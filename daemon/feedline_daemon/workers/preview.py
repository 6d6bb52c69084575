"""Running a transform on one image in the caller's process, for debugging."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from feedline import BadRecordError, UsageError, _checks
from feedline._op_wire import from_wire, to_wire

from .. import rawimage
from ..hashing import draw_keys
from ..imaging.limits import DEFAULT_MAX_PIXELS
from ..imaging.pipeline import Pending
from ..suggestions import unknown
from . import custom, rendering
from .rendering import Encoded
from .samples import Column, Samples
from .transforming import Transform

_NO_LIMIT = 2**62


def _cell(image: Any) -> bytes:
    if isinstance(image, str | os.PathLike):
        try:
            return Path(image).read_bytes()
        except OSError as error:
            raise UsageError(f"cannot read {image}: {error.strerror}") from None
    if isinstance(image, bytes):
        return image
    if not custom.is_picture(pixels := np.asarray(image)):
        raise UsageError("image must be a path, a file's bytes, or uint8 [height, width, 3] in RGB")
    return rawimage.encode(pixels)


def _is_nested(value: Any) -> bool:
    return (
        isinstance(value, list) and bool(value) and all(isinstance(each, list | np.ndarray) for each in value)
    )


def run_transform(
    transform: Any,
    image: Any,
    *,
    seed: int = 0,
    epoch: int = 0,
    index: int = 0,
    layout: str = "nchw",
    color: str = "rgb",
    exif: bool = True,
    ops: Mapping[str, custom.Function | str] | None = None,
    **fields: Any,
) -> dict[str, Any]:
    """The sample that a plain stream would make of this image as record `index` in `epoch`.

    `image` is a path, a file's bytes, or uint8 RGB pixels. `ops` maps the names of Custom ops to functions,
    and other keywords are the sample's other fields. A debugger can step into the functions.
    """

    def load(name: str) -> custom.Function:
        if name not in (ops or {}):
            raise UsageError(f"{unknown('op', name, ops or {})}; pass it in ops=")
        function = (ops or {})[name]
        return custom.load(name, function) if isinstance(function, str) else function

    options = {"layout": layout, "color": color, "exif": exif, "max_pixels": DEFAULT_MAX_PIXELS}
    nested = {name: list(map(np.asarray, value)) for name, value in fields.items() if _is_nested(value)}
    longest = {name: max(map(len, arrays)) for name, arrays in nested.items()}
    known = {"views": None, "image_lists": [], "ragged": list(nested), "longest": longest}
    steps = Transform(from_wire(to_wire(transform)), options | known, load)
    records = np.array([_checks.integer("index", index)])
    samples = Samples(records, {})
    keys = draw_keys(
        _checks.integer("seed", seed, -(2**63), 2**64 - 1), _checks.integer("epoch", epoch), records
    )
    values = {
        name: [value] if isinstance(value, str) or name in nested else np.array([value])
        for name, value in (fields | nested).items()
    }
    columns = {
        name: Column(each, (), records, keys)
        for name, each in {"image": Encoded.of_cells([_cell(image)]), **values}.items()
    }
    columns = steps.run(columns, samples, keys, _NO_LIMIT)
    for column in columns.values():
        if isinstance(pending := column.values, Pending):
            column.values = np.empty((1, *steps.image_shape(pending, samples)), steps.image_dtype)
            rendering.write(pending, column, samples, column.values, index)
    if samples.bad:
        raise BadRecordError(f"the image is bad: {samples.bad[0][1]}")
    return {name: column.values[0] for name, column in columns.items()}
