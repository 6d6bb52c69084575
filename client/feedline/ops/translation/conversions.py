"""Translators for the steps that change what is held and leave the picture alone."""

import sys
from typing import Any

from .. import arguments
from ..floats import dtype_name
from .by_type import entry_for, for_held_type, key_of
from .held import Held
from .registry import ANY_FORM, Invalid, Untranslatable, both, is_v2, original_class, translates, v1, v2

TIMM = "timm.data.transforms."
_UNSCALED = (1 / 255,) * 3  # the `std` of floats in 0-255
_TENSOR_FIRST = "it takes a tensor, and gets a Pillow image here; put ToTensor or v2.ToImage before it"


def _check_is_pillow(step: Any, held: Held) -> None:
    if held.kind != "pillow" and not is_v2(step) and not type(step).__name__.startswith("Maybe"):
        raise Invalid("it takes a Pillow image, and gets a tensor here; leave it out")


@translates(v2("Identity", "misc"), "torch.nn.modules.linear.Identity", on=ANY_FORM)
def _identity(step: Any, held: Held) -> Held:
    return held


@translates(v2("RGB", "color"), on=ANY_FORM)
def _rgb(step: Any, held: Held) -> Held:
    if held.is_gray:
        raise Untranslatable("it follows a step that leaves one channel; use Grayscale(3) for both")
    return held


@translates(v1("ToTensor"), v2("ToTensor", "deprecated"), TIMM + "MaybeToTensor", on=ANY_FORM)
def _to_tensor(step: Any, held: Held) -> Held:
    _check_is_pillow(step, held)
    if held.kind != "pillow":
        return held
    return converted(held.but(kind="tensor"), sys.modules["torch"].get_default_dtype(), scale=True)


@translates(*both("PILToTensor", "type_conversion"), TIMM + "MaybePILToTensor", on=ANY_FORM)
def _pil_to_tensor(step: Any, held: Held) -> Held:
    _check_is_pillow(step, held)
    return held.but(kind="tensor") if held.kind == "pillow" else held


@translates(TIMM + "ToTensor", on=ANY_FORM)
def _to_unscaled_tensor(step: Any, held: Held) -> Held:
    _check_is_pillow(step, held)
    return converted(held.but(kind="tensor"), step.dtype, scale=False)


@translates(TIMM + "ToNumpy", on=("pillow",))
def _to_numpy(step: Any, held: Held) -> Held:
    return held.but(kind="array")


@translates(v2("ToImage", "type_conversion"), on=ANY_FORM)
def _to_image(step: Any, held: Held) -> Held:
    return held.but(kind="tv_tensor")


@translates(v2("ToPureTensor", "type_conversion"), on=ANY_FORM)
def _to_pure_tensor(step: Any, held: Held) -> Held:
    return held.but(kind="tensor") if held.kind == "tv_tensor" else held


@translates(*both("ToPILImage", "type_conversion"), on=("pillow", "uint8", "unit"))
def _to_pillow(step: Any, held: Held) -> Held:
    """As a first step, it was written for a dataset that gives arrays."""
    if step.mode not in (None, "L" if held.is_gray else "RGB"):
        raise Untranslatable(f"its mode is {step.mode!r}")
    return held.as_uint8().but(kind="pillow")


@translates(v2("ToDtype", "misc"), on=ANY_FORM)
def _to_dtype(step: Any, held: Held) -> Held:
    if isinstance(step.dtype, dict):
        _check_point_types(step.dtype)
        held = held.but(mask_type=mask_type_after(step, held))
    if held.kind == "pillow":
        return held
    dtype = for_held_type(step.dtype, held) if isinstance(step.dtype, dict) else step.dtype
    return held if dtype is None else converted(held, dtype, scale=step.scale)


def _check_point_types(dtypes: dict[Any, Any]) -> None:
    for kind in ("boxes", "keypoints"):
        if (key := key_of(dtypes, kind)) and (name := dtype_name(dtypes[key])) not in (None, "float32"):
            raise Untranslatable(f"it gives {name} {kind}, where ops keep float32")


def mask_type_after(step: Any, held: Held) -> str | None:
    """Also for a step in Python, whose masks are read back as ids."""
    is_by_type = original_class(step) == v2("ToDtype", "misc") and isinstance(step.dtype, dict)
    dtype = entry_for(step.dtype, "mask") if is_by_type else None
    return held.mask_type if dtype is None else str(dtype_name(dtype))


@translates(*both("ConvertImageDtype", "misc"), on=ANY_FORM)
def _convert_image_dtype(step: Any, held: Held) -> Held:
    if held.kind != "pillow":
        return converted(held, step.dtype, scale=True)
    if not is_v2(step):
        raise Invalid(_TENSOR_FIRST)
    return held


def converted(held: Held, dtype: object, *, scale: bool) -> Held:
    if (name := dtype_name(dtype)) == held.dtype:
        return held
    if name in ("float32", "float16"):
        return held.but(dtype=name) if scale or held.has_floats else held.but(dtype=name, std=_UNSCALED)
    if name != "uint8":
        raise Untranslatable(f"it gives {name}, where ops give uint8, float32 or float16")
    if any(held.mean) or held.std != (held.as_uint8().std if scale else _UNSCALED):
        raise Untranslatable("it makes uint8 of floats that are in other units")
    return held.as_uint8()


@translates(*both("Normalize", "misc"), on=ANY_FORM)
def normalize(step: Any, held: Held) -> Held:
    if held.kind == "pillow":
        raise Invalid("it takes a float tensor, and gets a Pillow image here; put ToTensor before it")
    if not held.has_floats:
        raise Invalid(
            "it takes floats, and gets uint8 here; put v2.ToDtype(torch.float32, scale=True) before it"
        )
    given = [
        arguments.items(f"its {name}", getattr(step, name), (1, 3), "one or three numbers")
        for name in ("mean", "std")
    ]
    if held.is_gray and max(map(len, given)) > 1:
        raise Untranslatable("it has three values, and the image has one channel")
    means, stds = (tuple(map(float, values)) * (3 // len(values)) for values in given)
    mean = tuple(old + new * unit for old, new, unit in zip(held.mean, means, held.std, strict=True))
    std = tuple(old * new for old, new in zip(held.std, stds, strict=True))
    if min(mean) < 0 or min(std) <= 0 or max(mean + std) > 1:
        raise Untranslatable("its mean or std lies outside the range of the pixels")
    return held.but(mean=mean, std=std)
