"""Callables that stand in a transform."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..protocol import checks
from ..protocol.code import Code, Function
from .custom import CodeOp, checked_code


@dataclass(frozen=True)
class Call(CodeOp):
    """A callable that stands in a transform. Translation makes it, and users do not."""

    domain = "any"
    name: str
    code: Code | str = field(repr=False)
    # What it is given: a Pillow image, a torch tensor, or torchvision's `tv_tensors.Image`.
    takes: str = "pillow"
    # Whether no image op follows, so that it may return anything.
    is_last: bool = False
    # Why it is not native, where that is not plain.
    reason: str = ""
    # For a stream with roles: the name of a step that takes the image alone and might move its pixels,
    # and that of one which mirrors keypoints and swaps none.
    image_only: str = ""
    mirroring: str = ""

    def __post_init__(self) -> None:
        self._store(
            name=checks.text("Call's name", self.name),
            code=checked_code(self.code),
            takes=checks.choice("Call's takes", self.takes, ("pillow", "tensor", "tv_tensor")),
            is_last=checks.flag("Call's is_last", self.is_last),
            reason=checks.text("Call's reason", self.reason),
            image_only=checks.text("Call's image_only", self.image_only),
            mirroring=checks.text("Call's mirroring", self.mirroring),
        )


@dataclass(frozen=True)
class InTurn:
    """Each function gets what the one before it returned."""

    functions: Sequence[Function]

    def __call__(self, value: Any, call: Callable[[Function, Any], Any] = operator.call) -> Any:
        for function in self.functions:
            value = call(function, value)
        return value
