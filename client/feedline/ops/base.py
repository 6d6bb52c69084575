"""What every op states about itself, from which a transform is checked and its output is known."""

from collections.abc import Iterable
from typing import Any, ClassVar, Literal, Self

from ..protocol.declarations import Declaration, needed_arguments

# (height, width), or None where it depends on the image or on a draw.
Size = tuple[int, int] | None


class Op(Declaration):
    """One step of a transform. It only declares the step: the daemon runs it."""

    # What it works on: each image, one named field, the whole sample, or a rank's whole batch.
    scope: ClassVar[Literal["image", "field", "sample", "batch"]] = "image"
    # "any" lets it follow the op that makes floats. Only flips and erasing can run there.
    domain: ClassVar[Literal["uint8", "any"]] = "uint8"
    # Whether a stream without boxes is refused.
    needs_boxes: ClassVar[bool] = False
    # Whether left and right may change places, so that the pairs of keypoints must be known.
    mirrors: ClassVar[bool] = False

    @property
    def inner(self) -> tuple["Op", ...]:
        """The ops that it may run."""
        return ()

    @property
    def float_type(self) -> str | None:
        """The dtype that it turns uint8 pixels into, if it does. A transform has one such op at most."""
        return None

    @property
    def leaves_one_channel(self) -> bool:
        """Whether the result is gray, as with the stream's `color="gray"`."""
        return False

    def size_after(self, size: Size) -> Size:
        return size

    def check_pixels(self, *, floats: bool, gray: bool) -> None:
        """Refuse arguments that do not suit the pixels which it gives."""

    def wire_arguments(self) -> dict[str, Any]:
        return needed_arguments(self)

    @classmethod
    def of_wire_arguments(cls, arguments: dict[str, Any]) -> Self:
        return cls(**arguments)


class FieldOp(Op):
    """Runs after all image ops, wherever it stands in the transform."""

    scope = "field"
    domain = "any"
    field: str


def size_after(ops: Iterable[Op], size: Size = None) -> Size:
    for op in ops:
        size = op.size_after(size)
    return size
