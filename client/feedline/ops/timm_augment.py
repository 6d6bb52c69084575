"""timm's RandAugment, AutoAugment and AugMix, which differ from torchvision's."""

import functools
from dataclasses import dataclass

from ..protocol import checks
from . import arguments, fills
from .fills import FillArgument, Filling
from .timm_configs import parsed
from .timm_policy import Policy, checked_policy

__all__ = ["TimmAugment"]


@dataclass(frozen=True)
class TimmAugment(Filling):
    """The policy of a timm config string, such as "rand-m9-mstd0.5-inc1", "v0", "3a" or "augmix-m5-w4".

    The other arguments are timm's hparams. `fill` is its `img_mean`, which recipes set to round(255 * mean).
    The `interpolation` "random" picks bilinear or bicubic for each warp.
    """

    # timm's objects have lost their string, so their translation passes the Policy itself.
    config: str | Policy
    fill: FillArgument = 128
    interpolation: str = "random"
    translate_const: float = 250
    translate_pct: float = 0.45

    def __post_init__(self) -> None:
        policy = parsed(self.config) if isinstance(self.config, str) else self.config
        is_random = isinstance(self.interpolation, str) and self.interpolation == "random"
        checked = checked_policy(policy)
        self._store(
            config=self.config if isinstance(self.config, str) else checked,
            fill=fills.checked("TimmAugment's fill", self.fill, 128),
            interpolation="random"
            if is_random
            else arguments.warp_filter_name("TimmAugment", self.interpolation),
            translate_const=checks.number("TimmAugment's translate_const", self.translate_const, 0, 1e6),
            translate_pct=checks.number("TimmAugment's translate_pct", self.translate_pct, 0, 1),
        )

    @functools.cached_property
    def policy(self) -> Policy:
        return checked_policy(parsed(self.config)) if isinstance(self.config, str) else self.config
