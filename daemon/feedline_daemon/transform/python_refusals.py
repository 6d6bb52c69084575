"""The steps in Python that fields with roles cannot follow."""

from collections.abc import Sequence

from feedline import UsageError
from feedline.ops.calls import Call
from feedline_daemon.store.schema import Field, Schema


def check_call(op: Call, schema: Schema, following: Sequence[Field]) -> None:
    if op.image_only:
        raise UsageError(image_only(op.image_only))
    if op.mirroring and has_sides(schema, following):
        raise UsageError(mirroring(op.mirroring))


def has_sides(schema: Schema, fields: Sequence[Field]) -> bool:
    """Whether a flip must swap keypoints, or that is unknown."""
    orders = (schema.mirrored_keypoints(field) for field in fields if field.role == "keypoints")
    return any(order is None or list(order) != sorted(order) for order in orders)


def image_only(name: str) -> str:
    return (
        f"{name} runs in Python and takes only the image, so the fields with roles could not follow if it "
        "moved the pixels. If it changes only their values, write feedline.ValuesOnly(step). Else use "
        "torchvision's v2 class, or let it take and return (image, target)"
    )


def mirroring(name: str) -> str:
    return (
        f"{name} would flip in Python, where torchvision swaps no left and right keypoints. Put the flip on "
        "its own, before any step in Python"
    )
