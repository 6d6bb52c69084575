"""What a step in Python may do to the fields that have roles."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, Literal

from ..protocol.code import name_of
from ..protocol.errors import UsageError

# "pair" is called as `step(image, target)`. The others take the image alone: "values" leaves every pixel in
# its place, as does a "conversion", which a target image gets too. "image" may move them, unseen.
Reach = Literal["pair", "values", "conversion", "image"]

_ON_VALUES = {
    *("ColorJitter", "Grayscale", "RandomGrayscale", "RandomAdjustSharpness", "RandomAutocontrast", "RGB"),
    *("RandomChannelPermutation", "RandomEqualize", "RandomInvert", "RandomPhotometricDistort", "JPEG"),
    *("RandomPosterize", "RandomSolarize", "GaussianBlur", "GaussianNoise", "RandomErasing", "Identity"),
}
_CONVERSIONS = {"ToTensor", "PILToTensor", "ToPILImage", "ConvertImageDtype", "Normalize"}
_CONTAINERS = {"Compose", "RandomApply", "RandomChoice", "RandomOrder", "Sequential"}
_FLIPS = {"RandomHorizontalFlip", "RandomVerticalFlip"}
_ANNOTATION_TYPES = {"Mask", "BoundingBoxes", "KeyPoints"}


class ValuesOnly:
    """Says that `step(image)` leaves every pixel in its place, so that boxes and masks stay right.

    It also works in torchvision's own v2 Compose, where it passes the target on.
    """

    def __init__(self, step: Callable[[Any], Any]) -> None:
        if not callable(step):
            raise UsageError(f"ValuesOnly takes a function of the image, not {step!r}")
        self.step, self.__name__ = step, name_of(step)

    def __call__(self, image: Any, *others: Any) -> Any:
        return (self.step(image), *others) if others else self.step(image)


def is_grouped(roles: Sequence[str]) -> bool:
    """Whether the fields with these roles make a dict. A single mask or target image stands alone."""
    return list(roles) not in (["mask"], ["target"])


def reach_of(step: Any) -> Reach:
    # Not at the top, since translation imports the ops.
    from .translation.registry import is_v2, original_class

    name = type(step).__name__ if original_class(step) else None
    if isinstance(step, ValuesOnly) or name in _ON_VALUES:
        return "values"
    if name in _CONTAINERS:
        inner = set(map(reach_of, getattr(step, "transforms", step)))
        if inner <= {"values", "conversion"}:
            return "values"
        return "pair" if is_v2(step) and "image" not in inner else "image"
    if name == "Lambda" and is_v2(step):  # its function gets one input at a time
        return "pair" if {each.__name__ for each in step.types} <= _ANNOTATION_TYPES else "image"
    if name in _CONVERSIONS and not is_v2(step):
        return "conversion"
    return "pair" if _takes_two(getattr(step, "forward", step)) else "image"


def _takes_two(function: Any) -> bool:
    """A second parameter with a default, as in `blur(image, radius=2)`, counts only if that is None."""
    try:
        given = (signature := inspect.signature(function)).bind(None, None).arguments
    except (TypeError, ValueError):
        return False
    default = signature.parameters[list(given)[-1]].default
    return default is None or default is inspect.Parameter.empty


def mirrors(step: Any) -> bool:
    """Whether it is or holds torchvision's flip, which leaves a left keypoint the left one."""
    from .translation.containers import with_inner_steps

    kinds = (kind for each in with_inner_steps(step) for kind in type(each).__mro__)
    return any(kind.__name__ in _FLIPS and "torchvision" in kind.__module__ for kind in kinds)
