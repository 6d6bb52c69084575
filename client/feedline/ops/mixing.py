"""Ops that mix the samples of a rank's whole batch, and their labels."""

from dataclasses import KW_ONLY, dataclass

from ..protocol import checks
from .base import Op

__all__ = ["CutMix", "MixUp"]

_MAX_CLASSES = 1 << 24


@dataclass(frozen=True)
class Mixing(Op):
    scope = "batch"
    domain = "any"
    alpha: float = 1.0
    num_classes: int | None = None
    label_smoothing: float = 0.0
    _: KW_ONLY
    partner: str = "previous"
    field: str = "label"

    def __post_init__(self) -> None:
        name, classes = type(self).__name__, self.num_classes
        self._store(
            alpha=checks.number(f"{name}'s alpha", self.alpha, 1e-6, 1e6),
            num_classes=None
            if classes is None
            else checks.integer(f"{name}'s num_classes", classes, 1, _MAX_CLASSES),
            label_smoothing=checks.number(f"{name}'s label_smoothing", self.label_smoothing, 0, 1),
            partner=checks.choice(f"{name}'s partner", self.partner, ("previous", "opposite")),
            field=checks.text(f"{name}'s field", self.field),
        )


@dataclass(frozen=True)
class MixUp(Mixing):
    """Blend each image with its partner's. One share from Beta(alpha, alpha) is kept in the whole batch.

    The `partner` is the "previous" row, as in torchvision, or the "opposite" one, as in timm. The labels in
    `field` become float32 [batch, num_classes]; by default, `num_classes` counts the dataset's class names.
    """


@dataclass(frozen=True)
class CutMix(Mixing):
    """Paste one box from each image's partner, and mix the labels by its area. The arguments are MixUp's."""
