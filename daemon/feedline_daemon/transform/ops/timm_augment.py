"""timm's policies: what each change makes of its magnitude, and the draws."""

import math
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from feedline import ops
from feedline.ops.timm_policy import Change, Policy
from feedline_daemon.common.hashing import derive

from ..draws import dirichlet, fractions, normal
from ..render.recording import Recording
from . import adjustments, steps
from .registry import implements
from .steps import Step

_FULL_MAGNITUDE = 10
_DRAWS_OF_A_CHANGE = 4  # whether it happens, its magnitude, its sign or radius, and its filter
_ENHANCEMENTS = ("Color", "Contrast", "Brightness", "Sharpness")


def _signed(amount: float, draw: float) -> float:
    return -amount if draw < 0.5 else amount


# From the magnitude in tenths and a draw, to the amount. A shift is still a share of its longest.
_AMOUNTS: dict[str, tuple[str, Callable[[float, float], float]]] = {
    **{name: (name, lambda level, _: 0) for name in ("AutoContrast", "Equalize", "Invert")},
    **{name: (name, lambda level, _: level * 1.8 + 0.1) for name in _ENHANCEMENTS},
    **{
        f"{name}Increasing": (name, lambda level, draw: max(0.1, 1 + _signed(level * 0.9, draw)))
        for name in _ENHANCEMENTS
    },
    "Posterize": ("Posterize", lambda level, _: min(int(level * 4), 8)),
    "PosterizeIncreasing": ("Posterize", lambda level, _: max(4 - int(level * 4), 0)),
    "PosterizeOriginal": ("Posterize", lambda level, _: min(int(level * 4) + 4, 8)),
    "Solarize": ("Solarize", lambda level, _: min(int(level * 256), 256)),
    "SolarizeIncreasing": ("Solarize", lambda level, _: max(256 - int(level * 256), 0)),
    "SolarizeAdd": ("SolarizeAdd", lambda level, _: min(int(level * 110), 128)),
    "Desaturate": ("Color", lambda level, _: 0.5 - 0.5 * min(level, 1)),
    "GaussianBlur": ("Blur", lambda level, _: 0.1 + 1.9 * min(level, 1)),
    "GaussianBlurRand": ("Blur", lambda level, draw: 0.1 + (2 * min(level, 1) - 0.1) * draw),
    "Rotate": ("Rotate", lambda level, draw: _signed(level * 30, draw)),
    **{name: (name, lambda level, draw: _signed(level * 0.3, draw)) for name in ("ShearX", "ShearY")},
    **{f"{name}{unit}": (name, _signed) for name in ("TranslateX", "TranslateY") for unit in ("", "Rel")},
}


@implements(ops.TimmAugment)
def timm_augment(op: ops.TimmAugment, images: Recording, keys: np.ndarray) -> None:
    policy = op.policy
    if not policy.width:
        steps.record(images, timm_steps(op, images.sizes, keys))
        return
    chains = [timm_steps(op, images.sizes, derive(keys, 2 + chain)) for chain in range(policy.width)]
    shares = dirichlet(derive(keys, 0), 2, policy.alpha)[:, 0].tolist()
    weights = dirichlet(derive(keys, 1), policy.width, policy.alpha).tolist()

    def mix(row: int, pixels: np.ndarray) -> np.ndarray:
        copies = (steps.run(chain[row], pixels.copy()) for chain in chains)
        if not policy.blended:
            return adjustments.blend(pixels, adjustments.weighted_sum(copies, weights[row]), shares[row])
        mixed, held = pixels.copy(), 1 - shares[row]
        for copy, weight in zip(copies, weights[row], strict=True):
            held += (added := weight * shares[row])
            mixed = adjustments.blend(mixed, copy, added and added / held)
        return mixed

    images.edit(mix)


def timm_steps(op: ops.TimmAugment, sizes: np.ndarray, keys: np.ndarray) -> list[list[Step]]:
    """For each image, the changes of all its rounds."""
    policy = op.policy
    most_rounds = 3 if policy.rounds is None else policy.rounds
    for_picks = len(policy.weights) if policy.weights else most_rounds
    shape = (most_rounds, max(map(len, policy.choices)), _DRAWS_OF_A_CHANGE)
    draws = fractions(keys, 1 + for_picks + math.prod(shape))
    picks = _picks(policy, draws[:, 1 : 1 + for_picks])[:, :most_rounds].tolist()
    if policy.rounds is None:
        picks = [each[: 1 + int(3 * draw)] for each, draw in zip(picks, draws[:, 0].tolist(), strict=True)]
    rest = draws[:, 1 + for_picks :].reshape(len(keys), *shape).tolist()
    return [
        [
            _step(op, change, size, *numbers[1:])
            for pick, of_round in zip(picked, of_image, strict=False)
            for change, numbers in zip(policy.choices[pick], of_round, strict=False)
            if numbers[0] < change.p
        ]
        for picked, of_image, size in zip(picks, rest, sizes.tolist(), strict=True)
    ]


def _picks(policy: Policy, draws: np.ndarray) -> np.ndarray:
    if not policy.weights:
        return (draws * len(policy.choices)).astype(np.int64)
    # Ordering by weight over an exponential variate is drawing by weight without replacement.
    return np.argsort(np.array(policy.weights) / np.log(draws.clip(2.0**-53)), axis=1, kind="stable")


def _step(
    op: ops.TimmAugment, change: Change, size: Sequence[int], spread: float, draw: float, filter_draw: float
) -> Step:
    magnitude = change.magnitude
    if change.deviation == math.inf:
        magnitude *= spread
    elif change.deviation:
        magnitude += change.deviation * normal(spread)
    name, amount_of = _AMOUNTS[change.name]
    amount = amount_of(max(0.0, min(magnitude, change.ceiling)) / _FULL_MAGNITUDE, draw)
    if change.name.endswith("Rel"):
        amount = amount * op.translate_pct * size[name == "TranslateX"]
    elif name.startswith("Translate"):
        amount *= op.translate_const
    interpolation = op.interpolation
    if interpolation == "random":
        interpolation = "bilinear" if filter_draw < 0.5 else "bicubic"
    return Step(name, amount, interpolation, cast(Sequence[int], op.fill))
