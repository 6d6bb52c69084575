"""Translators for crops, padding, resizing, flips and warps."""

from typing import Any

from .. import arguments, crops, timm_crops, warps
from ..base import Op
from .conversions import TIMM, converted, normalize
from .fills import fill_of, padding_fill
from .held import Held
from .registry import ANY_FORM, Part, Untranslatable, both, is_v2, translates


def resampling(step: Any, held: Held) -> dict[str, Any]:
    """The arguments `interpolation` and `antialias`."""
    antialias = held.kind == "pillow" or getattr(step, "antialias", True) is True
    given = step.interpolation if isinstance(step.interpolation, list | tuple) else [step.interpolation]
    names = [arguments.filter_name(type(step).__name__, each) for each in given]
    for name in () if held.kind == "pillow" else names:
        if name == "nearest":
            raise Untranslatable("on a tensor, 'nearest' is half a pixel off; 'nearest-exact' is native")
        if name in ("box", "hamming") or (name == "lanczos" and not (is_v2(step) and antialias)):
            raise Untranslatable(f"torchvision has no such {name!r} for tensors")
        if name in ("bicubic", "lanczos") and held.has_floats:
            raise Untranslatable(
                f"on floats, {name!r} overshoots black and white; put it before the step that makes them"
            )
    return {"interpolation": names[0] if len(names) == 1 else names, "antialias": antialias}


def warp_filter(step: Any, held: Held) -> str:
    name = arguments.warp_filter_name(type(step).__name__, step.interpolation)
    if name == "bicubic" and held.kind != "pillow":
        raise Untranslatable("torchvision has no bicubic warp for tensors")
    return name


@translates(*both("RandomHorizontalFlip", "geometry"), *both("RandomVerticalFlip", "geometry"), on=ANY_FORM)
def _flip(step: Any, held: Held) -> Any:
    return getattr(crops, type(step).__name__)(step.p)


@translates(*both("Resize", "geometry"), on=ANY_FORM)
def _resize(step: Any, held: Held) -> Op:
    return crops.Resize(step.size, max_size=step.max_size, **resampling(step, held))


@translates(*both("RandomResizedCrop", "geometry"), TIMM + "RandomResizedCropAndInterpolation", on=ANY_FORM)
def _random_resized_crop(step: Any, held: Held) -> Op:
    return crops.RandomResizedCrop(step.size, step.scale, step.ratio, **resampling(step, held))


def _may_pad(size: Any, held: Held) -> bool:
    sides = arguments.height_and_width("its size", size)
    return any(side > least for side, least in zip(sides, held.least_size, strict=True))


@translates(*both("CenterCrop", "geometry"), on=ANY_FORM)
def _center_crop(step: Any, held: Held) -> Op:
    if any(held.mean) and _may_pad(step.size, held):
        raise Untranslatable("it would pad a small image with the mean colour; put it before Normalize")
    return crops.CenterCrop(step.size)


@translates(*both("RandomCrop", "geometry"), on=ANY_FORM)
def _random_crop(step: Any, held: Held) -> Op:
    padding = step.padding
    if is_v2(step) and padding:
        left, right, top, bottom = padding
        padding = left, top, right, bottom
    fill = padding_fill(step, held) if padding or step.pad_if_needed else 0
    return crops.RandomCrop(step.size, padding, step.pad_if_needed, fill, step.padding_mode)


@translates(*both("Pad", "geometry"), on=ANY_FORM)
def _pad(step: Any, held: Held) -> Op:
    return crops.Pad(step.padding, padding_fill(step, held), step.padding_mode)


@translates(*both("RandomRotation", "geometry"), on=ANY_FORM)
def _random_rotation(step: Any, held: Held) -> Op:
    interpolation, fill = warp_filter(step, held), fill_of(step, held)
    if step.expand and step.center is not None:
        raise Untranslatable("it has both expand and a center")
    return warps.RandomRotation(step.degrees, interpolation, step.expand, step.center, fill)


@translates(*both("RandomAffine", "geometry"), on=ANY_FORM)
def _random_affine(step: Any, held: Held) -> Op:
    interpolation, fill = warp_filter(step, held), fill_of(step, held)
    return warps.RandomAffine(
        step.degrees, step.translate, step.scale, step.shear, interpolation, fill, step.center
    )


@translates(TIMM + "ResizeKeepRatio", on=ANY_FORM)
def _resize_keep_ratio(step: Any, held: Held) -> Op:
    scaling = step.random_scale_prob, step.random_scale_range, step.random_scale_area
    stretching = step.random_aspect_prob, step.random_aspect_range
    interpolation = resampling(step, held)["interpolation"]
    return timm_crops.ResizeKeepRatio(step.size, step.longest, interpolation, *scaling, *stretching)


@translates(TIMM + "CenterCropOrPad", TIMM + "RandomCropOrPad", on=ANY_FORM)
def _crop_or_pad(step: Any, held: Held) -> Op:
    is_random = type(step).__name__ == "RandomCropOrPad"
    return timm_crops.CropOrPad(step.size, is_random, padding_fill(step, held), step.padding_mode)


@translates(TIMM + "TrimBorder", on=ANY_FORM)
def _trim_border(step: Any, held: Held) -> Op:
    return timm_crops.TrimBorder(step.border_size)


@translates("torchvision.transforms._presets.ImageClassification")
def _classification_preset(step: Any, held: Held) -> list[Part]:
    """What `weights.transforms()` returns."""
    tensor = held.but(kind="tensor", least_size=(1, 1))
    return [
        normalize(step, converted(tensor, "float32", scale=True)),
        crops.Resize(step.resize_size, **resampling(step, held)),
        crops.CenterCrop(step.crop_size),
    ]
