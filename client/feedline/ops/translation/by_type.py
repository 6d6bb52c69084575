"""v2 takes some arguments as a dict from the exact type of the input."""

from typing import Any

from .held import Held
from .registry import Untranslatable

# Each type's library and name. The first three are the values of `Held.kind`.
_TYPES = {
    "pillow": ("PIL", "Image"),
    "tensor": ("torch", "Tensor"),
    "tv_tensor": ("torchvision", "Image"),
    "mask": ("torchvision", "Mask"),
    "boxes": ("torchvision", "BoundingBoxes"),
    "keypoints": ("torchvision", "KeyPoints"),
}


def key_of(choices: object, kind: str) -> type | None:
    for key in choices if isinstance(choices, dict) else ():
        if isinstance(key, type) and (key.__module__.partition(".")[0], key.__name__) == _TYPES[kind]:
            return key
    return None


def entry_for(choices: dict[Any, Any], kind: str) -> Any:
    """None if it has none. v2 never asks a defaultdict for its default."""
    return choices.get(key_of(choices, kind) or "others")


def for_held_type(choices: dict[Any, Any], held: Held) -> Any:
    if not key_of(choices, held.kind) and "others" not in choices:
        raise Untranslatable("its dict has no entry for what it gets")
    return entry_for(choices, held.kind)
