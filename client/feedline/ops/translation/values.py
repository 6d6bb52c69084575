"""Translators for the steps that change the values of pixels."""

import math
from typing import Any

from .. import arguments, color, erasing, tone
from ..base import Op
from .held import Held
from .registry import (
    ANY_FORM,
    UP_TO_UNIT,
    Invalid,
    OnFloats,
    Part,
    Untranslatable,
    both,
    is_v2,
    translates,
    v1,
    v2,
)

_LEAST_NOISE = 8 / 255  # whole levels would distort fainter noise
_SLACK = 1e-4  # in levels, for the rounding of floats


@translates(*both("ColorJitter", "color"), on=UP_TO_UNIT)
def _color_jitter(step: Any, held: Held) -> Op:
    return color.ColorJitter(step.brightness, step.contrast, step.saturation, step.hue)


@translates(v2("RandomPhotometricDistort", "color"), on=UP_TO_UNIT)
def _random_photometric_distort(step: Any, held: Held) -> Op:
    return color.RandomPhotometricDistort(step.brightness, step.contrast, step.saturation, step.hue, step.p)


@translates(*both("RandomGrayscale", "color"), on=UP_TO_UNIT)
def _random_grayscale(step: Any, held: Held) -> Op:
    return color.RandomGrayscale(step.p)


@translates(*both("Grayscale", "color"), on=UP_TO_UNIT)
def _grayscale(step: Any, held: Held) -> Op:
    if held.is_gray and step.num_output_channels != 1:
        raise Untranslatable("it follows a step that leaves one channel")
    return color.Grayscale(step.num_output_channels)


@translates(*both("RandomInvert", "color"), on=UP_TO_UNIT)
def _random_invert(step: Any, held: Held) -> Op:
    return tone.RandomInvert(step.p)


@translates(*both("RandomAutocontrast", "color"), on=UP_TO_UNIT)
def _random_autocontrast(step: Any, held: Held) -> Op:
    return tone.RandomAutocontrast(step.p)


@translates(*both("RandomAdjustSharpness", "color"), on=UP_TO_UNIT)
def _random_adjust_sharpness(step: Any, held: Held) -> Op:
    return tone.RandomAdjustSharpness(step.sharpness_factor, step.p)


@translates(v1("RandomEqualize"))
@translates(v2("RandomEqualize", "color"), on=UP_TO_UNIT)
def _random_equalize(step: Any, held: Held) -> Op:
    return tone.RandomEqualize(step.p)


@translates(v1("RandomPosterize"))
@translates(v2("RandomPosterize", "color"), on=UP_TO_UNIT)
def _random_posterize(step: Any, held: Held) -> Op:
    return tone.RandomPosterize(step.bits, step.p)


@translates(*both("RandomSolarize", "color"), on=UP_TO_UNIT)
def _random_solarize(step: Any, held: Held) -> Op:
    if held.has_floats and step.threshold > 1:
        raise Invalid(f"it gets floats in 0-1 here, so its threshold of {step.threshold} is too large")
    threshold = math.ceil(255 * step.threshold - _SLACK) if held.has_floats else step.threshold
    return color.RandomSolarize(threshold, step.p)


@translates(*both("GaussianBlur", "misc"), on=ANY_FORM)
def _gaussian_blur(step: Any, held: Held) -> Op:
    return color.GaussianBlur(step.kernel_size, step.sigma)


@translates(v2("GaussianNoise", "misc"), on=UP_TO_UNIT)
def _gaussian_noise(step: Any, held: Held) -> Op:
    if held.kind == "pillow":
        raise Invalid("it takes a tensor, and gets a Pillow image here; put v2.ToImage before it")
    if held.is_gray:
        raise Untranslatable("the op draws noise for three channels, and the image has one")
    if held.has_floats and (not step.clip or step.sigma < _LEAST_NOISE):
        raise Untranslatable("uint8 cannot hold noise that is so faint, or that is not clipped")
    return color.GaussianNoise(step.mean, step.sigma, step.clip)


@translates(*both("RandomErasing", "augment"), on=ANY_FORM)
def _random_erasing(step: Any, held: Held) -> Part:
    if held.kind == "pillow" and not is_v2(step):
        raise Invalid("it takes a tensor, and gets a Pillow image here; put it after ToTensor")
    value = "random" if step.value is None else step.value
    if not isinstance(value, str):
        if held.is_gray and len(arguments.items("its value", value, (1, 3), "one or three numbers")) > 1:
            raise Invalid("it has three values, and the image has one channel")
        levels = held.levels("its value", value)
        whole = tuple(map(round, levels))
        # Before the floats where it can be, so that a Normalize after it is still native.
        if held.form != "floats" and all(
            0 <= w <= 255 and abs(w - x) < _SLACK for w, x in zip(whole, levels, strict=True)
        ):
            return erasing.RandomErasing(step.p, step.scale, step.ratio, whole)
    if not held.has_floats:
        raise Untranslatable("it casts values to uint8 that are not levels; put it after Normalize")
    return OnFloats(erasing.RandomErasing(step.p, step.scale, step.ratio, value))
