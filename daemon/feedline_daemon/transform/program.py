"""A spec and a schema, compiled to all that is known of a stream's samples before any is read."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import msgspec
import numpy as np

from feedline import UsageError, ops, samplers
from feedline.ops.base import FieldOp, Op
from feedline.ops.custom import CodeOp
from feedline.ops.wire import LoadCode
from feedline.protocol import encoding
from feedline.protocol.spec import Spec
from feedline_daemon.common.suggestions import unknown
from feedline_daemon.store.schema import Field, Schema

from .collation import Collation
from .declared_roles import with_roles
from .ops.fields import FieldStep
from .ops.mask_type import mask_type
from .ops.registry import implementation_of
from .pipeline import Pipeline
from .python_results import ends_in_python
from .roles import Roles
from .whole_batch import BatchStage


@dataclass(frozen=True)
class Output:
    """An image field of the batch, made from a stored one. With `views` it has that axis."""

    name: str
    field: Field
    views: int | None
    # One for all its images, or one for each view.
    pipelines: tuple[Pipeline, ...]

    @property
    def has_mixed_types(self) -> bool:
        """Until the views that end in Python have run."""
        return _differ_in_type(self.pipelines)

    @property
    def sample_bytes(self) -> int:
        """0 where the images decide it."""
        pipeline = self.pipelines[0]
        return (
            math.prod(pipeline.row_shape(pipeline.size or (0, 0)))
            * pipeline.dtype.itemsize
            * (self.views or 1)
        )


@dataclass(frozen=True)
class Program:
    """It runs in this order: `leading`, `outputs`, `field_steps` and, after the last part, `batch_stage`."""

    fields: tuple[Field, ...]
    # The fields that take only one of a sample's records, and which.
    picks: Mapping[str, int]
    # Runs of image ops that are rendered first: each for a Custom after it, or for the named views.
    leading: tuple[tuple[Pipeline, ops.Custom | None], ...]
    outputs: tuple[Output, ...]
    roles: Roles
    mask_type: np.dtype | None
    field_steps: tuple[FieldStep, ...]
    batch_stage: BatchStage | None
    # The number of views that have no names.
    views: int | None
    code_ops: tuple[CodeOp, ...]
    collation: Collation
    max_pixels: int
    _spec: Spec
    _context: tuple[Schema, str, int]

    @property
    def reference(self) -> bytes:
        """From which `recompile` gives another process this program."""
        without_where = encoding.pack(dataclasses.replace(self._spec, where=None).to_wire())
        return msgspec.msgpack.encode((without_where, *self._context))

    @property
    def needs_decoder(self) -> bool:
        return bool(self.outputs or self.roles.named("mask") or self.leading or self.field_steps)

    @property
    def fixed_layout(self) -> bool:
        """Whether each batch has the arrays of the first."""
        if self.roles.named("mask", "target"):
            return False
        return not self.code_ops and all(each.size for output in self.outputs for each in output.pipelines)

    @property
    def ragged(self) -> set[str]:
        """The fields whose values may differ in length until the field steps run."""
        stored = {field.name for field in self.fields if field.is_ragged}
        stored |= set(self.roles.named("mask", "boxes", "keypoints", "objects"))
        return stored | {step.op.field for step in self.field_steps if step.evens_lengths}


def compile(spec: Spec, schema: Schema, *, dataset: str, max_pixels: int) -> Program:
    """Raises UsageError for all that can be known to be wrong. `dataset` is its name, for messages."""
    schema = with_roles(schema, spec, dataset)
    fields = schema.fields if spec.fields is None else [schema.field(name, dataset) for name in spec.fields]
    roles = Roles.of(spec, schema, fields)
    images = [field for field in fields if field.kind == "image" and field not in roles.fields]
    _check_images(spec, schema, images, dataset)
    leading: list[tuple[Pipeline, ops.Custom | None]] = []
    run: list[Op] = []
    plain = Pipeline((), spec.exif, max_pixels, draft=spec.draft)
    for op in spec.transform:
        if isinstance(op, ops.Custom):
            leading.append((dataclasses.replace(plain, ops=tuple(run)), op))
            # Its result is read as RGB again, so the next run must know that one channel is left.
            run = [ops.Grayscale()] if any(each.leaves_one_channel for each in run) else []
        elif op.scope == "image":
            run.append(op)
    may_differ = bool(leading)
    last = dataclasses.replace(plain, ops=tuple(run), planar=spec.layout == "nchw", color=spec.color)
    views = None if spec.named_views else cast(int | None, spec.views)
    outputs = [Output(field.name, field, None if field.many else views, (last,)) for field in images]
    if spec.named_views:
        leading += [(dataclasses.replace(plain, ops=tuple(run)), None)] if run else []
        outputs = _named_outputs(spec, fields, images, last)
    steps = []
    for op in spec.transform:
        if isinstance(op, FieldOp):
            steps.append(step := implementation_of(type(op))(op, schema))
            _check_field_step(step, schema, fields, outputs, dataset, may_differ=may_differ)
    batch_stage = None
    if batch_ops := [op for op in spec.transform if op.scope == "batch"]:
        names = [output.name for output in outputs if not output.field.many]
        batch_stage = BatchStage.of(batch_ops, names, last.planar, schema, may_differ=may_differ)
        if not may_differ and schema.field(batch_stage.label, dataset) not in fields:
            raise UsageError(f"MixUp and CutMix work on {batch_stage.label!r}; add it to fields=")
    offsets = spec.sampler.offsets if isinstance(spec.sampler, samplers.Windows) else None
    return Program(
        fields=tuple(fields),
        picks={schema.field(name, dataset).name: offset for name, offset in (offsets or {}).items()},
        leading=tuple(leading),
        outputs=tuple(outputs),
        roles=roles,
        mask_type=mask_type(spec.every_op) if roles.named("mask") else None,
        field_steps=tuple(steps),
        batch_stage=batch_stage,
        views=views,
        code_ops=tuple(op for op in spec.every_op if isinstance(op, CodeOp)),
        collation=Collation.of(spec, schema, fields, {output.name: output.field for output in outputs}),
        max_pixels=max_pixels,
        _spec=spec,
        _context=(schema, dataset, max_pixels),
    )


def recompile(reference: bytes, load: LoadCode | None = None) -> Program:
    spec, schema, dataset, max_pixels = msgspec.msgpack.decode(reference, type=tuple[bytes, Schema, str, int])
    return compile(
        Spec.from_wire(encoding.unpack(spec), load), schema, dataset=dataset, max_pixels=max_pixels
    )


def _named_outputs(spec: Spec, fields: list[Field], images: list[Field], last: Pipeline) -> list[Output]:
    if len(images) > 1:
        names = [field.name for field in images]
        raise UsageError(f"named views are made of one image field, and this stream has {names}; use fields=")
    outputs = []
    for name, transforms in spec.named_views.items():
        if any(field.name == name for field in fields if field not in images):
            raise UsageError(f"the stream has a field {name!r} already; give those views another name")
        on_images = (tuple(op for op in each if op.scope == "image") for each in transforms)
        pipelines = tuple(dataclasses.replace(last, ops=each) for each in on_images)
        known = [each for each in pipelines if not ends_in_python(each)]
        if _differ_in_type(known) or len({each.size for each in pipelines} - {None}) > 1:
            raise UsageError(
                f"the views of {name!r} share one array, so they need one size and type. Each item of its "
                "list is a whole transform, such as a Compose or a list of ops; other sizes need another name"
            )
        outputs.append(Output(name, images[0], len(pipelines), pipelines))
    return outputs


def _differ_in_type(pipelines: Sequence[Pipeline]) -> bool:
    return len({(each.dtype, each.result_color) for each in pipelines}) > 1


def _check_images(spec: Spec, schema: Schema, images: list[Field], dataset: str) -> None:
    scopes = {op.scope for op in spec.transform}
    if any(field.many for field in images) and any(isinstance(op, CodeOp) for op in spec.every_op):
        raise UsageError(
            "Custom and other Python steps cannot take a list of images; leave that field out with fields="
        )
    if "image" in scopes and not any(field.kind == "image" for field in schema.fields):
        raise UsageError(
            f"dataset {dataset!r} has no images for the transform to work on, only plain values; for "
            "arrays there is ops.Whiten, and in a database, pixel_order makes images of uint8 arrays"
        )
    if spec.views and all(field.many for field in images):
        raise UsageError(
            "views= gives several augmentations of each image, and this stream has no image field"
        )


def _check_field_step(
    step: FieldStep,
    schema: Schema,
    fields: list[Field],
    outputs: list[Output],
    dataset: str,
    *,
    may_differ: bool,
) -> None:
    """After a user's op the field `may_differ` from the stored one, and is checked when the step runs."""
    name = type(step.op).__name__
    output = next((each for each in outputs if each.name == step.op.field), None)
    if (field := output.field if output else schema.find(step.op.field)) is None:
        if may_differ:
            return
        known = (each.name for each in schema.fields)
        raise UsageError(f"{name} in dataset {dataset!r}: {unknown('field', step.op.field, known)}")
    if field not in fields:
        raise UsageError(f"{name} works on {field.name!r}; add it to fields=")
    if not step.fits(field) and not may_differ:
        raise UsageError(
            f"{name} cannot work on {field.name!r} of {dataset!r}, which is {field.describe()}; "
            f"it needs {step.needs}"
        )
    if field.kind == "image" and field.role and output is None:
        raise UsageError(f"{name} works on values, and leaves a {field.role} such as {field.name!r} alone")
    if field.kind == "image" and output is None:
        raise UsageError(f"{name} works on {field.name!r}, which the named views replace; give it one's name")
    if output and output.pipelines[0].dtype != np.uint8:
        raise UsageError(
            f"{name} works in the units stored, so it cannot go with Normalize or Standardize; use one"
        )
