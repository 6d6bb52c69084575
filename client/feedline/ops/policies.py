"""Published policies, which choose among their own changes."""

from dataclasses import dataclass

from ..protocol import checks
from . import arguments, fills
from .base import Op
from .fills import FillArgument, Filling
from .learned_policies import BY_DATASET

__all__ = ["AugMix", "AutoAugment", "RandAugment", "ThreeAugment", "TrivialAugmentWide"]

MAX_ROUNDS = 16
_MAX_BINS = 1000


@dataclass(frozen=True)
class RandAugment(Filling):
    """Apply `num_ops` of 14 changes, each picked evenly, at strength `magnitude` of `num_magnitude_bins`."""

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: str = "nearest"
    fill: FillArgument = None

    def __post_init__(self) -> None:
        bins = checks.integer("RandAugment's num_magnitude_bins", self.num_magnitude_bins, 2, _MAX_BINS)
        self._store(
            num_ops=checks.integer("RandAugment's num_ops", self.num_ops, 0, MAX_ROUNDS),
            magnitude=checks.integer("RandAugment's magnitude", self.magnitude, 0, bins - 1),
            num_magnitude_bins=bins,
            interpolation=arguments.warp_filter_name("RandAugment", self.interpolation),
            fill=fills.checked("RandAugment's fill", self.fill),
        )


@dataclass(frozen=True)
class TrivialAugmentWide(Filling):
    """Apply one of 14 changes at a random strength, over wider ranges than RandAugment's."""

    num_magnitude_bins: int = 31
    interpolation: str = "nearest"
    fill: FillArgument = None

    def __post_init__(self) -> None:
        name = "TrivialAugmentWide's num_magnitude_bins"
        self._store(
            num_magnitude_bins=checks.integer(name, self.num_magnitude_bins, 2, _MAX_BINS),
            interpolation=arguments.warp_filter_name("TrivialAugmentWide", self.interpolation),
            fill=fills.checked("TrivialAugmentWide's fill", self.fill),
        )


@dataclass(frozen=True)
class AutoAugment(Filling):
    """Apply one of the 25 pairs of changes that were learned on "imagenet", "cifar10" or "svhn"."""

    policy: str = "imagenet"
    interpolation: str = "nearest"
    fill: FillArgument = None

    def __post_init__(self) -> None:
        name = getattr(self.policy, "value", self.policy)  # torchvision's AutoAugmentPolicy
        name = name.lower() if isinstance(name, str) else name
        self._store(
            policy=checks.choice("AutoAugment's policy", name, BY_DATASET),
            interpolation=arguments.warp_filter_name("AutoAugment", self.interpolation),
            fill=fills.checked("AutoAugment's fill", self.fill),
        )


@dataclass(frozen=True)
class AugMix(Filling):
    """Blend the image with `mixture_width` changed copies, by weights from Dirichlet(alpha).

    Each copy takes `chain_depth` changes, or 1 to 3 if that is not positive. Without `all_ops`, brightness,
    contrast, saturation and sharpness are left out.
    """

    severity: int = 3
    mixture_width: int = 3
    chain_depth: int = -1
    alpha: float = 1.0
    all_ops: bool = True
    interpolation: str = "bilinear"
    fill: FillArgument = None

    def __post_init__(self) -> None:
        self._store(
            severity=checks.integer("AugMix's severity", self.severity, 1, 10),
            mixture_width=checks.integer("AugMix's mixture_width", self.mixture_width, 1, MAX_ROUNDS),
            chain_depth=checks.integer("AugMix's chain_depth", self.chain_depth, -1, MAX_ROUNDS) or -1,
            alpha=checks.number("AugMix's alpha", self.alpha, 1e-6, 1e6),
            all_ops=checks.flag("AugMix's all_ops", self.all_ops),
            interpolation=arguments.warp_filter_name("AugMix", self.interpolation),
            fill=fills.checked("AugMix's fill", self.fill),
        )


@dataclass(frozen=True)
class ThreeAugment(Op):
    """DeiT-III's choice of one: gray, solarize at 128, or Pillow's blur with a radius from 0.1 to 2."""
