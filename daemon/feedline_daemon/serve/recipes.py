"""From a client's spec to what is needed to make its batches, with every check that can be made early."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from feedline import UsageError, _op_wire, ops
from feedline._field_ops import FieldOp
from feedline._op_wire import Op
from feedline._wire import Message

from ..plan.shuffle import ChunkShuffle
from ..plan.stream import Plan
from ..store.fields import Field
from ..suggestions import unknown
from .catalog import Served
from .crew import Resource
from .jobs import Lane
from .planning import Planner
from .requests import Spec
from .settings import Settings

_SPECIAL_WORDS = ["<pad>", "<start>", "<end>"]


@dataclass(frozen=True)
class Recipe:
    plan: Plan
    order: Message
    counts: dict[str, int]
    lane: Lane
    # A lower bound, where the size of the images is not known before they are read.
    batch_bytes: int
    assignment: ChunkShuffle | None


def _check_field_op(op: FieldOp, served: Served, names: Sequence[str]) -> None:
    field, name = served.selector.field(op.field), type(op).__name__
    if op.field not in names:
        raise UsageError(f"{name} works on {op.field!r}; add it to fields=")
    is_ragged = (
        field.shape[:1] == (None,) if field.kind == "array" else field.many and field.dtype is not None
    )
    if isinstance(op, ops.Captions):
        fits = field.many and field.shape == (None,) and str(field.dtype)[1] in "iu"
        if fits and (served.manifest.vocabulary or [])[:3] != _SPECIAL_WORDS:
            raise UsageError(f"Captions needs a vocabulary that begins with {', '.join(_SPECIAL_WORDS)}")
    elif isinstance(op, ops.FixLength):
        fits = field.kind == "array" or is_ragged
    else:
        fits = field.kind != "text" and not (field.many and field.kind in ("image", "array"))
    if not fits:
        raise UsageError(
            f"{name} cannot work on {op.field!r} of {served.name!r}, which is {field.describe()}"
        )


def _check_transform(
    transform: Sequence[Op], served: Served, fields: list[Field], settings: Settings
) -> None:
    custom = [op.name for op in transform if isinstance(op, ops.Custom)]
    for name in custom:
        if name not in settings.ops:
            raise UsageError(
                f"{unknown('registered op', name, settings.ops)}. Register it under [ops] in the daemon's "
                "config, or with ops= in local()"
            )
    if custom and any(field.kind == "image" and field.many for field in fields):
        raise UsageError("Custom cannot take a list of images; leave that field out with fields=")
    for op in transform:
        # A user's op may have made the field.
        if isinstance(op, FieldOp) and (not custom or served.manifest.field(op.field)):
            _check_field_op(op, served, [field.name for field in fields])
    whitened = [op.field for op in transform if isinstance(op, ops.Whiten)]
    if _op_wire.output_itemsize(transform) > 1 and any(
        field.kind == "image" and field.name in whitened for field in fields
    ):
        raise UsageError(
            "Whiten works in the units stored, so it cannot go with Normalize or Standardize; use one"
        )
    has_image_ops = any(not isinstance(op, FieldOp | ops.Custom) for op in transform)
    if has_image_ops and not any(field.kind == "image" for field in served.manifest.fields):
        raise UsageError(
            f"dataset {served.name!r} has no images for the transform to work on, only plain values; for "
            "arrays there is ops.Whiten, and in a database, pixel_order makes images of uint8 arrays"
        )


def prepare(served: Served, spec: Spec, settings: Settings) -> Recipe:
    described = served.manifest
    fields = (
        described.fields
        if spec.fields is None
        else list(map(served.selector.field, dict.fromkeys(spec.fields)))
    )
    names = [field.name for field in fields]
    transform = _op_wire.from_wire(spec.transform)
    _op_wire.check_color(transform, spec.color)
    _check_transform(transform, served, fields, settings)
    if spec.views and not any(field.kind == "image" and not field.many for field in fields):
        raise UsageError(
            "views= gives several augmentations of each image, and this stream has no image field"
        )
    planner = Planner(served, spec, reads_shards=any(field.storage == "cells" for field in fields))
    plan = planner.plan()
    if taken := set(planner.added_fields).intersection(names):
        raise UsageError(
            f"the sampler adds a field {taken.pop()!r}; leave the dataset's own out with fields="
        )
    definition = {
        "type": "stream",
        "dataset": served.resource.id,
        "fields": names,
        "picks": planner.picks,
        "image_lists": [field.name for field in fields if field.kind == "image" and field.many],
        "ragged": [field.name for field in fields if field.dtype and not field.is_regular],
        "reserved": planner.added_fields,
        "longest": described.longest,
        "ops": settings.ops,
        "python_path": settings.python_path,
        "max_pixels": settings.max_pixels,
        **{key: getattr(spec, key) for key in ("transform", "layout", "color", "exif", "views")},
    }
    has_images, size = any(field.kind == "image" for field in fields), _op_wire.output_size(transform)
    has_custom = any(isinstance(op, ops.Custom) for op in transform)
    image_bytes = (
        math.prod(size or [0]) * (1 if spec.color == "gray" else 3) * _op_wire.output_itemsize(transform)
    )
    stored = made = 0
    for field in fields:
        count, each = (
            1 if field.name in planner.picks else planner.width,
            described.field_bytes[field.name] // described.records,
        )
        stored += count * each
        made += count * (image_bytes * (spec.views or 1) if field.kind == "image" else each)
    lane = Lane(
        served.resource,
        Resource(definition),
        needs_decoder=has_images or any(isinstance(op, FieldOp | ops.Custom) for op in transform),
        fixed_layout=not has_custom and (not has_images or size is not None),
        sample_bytes=max(1, stored),
    )
    return Recipe(plan, planner.order, planner.counts, lane, planner.batch_samples * made, planner.assignment)
