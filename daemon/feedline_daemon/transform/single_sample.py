"""Running a transform on one image in the caller's process, for debugging."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from feedline import BadRecordError, UsageError
from feedline.protocol import checks
from feedline.protocol.code import Code, Function, generators_of
from feedline.protocol.spec import Spec
from feedline_daemon.common import raw_image
from feedline_daemon.common.hashing import draw_keys
from feedline_daemon.common.suggestions import unknown
from feedline_daemon.imaging import masks
from feedline_daemon.imaging.header import BadImage
from feedline_daemon.imaging.limits import DEFAULT_MAX_PIXELS
from feedline_daemon.store.schema import Schema, make_field

from . import user_code
from .encoded_images import EncodedImages
from .executor import Executor
from .ops import custom
from .ops.fields import SPECIAL_WORDS
from .planned import Planned
from .program import compile
from .samples import FieldValues, Plain, Samples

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
    return raw_image.encode(pixels)


def _mask_cell(name: str, mask: Any) -> bytes:
    if isinstance(mask, str | os.PathLike | bytes):
        return _cell(mask)
    try:
        return masks.encode(np.asarray(mask))
    except BadImage as error:
        raise UsageError(f"{name}: {error}") from None


def _values_of(name: str, value: Any, role: str | None) -> EncodedImages | Plain:
    if role in ("mask", "target"):
        return EncodedImages.of_cells([_mask_cell(name, value) if role == "mask" else _cell(value)])
    if role == "boxes" and not np.size(value):
        return np.zeros((1, 0, 4), np.float32)
    return np.asarray(value)[None] if role else _as_one_row(value)


def _is_instances(values: EncodedImages) -> bool:
    cell = values.cells()[0]
    try:
        return masks.is_runs(cell) and masks.describe(cell).count is not None
    except BadImage:  # it is reported with the other faults of a sample
        return False


def _as_one_row(value: Any) -> Plain:
    if isinstance(value, list) and value and all(isinstance(each, list | np.ndarray) for each in value):
        return [list(map(np.asarray, value))]
    return [value] if isinstance(value, str) else np.array([value])


def _schema(values: dict[str, Any]) -> Schema:
    """That of a dataset which holds this sample alone."""
    fields, longest = [], {}
    for name, rows in values.items():
        if isinstance(rows, EncodedImages):
            fields.append(make_field(name, "image", shape=(None,) if _is_instances(rows) else ()))
        elif isinstance(rows[0], list):
            first, longest[name] = rows[0][0], max(map(len, rows[0]))
            fields.append(
                make_field(name, "array", dtype=first.dtype, shape=(None, *first.shape[1:]), many=True)
            )
        elif isinstance(rows, np.ndarray) and rows.dtype.kind in "biufc":
            fields.append(make_field(name, "array", dtype=rows.dtype, shape=rows.shape[1:]))
        else:
            fields.append(make_field(name, "text"))
    return Schema(fields, longest, SPECIAL_WORDS)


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
    draft: bool = False,
    ops: Mapping[str, Function | str] | None = None,
    roles: Mapping[str, str] | None = None,
    keypoint_pairs: Sequence[tuple[int, int]] | None = None,
    **fields: Any,
) -> dict[str, Any]:
    """The sample that a plain stream would make of this image as record `index` in `epoch`.

    `image` is a path, a file's bytes, or uint8 RGB pixels. `ops` maps the names of Custom ops to functions,
    and other keywords are the sample's other fields. A debugger can step into the functions. Their random
    generators are seeded as in a decoder, and are afterwards as they were.

    `roles` and `keypoint_pairs` are a stream's. A mask or a target is given as the image is, or as its ids.
    """

    def load(name: str) -> Function:
        if name not in (ops or {}):
            raise UsageError(f"{unknown('op', name, ops or {})}; pass it in ops=")
        function = (ops or {})[name]
        return user_code.load_registered(name, function) if isinstance(function, str) else function

    spec = Spec(
        batch_size=1,
        seed=seed,
        transform=transform,
        layout=layout,
        color=color,
        exif=exif,
        draft=draft,
        roles=roles,
        keypoint_pairs=keypoint_pairs,
    )
    if any(op.scope == "batch" for op in spec.transform):
        raise UsageError("MixUp and CutMix need a whole batch; leave them out of run_transform")
    values: dict[str, Any] = {"image": EncodedImages.of_cells([_cell(image)])}
    values |= {name: _values_of(name, value, (roles or {}).get(name)) for name, value in fields.items()}
    program = compile(spec, _schema(values), dataset="the sample", max_pixels=DEFAULT_MAX_PIXELS)
    records = np.array([checks.integer("index", index)])
    samples, keys = Samples(records, {}), draw_keys(spec.seed, checks.integer("epoch", epoch), records)
    given = {name: FieldValues(each, (), records, keys) for name, each in values.items()}
    codes = [op.code for op in program.code_ops if isinstance(op.code, Code)]
    for code in codes:
        code.generators[:] = generators_of(code.function)
    with user_code.generators_restored([each for code in codes for each in code.generators]):
        made = Executor(program, load).run(given, samples, keys, _NO_LIMIT)
    for name, field in made.items():
        if isinstance(field.values, Planned):
            made[name] = field.holding(field.values.rendered(_NO_LIMIT))
    if samples.bad:
        raise BadRecordError(f"the {'sample' if roles else 'image'} is bad: {samples.bad[0][1]}")
    return {name: field.values[0] for name, field in made.items()}
