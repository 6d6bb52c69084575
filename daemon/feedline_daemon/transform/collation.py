"""Which fields of a batch are images or masks, and what `collate` makes of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from feedline import UsageError, ops, samplers
from feedline.ops.fills import Fill
from feedline.protocol.spec import Spec
from feedline_daemon.store.schema import Field, Schema

SIZE = "size"


@dataclass(frozen=True)
class Collation:
    mode: str | None
    planar: bool
    mask_fill: int
    fields: dict[str, Field]
    # The stored field of each output.
    outputs: dict[str, Field]
    # The image that roles follow, which `size` is for if the stream reads it.
    annotated: Field | None

    @classmethod
    def of(cls, spec: Spec, schema: Schema, fields: Sequence[Field], outputs: dict[str, Field]) -> Self:
        """Raises UsageError for what cannot go with `collate`, and for FitBucket without its buckets."""
        every_op = spec.every_op
        if any(isinstance(op, ops.FitBucket) for op in every_op) and not isinstance(
            spec.sampler, samplers.Buckets
        ):
            raise UsageError("FitBucket needs a stream with sampler=samplers.Buckets([(height, width), ...])")
        if spec.collate and not any(field.kind == "image" and not field.many for field in fields):
            raise UsageError("collate= is for images and masks, and this stream has none; leave it out")
        if spec.collate and any(op.scope == "batch" for op in every_op):
            raise UsageError("MixUp and CutMix need images of one size; resize them, and leave out collate=")
        if spec.collate == "pad" and any(field.name == SIZE for field in fields):
            raise UsageError(f'collate="pad" adds a field {SIZE!r}; leave the dataset\'s out with fields=')
        fills = [fill.mask for op in every_op if isinstance(fill := getattr(op, "fill", None), Fill)]
        mask_fill = next((fill for fill in reversed(fills) if fill), 0)
        by_name = {field.name: field for field in fields}
        return cls(spec.collate, spec.layout == "nchw", mask_fill, by_name, outputs, schema.annotated_image)

    def source(self, name: str) -> Field | None:
        """The stored image or mask that a field of the batch is made from, if any.

        Named views give names such as "global.mask", and a Python step such as "image.0".
        """
        field = self.outputs.get(name) or self.fields.get(name)
        for output, stored in self.outputs.items():
            if field is None and name.startswith(f"{output}."):
                follower = self.fields.get(name.removeprefix(f"{output}."))
                field = follower if follower and follower.role else stored
        return field if field and field.kind == "image" and not field.many else None

    def size_axes(self, source: Field) -> slice:
        """Where a value's shape has its height and width."""
        return slice(-2, None) if self.planar or source.role == "mask" else slice(-3, -1)
