"""Published policies. RandAugment and TrivialAugmentWide have the same 14 changes."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from feedline import ops
from feedline.ops.fills import Fill
from feedline.ops.learned_policies import BY_DATASET
from feedline_daemon.common.hashing import derive
from feedline_daemon.imaging import kernel

from ..draws import dirichlet, fractions
from ..render.recording import Recording
from ..render.warp import Warp
from . import adjustments, steps
from .registry import implements
from .steps import Step
from .warps import source_maps

# The order is frozen, since a draw picks by position.
CHANGES = (
    *("Identity", "ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate"),
    *("Brightness", "Color", "Contrast", "Sharpness", "Posterize", "Solarize", "AutoContrast", "Equalize"),
)
_ENHANCEMENTS = ("Brightness", "Color", "Contrast", "Sharpness")
_AUGMIX_CHANGES = (*(name for name in CHANGES[1:] if name not in _ENHANCEMENTS), *_ENHANCEMENTS)
_TOP_MAGNITUDE = 9  # of AutoAugment and AugMix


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


@implements(ops.RandAugment)
def rand_augment(op: ops.RandAugment, images: Recording, keys: np.ndarray) -> None:
    limits = _Limits(0.3, 150 / 331 * images.sizes[:, ::-1], 30, 0.9, 4)
    changes, signs, _ = policy_draws(keys, op.num_ops, op.num_magnitude_bins)
    for change, sign in zip(changes, signs, strict=True):
        _record_round(op, images, limits, change, sign * op.magnitude)


@implements(ops.TrivialAugmentWide)
def trivial_augment_wide(op: ops.TrivialAugmentWide, images: Recording, keys: np.ndarray) -> None:
    changes, signs, magnitudes = policy_draws(keys, 1, op.num_magnitude_bins)
    _record_round(op, images, _Limits(0.99, 32, 135, 0.99, 6), changes[0], signs[0] * magnitudes[0])


def _record_round(
    op: ops.RandAugment | ops.TrivialAugmentWide,
    images: Recording,
    limits: _Limits,
    changes: np.ndarray,
    signed_magnitudes: np.ndarray,
) -> None:
    names = np.array(CHANGES)[changes]
    strengths = signed_magnitudes / (op.num_magnitude_bins - 1)
    maps = _maps(limits, names, strengths, images.sizes)
    is_warp = (changes >= CHANGES.index("ShearX")) & (changes <= CHANGES.index("Rotate"))
    warp = Warp(is_warp, images.sizes, images.sizes, maps, op.interpolation, cast(Fill, op.fill))

    def jitter(kind: int) -> Callable[[np.ndarray, float], np.ndarray]:
        return lambda pixels, strength: kernel.jitter(pixels, [(kind, 1 + limits.factor * strength)])

    by_name: dict[str, Callable[[np.ndarray, float], np.ndarray]] = {
        "Brightness": jitter(kernel.BRIGHTNESS),
        "Color": jitter(kernel.SATURATION),
        "Contrast": jitter(kernel.CONTRAST),
        "Sharpness": lambda pixels, strength: adjustments.sharpness(pixels, 1 + limits.factor * strength),
        "Posterize": lambda pixels, strength: adjustments.posterize(
            pixels, round(8 - limits.dropped_bits * abs(strength))
        ),
        "Solarize": lambda pixels, strength: adjustments.solarize(pixels, 255 * (1 - abs(strength))),
        "AutoContrast": lambda pixels, strength: adjustments.autocontrast(pixels),
        "Equalize": lambda pixels, strength: adjustments.equalize(pixels),
    }

    chosen = list(zip(map(by_name.get, names.tolist()), strengths.tolist(), strict=True))

    def change(row: int, pixels: np.ndarray) -> np.ndarray:
        adjustment, strength = chosen[row]
        return adjustment(pixels, strength) if adjustment else warp.pixels(row, pixels)

    with images.only(names != "Identity"):
        images.edit(change, [warp])


def _maps(limits: _Limits, names: np.ndarray, strengths: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    def strengths_of(*wanted: str) -> np.ndarray:
        return (names[:, None] == np.array(wanted)) * strengths[:, None]

    return source_maps(
        center=(names == "Rotate")[:, None] * sizes[:, ::-1] / 2,  # a shear holds the corner still
        degrees=-limits.degrees * strengths_of("Rotate")[:, 0],
        shift=np.trunc(limits.shift * strengths_of("TranslateX", "TranslateY")),
        shear=np.degrees(np.arctan(limits.shear * strengths_of("ShearX", "ShearY"))),
    )


def _amount(change: str, magnitude: int, sign_draw: float, shifts: Sequence[float], most_bits: int) -> float:
    """For AutoAugment and AugMix. `shifts` are the longest, as (y, x)."""
    strength = magnitude / _TOP_MAGNITUDE
    signed = -strength if sign_draw < 0.5 else strength
    if change in _ENHANCEMENTS:
        return 1 + 0.9 * signed
    if change.startswith("Translate"):
        return int(shifts[change == "TranslateX"] * signed)
    if change.startswith("Shear"):
        return 0.3 * signed
    if change == "Posterize":
        return most_bits - round(4 * strength)
    return {"Rotate": 30 * signed, "Solarize": 255 * (_TOP_MAGNITUDE - magnitude) / _TOP_MAGNITUDE}.get(
        change, 0
    )


def auto_augment_steps(op: ops.AutoAugment, sizes: np.ndarray, keys: np.ndarray) -> list[list[Step]]:
    """Draw 0 picks the pair, 1 and 2 decide on its changes, and 3 and 4 give their signs."""
    table, fill = BY_DATASET[op.policy], cast(Sequence[int], op.fill)
    return [
        [
            Step(change, _amount(change, magnitude, draws[3 + place], shifts, 8), op.interpolation, fill)
            for place, (change, p, magnitude) in enumerate(table[int(draws[0] * len(table))])
            if draws[1 + place] < p
        ]
        for draws, shifts in zip(fractions(keys, 5).tolist(), (150 / 331 * sizes).tolist(), strict=True)
    ]


@implements(ops.AutoAugment)
def auto_augment(op: ops.AutoAugment, images: Recording, keys: np.ndarray) -> None:
    steps.record(images, auto_augment_steps(op, images.sizes, keys))


def aug_mix_chain(op: ops.AugMix, sizes: np.ndarray, keys: np.ndarray) -> list[list[Step]]:
    """Draw 0 gives the depth; each step then takes one for its change, its magnitude and its sign."""
    changes = _AUGMIX_CHANGES if op.all_ops else _AUGMIX_CHANGES[: -len(_ENHANCEMENTS)]
    # torchvision makes a tensor of a Pillow image first.
    interpolation = steps.SOFT_EDGED if op.interpolation == "bilinear" else op.interpolation

    def step(shifts: Sequence[float], pick: float, magnitude: float, sign: float) -> Step:
        change = changes[int(pick * len(changes))]
        amount = _amount(change, int(magnitude * op.severity), sign, shifts, 4)
        return Step(change, amount, interpolation, cast(Sequence[int], op.fill))

    chains = []
    all_draws = fractions(keys, 1 + 3 * max(op.chain_depth, 3)).tolist()
    for draws, shifts in zip(all_draws, (sizes / 3).tolist(), strict=True):
        depth = op.chain_depth if op.chain_depth > 0 else 1 + int(3 * draws[0])
        chains.append([step(shifts, *draws[first : first + 3]) for first in range(1, 3 * depth, 3)])
    return chains


@implements(ops.AugMix)
def aug_mix(op: ops.AugMix, images: Recording, keys: np.ndarray) -> None:
    chains = [aug_mix_chain(op, images.sizes, derive(keys, 2 + chain)) for chain in range(op.mixture_width)]
    kept, changed = np.hsplit(dirichlet(derive(keys, 0), 2, op.alpha), 2)
    weights = np.hstack([kept, changed * dirichlet(derive(keys, 1), op.mixture_width, op.alpha)]).tolist()

    def mix(row: int, pixels: np.ndarray) -> np.ndarray:
        copies = (steps.run(chain[row], pixels.copy()) for chain in chains)
        return adjustments.weighted_sum(itertools.chain([pixels], copies), weights[row])

    images.edit(mix)


@implements(ops.ThreeAugment)
def three_augment(op: ops.ThreeAugment, images: Recording, keys: np.ndarray) -> None:
    def step(pick: float, radius: float) -> Step:
        return (Step("Color", 0.0), Step("Solarize", 128), Step("Blur", 0.1 + 1.9 * radius))[int(3 * pick)]

    steps.record(images, [[step(*draws)] for draws in fractions(keys, 2).tolist()])
