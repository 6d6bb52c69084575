"""RandAugment and TrivialAugmentWide: the same 14 changes, over different ranges."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from feedline import ops

from . import adjust, kernel
from .draws import fractions
from .images import Images
from .warps import source_maps, warp

# The order is frozen, since a draw picks by position.
CHANGES = (
    *("Identity", "ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate"),
    *("Brightness", "Color", "Contrast", "Sharpness", "Posterize", "Solarize", "AutoContrast", "Equalize"),
)


@dataclass(frozen=True)
class _Limits:
    """What each change does at full strength."""

    shear: float
    shift: np.ndarray | float  # pixels, as (x, y)
    degrees: float
    factor: float
    dropped_bits: int


def policy_draws(keys: np.ndarray, rounds: int, bins: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each round and image: a position in CHANGES, a sign, and a random magnitude."""
    change, sign, magnitude = fractions(keys, 3 * rounds).reshape(len(keys), rounds, 3).T
    return (change * len(CHANGES)).astype(np.int64), np.where(sign < 0.5, -1, 1), np.floor(magnitude * bins)


def rand_augment(op: ops.RandAugment, images: Images, keys: np.ndarray) -> None:
    limits = _Limits(0.3, 150 / 331 * images.sizes[:, ::-1], 30, 0.9, 4)
    changes, signs, _ = policy_draws(keys, op.num_ops, op.num_magnitude_bins)
    for change, sign in zip(changes, signs, strict=True):
        _record_round(op, images, limits, change, sign * op.magnitude)


def trivial_augment_wide(op: ops.TrivialAugmentWide, images: Images, keys: np.ndarray) -> None:
    changes, signs, magnitudes = policy_draws(keys, 1, op.num_magnitude_bins)
    _record_round(op, images, _Limits(0.99, 32, 135, 0.99, 6), changes[0], signs[0] * magnitudes[0])


def _record_round(
    op: ops.RandAugment | ops.TrivialAugmentWide,
    images: Images,
    limits: _Limits,
    changes: np.ndarray,
    signed_magnitudes: np.ndarray,
) -> None:
    names = np.array(CHANGES)[changes]
    strengths = signed_magnitudes / (op.num_magnitude_bins - 1)
    warp_row = warp(_maps(limits, names, strengths, images.sizes), images.sizes, op.interpolation, op.fill)

    def jitter(kind: int) -> Callable[[np.ndarray, float], np.ndarray]:
        return lambda pixels, strength: kernel.jitter(pixels, [(kind, 1 + limits.factor * strength)])

    adjustments: dict[str, Callable[[np.ndarray, float], np.ndarray]] = {
        "Brightness": jitter(kernel.BRIGHTNESS),
        "Color": jitter(kernel.SATURATION),
        "Contrast": jitter(kernel.CONTRAST),
        "Sharpness": lambda pixels, strength: adjust.sharpness(pixels, 1 + limits.factor * strength),
        "Posterize": lambda pixels, strength: adjust.posterize(
            pixels, round(8 - limits.dropped_bits * abs(strength))
        ),
        "Solarize": lambda pixels, strength: adjust.solarize(pixels, 255 * (1 - abs(strength))),
        "AutoContrast": lambda pixels, strength: adjust.autocontrast(pixels),
        "Equalize": lambda pixels, strength: adjust.equalize(pixels),
    }

    def change(row: int, pixels: np.ndarray) -> np.ndarray:
        adjustment = adjustments.get(names[row])
        return adjustment(pixels, float(strengths[row])) if adjustment else warp_row(row, pixels)

    with images.only(names != "Identity"):
        images.edit(change)


def _maps(limits: _Limits, names: np.ndarray, strengths: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    def strengths_of(*wanted: str) -> np.ndarray:
        return (names[:, None] == np.array(wanted)) * strengths[:, None]

    return source_maps(
        center=(names == "Rotate")[:, None] * sizes[:, ::-1] / 2,  # a shear holds the corner still
        degrees=-limits.degrees * strengths_of("Rotate")[:, 0],
        shift=np.trunc(limits.shift * strengths_of("TranslateX", "TranslateY")),
        shear=np.degrees(np.arctan(limits.shear * strengths_of("ShearX", "ShearY"))),
    )
