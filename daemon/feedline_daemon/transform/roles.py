"""Which of a stream's fields follow its image, and the transforms that they cannot follow."""

from collections.abc import Sequence
from dataclasses import dataclass

from feedline import UsageError, ops, samplers
from feedline.ops.base import Op
from feedline.ops.calls import Call
from feedline.ops.mixing import Mixing
from feedline.protocol.spec import Spec
from feedline_daemon.store.schema import Field, Role, Schema

from .python_refusals import check_call


@dataclass(frozen=True)
class Roles:
    """`fields` follow the field `image`. Without that, only masks are among them, and nothing moves."""

    image: str | None
    fields: tuple[Field, ...]
    schema: Schema

    @classmethod
    def of(cls, spec: Spec, schema: Schema, fields: Sequence[Field]) -> "Roles":
        """`fields` are those of the stream. Raises UsageError."""
        # In stored order, so that fields= cannot change which boxes the ops go by.
        following = tuple(field for field in schema.fields if field.role and field in fields)
        first = schema.annotated_image
        if first and first in fields:
            roles = cls(first.name, following, schema)
        elif first and following and (spec.views or any(op.scope != "field" for op in spec.transform)):
            raise UsageError(
                f"{following[0].name!r} follows the image through the transform; "
                f"add {first.name!r} to fields="
            )
        else:
            roles = cls(None, tuple(field for field in following if field.role == "mask"), schema)
        others = [field.name for field in fields if field.kind == "image" and not field.role]
        for op in spec.every_op:
            roles._check_boxes(op, [name for name in others if name != roles.image])
            if roles.fields:
                roles._check_op(op, has_unnamed_views=bool(spec.views and not spec.named_views))
        offsets = (spec.sampler.offsets if isinstance(spec.sampler, samplers.Windows) else None) or {}
        for field in roles.fields:
            if roles.image and offsets.get(field.name) != offsets.get(roles.image):
                raise UsageError(f"{field.name!r} follows {roles.image!r}, so give both the same offset")
        return roles

    def named(self, *roles: Role) -> list[str]:
        return [field.name for field in self.fields if field.role in roles]

    def notes(self, spec: Spec, fields: Sequence[Field]) -> list[str]:
        """DatasetWriter finds the fields with a value for each box, but only if it was told of the boxes."""
        dropping = [
            op for op in spec.every_op if isinstance(op, ops.SanitizeBoundingBoxes | ops.FixedSizeCrop)
        ]
        if not dropping or "boxes" not in dict(spec.roles or {}).values():
            return []
        return [
            f"{field.name!r} has no role, so it keeps all its values when {type(dropping[0]).__name__} "
            f"drops a box. If it has a value for each box, add {field.name!r}: 'objects' to roles="
            for field in fields
            if not field.role and field.kind != "image" and (field.many or field.is_ragged)
        ]

    def _check_boxes(self, op: Op, other_images: Sequence[str]) -> None:
        name = type(op).__name__
        if op.needs_boxes and not self.named("boxes"):
            raise UsageError(
                f"{name} works on boxes, and this stream has none; add their field to fields=, or "
                "give it its role, as with roles={'boxes': 'boxes'}"
            )
        if op.needs_boxes and other_images:
            raise UsageError(
                f"{name} goes by the boxes of {self.image!r}, and {other_images[0]!r} has none; leave it "
                f"out with fields=, or make it follow with roles={{{other_images[0]!r}: 'target'}}"
            )

    def _check_op(self, op: Op, *, has_unnamed_views: bool) -> None:
        name, first = type(op).__name__, self.fields[0].name
        if isinstance(op, Call):
            check_call(op, self.schema, self.fields)
        if isinstance(op, Mixing):
            raise UsageError(
                f"{name} mixes images and class labels, and would leave {first!r} describing the "
                "unmixed image; leave it out with fields=, or mix in the training loop"
            )
        if isinstance(op, ops.AugMix) or (isinstance(op, ops.TimmAugment) and op.policy.width):
            raise UsageError(
                f"{name} blends differently warped copies of the image, which {first!r} cannot follow; "
                "use RandAugment, or leave the field out with fields="
            )
        if isinstance(op, ops.Custom) and has_unnamed_views:
            raise UsageError(
                f"with views=, a Custom op cannot be given each view's {first!r}; "
                "name the views, which then come after the op"
            )
        mode = getattr(op, "padding_mode", "constant")
        if mode != "constant" and (points := self.named("boxes", "keypoints")):
            raise UsageError(
                f"{name} with padding_mode={mode!r} repeats objects that {points[0]!r} would not have; "
                "use 'constant'"
            )
        if isinstance(op, ops.Standardize) and (targets := self.named("target")):
            raise UsageError(
                f"Standardize gives each image a range of its own, which {targets[0]!r} would not share; "
                "use Normalize"
            )
        for field in self.fields:
            if op.mirrors and field.role == "keypoints" and self.schema.mirrored_keypoints(field) is None:
                raise UsageError(f"{name} {unknown_pairs(field.name)}")


def unknown_pairs(name: str) -> str:
    return (
        f"mirrors the image, and which points of {name!r} are left and right is unknown; "
        "pass keypoint_pairs=[(1, 2), ...], or [] if none change places"
    )
