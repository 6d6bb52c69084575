"""From the name of another library's class to the function that translates its objects."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any, TypeVar

from ..base import Op
from .held import Held

# Sets of `Held.form`.
PILLOW = ("pillow",)
UINT8 = (*PILLOW, "uint8")
UP_TO_UNIT = (*UINT8, "unit")
ANY_FORM = (*UP_TO_UNIT, "floats")

_LIBRARIES = ("torch", "torchvision", "timm")
_CONTAINERS = ("Compose", "RandomApply", "RandomChoice", "RandomOrder")
# Classes that users copy from torchvision's reference scripts. A copy may have been changed.
_COPIED = ("FixedSizeCrop", "PadIfSmaller")
_METHODS = ("__call__", "forward", "transform", "get_params", "make_params")


class Untranslatable(Exception):
    """The step runs in Python. The message is the reason, such as "its padding is negative"."""


class Invalid(Untranslatable):
    """The original would raise an error on what is held, so the transform is refused if that is certain."""


@dataclass(frozen=True)
class OnFloats:
    """An op whose arguments are in the units of the floats, so that these must be written before it."""

    op: Op


# An op works on the uint8 levels, before any floats that are held. A Held is what the step converts to.
Part = Op | OnFloats | Held
Translator = Callable[[Any, Held], Part | Sequence[Part]]
T = TypeVar("T", bound=Translator)

TRANSLATORS: dict[str, tuple[Translator, tuple[str, ...]]] = {}


def translates(*classes: str, on: tuple[str, ...] = UINT8) -> Callable[[T], T]:
    """Register `translator(step, held)` for classes named as "module.Class", and for the forms in `on`.

    The step stays in Python on another form, and if the translator raises Untranslatable or UsageError.
    """

    def register(translator: T) -> T:
        TRANSLATORS.update(dict.fromkeys(classes, (translator, on)))
        return translator

    return register


def v1(name: str, module: str = "transforms") -> str:
    return f"torchvision.transforms.{module}.{name}"


def v2(name: str, module: str) -> str:
    return f"torchvision.transforms.v2._{module}.{name}"


def both(name: str, module: str) -> tuple[str, str]:
    """`module` is that of v2."""
    return v1(name), v2(name, module)


def is_v2(step: object) -> bool:
    return type(step).__module__.startswith("torchvision.transforms.v2")


def full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def original_class(step: object) -> str | None:
    """The full name of its class, if it behaves as torch, torchvision or timm wrote it."""
    kind = type(step)
    if (
        not _is_library(kind.__module__)
        or getattr(sys.modules.get(kind.__module__), kind.__name__, 0) is not kind
    ):
        return None
    own = getattr(step, "__dict__", {})
    has_hooks = own.get("_forward_hooks") or own.get("_forward_pre_hooks")
    if has_hooks or any(callable(getattr(kind, name, None)) for name in own):
        return None
    methods = (getattr(kind, name) for name in {*_METHODS, *vars(kind)} & set(dir(kind)))
    homes = (method.__globals__ for method in methods if isinstance(method, FunctionType))
    return full_name(kind) if all(_is_library(home.get("__name__", "")) for home in homes) else None


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES


def parts_of(step: object, held: Held) -> Sequence[Part]:
    """Raises Untranslatable, with no message for the user's own function or class."""
    if (name := original_class(step)) not in TRANSLATORS:
        raise Untranslatable(_why_unknown(step))
    translator, forms = TRANSLATORS[str(name)]
    if held.form not in forms:
        if not held.has_floats:
            raise Untranslatable(
                f"it is native only on {'a Pillow image' if 'pillow' in forms else 'floats'}"
            )
        raise Untranslatable("it is not native on these floats: put it before the step that makes them")
    parts = translator(step, held)
    return parts if isinstance(parts, Sequence) else [parts]


def _why_unknown(step: object) -> str:
    kind = type(step)
    native = {*TRANSLATORS, *(name for each in _CONTAINERS for name in both(each, "container"))}
    parent = next((each for each in kind.__mro__[1:] if full_name(each) in native), None)
    if _is_library(kind.__module__) and not original_class(step):
        return "it has a hook or a replaced method"
    if kind.__name__ in _COPIED:
        return f"it is your own class; ops.{kind.__name__} is the native one"
    if parent:
        return f"it is a subclass of {parent.__name__}, and may behave otherwise"
    return "feedline has no such op" if _is_library(kind.__module__) else ""
