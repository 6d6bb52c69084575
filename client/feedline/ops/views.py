"""Named views: for each name, a transform for each of its views."""

import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

from ..protocol import checks
from ..protocol.errors import UsageError
from ..protocol.limits import MAX_VIEWS
from . import chains
from .base import Op
from .mask_type import MaskType

NamedViews = Mapping[str, Sequence[Sequence[Op]]]


def check_form(views: Mapping[Any, Any]) -> None:
    for name, transforms in views.items():
        checks.text("each name in views", name)
        if not isinstance(transforms, list | tuple) or not transforms:
            raise UsageError(
                f"views[{name!r}] must be a list with a transform for each view, as in [transform] * 2, "
                f"not {reprlib.repr(transforms)}"
            )
    checks.integer("the number of views", sum(map(len, views.values())), 1, MAX_VIEWS)


def checked(views: Mapping[Any, Any], shared: Sequence[Op], color: str) -> NamedViews:
    """`shared` is the stream's transform, which runs before the views."""
    check_form(views)
    if any(op.float_type or op.leaves_one_channel for op in shared):
        raise UsageError(
            "the transform runs before named views, on RGB uint8 pixels; move its Normalize, ToTensor or "
            "Grayscale into each view"
        )
    # A transform that makes several views is translated once, so that they share its code and its pipeline.
    distinct = {id(each): each for given in views.values() for each in given}
    made = {key: chains.checked(each, color, shared) for key, each in distinct.items()}
    named = {name: tuple(made[id(each)] for each in given) for name, given in views.items()}
    for name, transforms in named.items():
        others = (op for ops in transforms for op in ops if op.scope != "image")
        if other := next((op for op in others if not isinstance(op, MaskType)), None):
            raise UsageError(
                f"views[{name!r}] takes ops on images; move {type(other).__name__} to transform="
            )
    return named
