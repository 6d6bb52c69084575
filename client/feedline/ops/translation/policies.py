"""Translators for torchvision's augmentation policies."""

from typing import Any

from .. import policies
from ..base import Op
from .by_type import key_of
from .fills import fill_levels, fill_of
from .geometry import warp_filter
from .held import Held
from .registry import UP_TO_UNIT, Untranslatable, is_v2, translates, v1, v2


def _classes(name: str) -> tuple[str, str]:
    return v1(name, "autoaugment"), v2(name, "auto_augment")


def _warping(step: Any, held: Held, changes: int = 14) -> dict[str, Any]:
    """The arguments `interpolation` and `fill`, for a policy that has that many `changes`."""
    if held.has_floats and not is_v2(step):
        raise Untranslatable("torchvision's v1 has some of its changes only for uint8")
    if is_v2(step) and ("_AUGMENTATION_SPACE" in vars(step) or len(step._AUGMENTATION_SPACE) != changes):
        raise Untranslatable("its set of changes has been edited")
    # v2's policies take no masks, so one colour for all inputs was not meant as an id.
    fill = fill_of if is_v2(step) and key_of(step._fill, "mask") else fill_levels
    return {"interpolation": warp_filter(step, held), "fill": fill(step, held)}


@translates(*_classes("RandAugment"), on=UP_TO_UNIT)
def _rand_augment(step: Any, held: Held) -> Op:
    return policies.RandAugment(step.num_ops, step.magnitude, step.num_magnitude_bins, **_warping(step, held))


@translates(*_classes("TrivialAugmentWide"), on=UP_TO_UNIT)
def _trivial_augment_wide(step: Any, held: Held) -> Op:
    return policies.TrivialAugmentWide(step.num_magnitude_bins, **_warping(step, held))


@translates(*_classes("AutoAugment"), on=UP_TO_UNIT)
def _auto_augment(step: Any, held: Held) -> Op:
    if (step._policies if is_v2(step) else step.policies) != step._get_policies(step.policy):
        raise Untranslatable("its policy has been edited")
    return policies.AutoAugment(step.policy, **_warping(step, held))


@translates(*_classes("AugMix"), on=UP_TO_UNIT)
def _aug_mix(step: Any, held: Held) -> Op:
    chains = step.severity, step.mixture_width, step.chain_depth, step.alpha, step.all_ops
    return policies.AugMix(*chains, **_warping(step, held, changes=13))
