"""What a policy has drawn for one image: a list of changes with their amounts, which run as one edit."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from feedline_daemon.imaging import kernel

from ..render.recording import Recording, as_fill
from ..render.warp import Warp, from_middle
from . import adjustments

# Bilinear as torch's is on tensors, where the image's outline is blended with the fill.
SOFT_EDGED = "soft-edged"


class Step(NamedTuple):
    """`amount` is what Pillow would get: a factor, bits, a level, a radius, degrees, a slope or pixels."""

    change: str
    amount: float = 0.0
    # Only for warps.
    filter: str = "nearest"
    fill: Sequence[int] = (0, 0, 0)


def _jitter(kind: int) -> Callable[[np.ndarray, float], np.ndarray]:
    return lambda pixels, factor: kernel.jitter(pixels, [(kind, factor)])


_ADJUSTMENTS: dict[str, Callable[[np.ndarray, float], np.ndarray]] = {
    "Brightness": _jitter(kernel.BRIGHTNESS),
    "Color": _jitter(kernel.SATURATION),
    "Contrast": _jitter(kernel.CONTRAST),
    "Sharpness": adjustments.pillow_sharpness,
    "Posterize": adjustments.posterize,
    "Solarize": adjustments.solarize,
    "SolarizeAdd": adjustments.solarize_add,
    "Blur": kernel.blur,
    "AutoContrast": lambda pixels, _: adjustments.autocontrast(pixels),
    "Equalize": lambda pixels, _: adjustments.equalize(pixels),
    "Invert": lambda pixels, _: adjustments.invert(pixels),
}


def record(images: Recording, steps: Sequence[Sequence[Step]]) -> None:
    """`steps` has a list for each row. A row whose list is empty stays on the single pass."""
    with images.only(np.array([bool(each) for each in steps], bool)):
        images.edit(lambda row, pixels: run(steps[row], pixels), _warps(steps, images.sizes))


def _warps(steps: Sequence[Sequence[Step]], sizes: np.ndarray) -> Iterator[Warp]:
    """For each place in the lists, one for each filter that a row has there."""
    for place in range(max(map(len, steps))):
        found: dict[tuple[str, Sequence[int]], tuple[np.ndarray, np.ndarray]] = {}
        for row, step in ((row, each[place]) for row, each in enumerate(steps) if place < len(each)):
            if step.change not in _ADJUSTMENTS and step.amount:
                if (key := (step.filter, step.fill)) not in found:
                    found[key] = np.zeros(len(steps), bool), np.tile(np.eye(2, 3), (len(steps), 1, 1))
                rows, maps = found[key]
                rows[row] = True
                maps[row].flat = _coefficients(step.change, step.amount, *sizes[row].tolist())
        for (filter_name, fill), (rows, maps) in found.items():
            yield Warp(rows, sizes, sizes, from_middle(maps), filter_name, as_fill(fill), as_pillow=True)


def run(steps: Iterable[Step], pixels: np.ndarray) -> np.ndarray:
    """It may overwrite `pixels`."""
    for step in steps:
        adjustment = _ADJUSTMENTS.get(step.change)
        pixels = adjustment(pixels, step.amount) if adjustment else _warp(step, pixels)
    return pixels


def _warp(step: Step, pixels: np.ndarray) -> np.ndarray:
    if not step.amount:
        return pixels
    height, width, _ = pixels.shape
    a, b, c, d, e, f = coefficients = _coefficients(step.change, step.amount, height, width)
    if step.change.startswith("Translate") and step.amount % 1 == 0:
        return kernel.warp(pixels, coefficients, (height, width), "nearest", step.fill)  # as any filter
    if step.filter != SOFT_EDGED:
        return kernel.warp(pixels, coefficients, (height, width), step.filter, step.fill)
    # OpenCV counts from the middle of the first pixel.
    matrix = np.array([[a, b, c + (a + b - 1) / 2], [d, e, f + (d + e - 1) / 2]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(pixels, matrix, (width, height), flags=flags, borderValue=step.fill)


def _coefficients(change: str, amount: float, height: int, width: int) -> tuple[float, ...]:
    """From a result's point to its source. A shear holds the corner still, and a turn the centre."""
    if change == "Rotate":
        angle = math.radians(amount % 360)
        cos, sin, x, y = round(math.cos(angle), 15), round(math.sin(angle), 15), width / 2, height / 2
        return cos, -sin, sin * y - cos * x + x, sin, cos, -sin * x - cos * y + y
    coefficients = [1.0, 0.0, 0.0, 0.0, 1.0, 0.0]
    coefficients[{"ShearX": 1, "TranslateX": 2, "ShearY": 3, "TranslateY": 5}[change]] = amount
    return tuple(coefficients)
