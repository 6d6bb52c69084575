"""What a transform was written to be given: a Pillow image, or a tensor as from `decode_image`."""

from collections.abc import Sequence
from typing import Any

from ..base import Op
from .containers import with_inner_steps
from .registry import original_class

_TAKE_TENSORS = ("ToDtype", "ConvertImageDtype")
_TAKE_PILLOW = (
    *("ToTensor", "PILToTensor", "ToImage", "ImageClassification"),
    *("MaybeToTensor", "MaybePILToTensor", "ToNumpy"),
)


def first_kind(steps: Sequence[Any]) -> str:
    """Tensors, if it converts their dtype and nothing can have made one. v2 would pass a Pillow image by."""
    every = [each for step in steps for each in with_inner_steps(step)]
    if any(each.float_type if isinstance(each, Op) else _name(each) in _TAKE_PILLOW for each in every):
        return "pillow"
    for step in (each for each in every if not isinstance(each, Op)):
        if _name(step) in (None, "Lambda"):  # the user's own code may make the tensor
            break
        if _name(step) in _TAKE_TENSORS:
            types = step.dtype if isinstance(step.dtype, dict) else ()
            return (
                "tv_tensor" if any(getattr(each, "__name__", "") == "Image" for each in types) else "tensor"
            )
    return "pillow"


def _name(step: Any) -> str | None:
    return type(step).__name__ if original_class(step) else None
