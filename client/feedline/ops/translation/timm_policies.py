"""Translators for timm's augmentation policies and its RandomErasing."""

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any

from .. import arguments
from ..base import Op
from ..erasing import TimmErasing
from ..timm_augment import TimmAugment
from ..timm_policy import Change, Policy
from .held import Held
from .registry import PILLOW, OnFloats, Part, Untranslatable, original_class, translates

_MODULE = "timm.data.auto_augment"
_ENHANCEMENTS = ("Color", "Contrast", "Brightness", "Sharpness")
# For each change, the names of timm's function for it and of the one that gives that its amount.
_FUNCTIONS: dict[str, tuple[str, str | None]] = {
    "AutoContrast": ("auto_contrast", None),
    "Equalize": ("equalize", None),
    "Invert": ("invert", None),
    **{name: (name.lower(), "enhance") for name in _ENHANCEMENTS},
    **{f"{name}Increasing": (name.lower(), "enhance_increasing") for name in _ENHANCEMENTS},
    "Posterize": ("posterize", "posterize"),
    "PosterizeIncreasing": ("posterize", "posterize_increasing"),
    "PosterizeOriginal": ("posterize", "posterize_original"),
    "Solarize": ("solarize", "solarize"),
    "SolarizeIncreasing": ("solarize", "solarize_increasing"),
    "SolarizeAdd": ("solarize_add", "solarize_add"),
    "Desaturate": ("desaturate", "minmax"),
    "GaussianBlur": ("gaussian_blur", "minmax"),
    "GaussianBlurRand": ("gaussian_blur_rand", "minmax"),
    "Rotate": ("rotate", "rotate"),
    **{f"Shear{axis}": (f"shear_{axis.lower()}", "shear") for axis in "XY"},
    **{f"Translate{axis}": (f"translate_{axis.lower()}_abs", "translate_abs") for axis in "XY"},
    **{f"Translate{axis}Rel": (f"translate_{axis.lower()}_rel", "translate_rel") for axis in "XY"},
}
_BOUND = {"Desaturate": {"min_val": 0.5, "max_val": 1.0}, "GaussianBlur": {"min_val": 0.1, "max_val": 2.0}}


@translates(f"{_MODULE}.RandAugment", on=PILLOW)
def _rand_augment(step: Any, held: Held) -> Op:
    weights = None if step.choice_weights is None else tuple(step.choice_weights)
    return _augment([[op] for op in step.ops], held, rounds=step.num_layers, weights=weights)


@translates(f"{_MODULE}.AutoAugment", on=PILLOW)
def _auto_augment(step: Any, held: Held) -> Op:
    return _augment(step.policy, held)


@translates(f"{_MODULE}.AugMixAugment", on=PILLOW)
def _aug_mix(step: Any, held: Held) -> Op:
    if step.width < 1:
        raise Untranslatable("it has no chains to mix")
    mixing = {"width": step.width, "alpha": step.alpha, "blended": bool(step.blended)}
    return _augment([[op] for op in step.ops], held, rounds=step.depth if step.depth > 0 else None, **mixing)


@translates(f"{_MODULE}.AugmentOp", on=PILLOW)
def _augment_op(step: Any, held: Held) -> Op:
    return _augment([[step]], held)


def _augment(choices: Sequence[Sequence[Any]], held: Held, **policy: Any) -> TimmAugment:
    changes = tuple(tuple(map(_change, choice)) for choice in choices)
    settings = [_hparams(op, held) for choice in choices for op in choice]
    if not settings or any(each != settings[0] for each in settings):
        raise Untranslatable("its changes do not share one fill, interpolation and longest shift")
    return TimmAugment(Policy(changes, **policy), **settings[0])


def _change(op: Any) -> Change:
    if (
        original_class(op) != f"{_MODULE}.AugmentOp"
        or op.name not in _FUNCTIONS
        or not _has_own_functions(op)
    ):
        raise Untranslatable(f"its change {getattr(op, 'name', op)} is not as timm wrote it")
    return Change(op.name, op.prob, op.magnitude, max(op.magnitude_std, 0), op.magnitude_max or 10)


def _has_own_functions(op: Any) -> bool:
    function, amount = _FUNCTIONS[op.name]
    level_fn, bound = op.level_fn, {}
    if type(level_fn) is functools.partial and not level_fn.args:
        bound, level_fn = op.level_fn.keywords, op.level_fn.func
    has_level_fn = _is_timms(level_fn, f"_{amount}_level_to_arg") if amount else level_fn is None
    return _is_timms(op.aug_fn, function) and has_level_fn and bound == _BOUND.get(op.name, {})


def _is_timms(function: Any, name: str) -> bool:
    """A wrapper can copy a function's name and module, but not its globals."""
    home = getattr(function, "__globals__", None)
    return home is vars(sys.modules[_MODULE]) and function.__code__.co_name == name


def _hparams(op: Any, held: Held) -> dict[str, Any]:
    """As TimmAugment's arguments."""
    if op.kwargs.keys() != {"fillcolor", "resample"}:
        raise Untranslatable("it passes other arguments to Pillow than a fill and a filter")
    # Pillow reads a lone number as a packed colour, unless the image is gray.
    counts, wanted = ((1,), "one level") if held.is_gray else ((3,), "three levels")
    fill = op.kwargs["fillcolor"]
    levels = None if fill is None else arguments.items("its img_mean", fill, counts, wanted)
    resample = arguments.items("its interpolation", op.kwargs["resample"], (1, 2), "one filter or two")
    filters = sorted({arguments.warp_filter_name("timm", each) for each in resample})
    if len(filters) > 1 and filters != ["bicubic", "bilinear"]:
        raise Untranslatable("it draws from other filters than bilinear and bicubic")
    return {
        "fill": arguments.fill_color("its img_mean", levels),
        "interpolation": "random" if len(filters) > 1 else filters[0],
        **{name: op.hparams[name] for name in ("translate_const", "translate_pct") if name in op.hparams},
    }


@translates("timm.data.random_erasing.RandomErasing", on=("unit", "floats"))
def _random_erasing(step: Any, held: Held) -> Part:
    """Its `num_splits` is only for whole batches, and its `device` only says where the noise is made."""
    least, most = map(math.exp, step.log_aspect_ratio)
    mode = "pixel" if step.per_pixel else "rand" if step.rand_color else "const"
    areas, counts = (step.min_area, step.max_area), (step.min_count, step.max_count)
    return OnFloats(TimmErasing(step.probability, *areas, least, most, mode, *counts))
