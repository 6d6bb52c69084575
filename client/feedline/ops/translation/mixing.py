"""Translators for the steps that mix a whole batch. They cannot fall back on Python, which sees one image."""

from typing import Any

from ...protocol.code import name_of
from ...protocol.errors import UsageError
from ..base import Op
from ..choices import RandomApply, RandomChoice
from ..mixing import CutMix, Mixing, MixUp
from .containers import with_inner_steps
from .held import Held
from .registry import ANY_FORM, Untranslatable, full_name, translates, v2

_TORCHVISION = v2("MixUp", "augment"), v2("CutMix", "augment")
_TIMM = "timm.data.mixup.Mixup"


def is_mixing(step: Any) -> bool:
    """Also of a subclass, and of a step that holds one."""
    kinds = (kind for each in with_inner_steps(step) for kind in type(each).__mro__)
    return any(kind is Mixing or full_name(kind) in (*_TORCHVISION, _TIMM) for kind in kinds)


def check_is_no_mixing(step: Any, reason: str) -> None:
    if is_mixing(step):
        raise UsageError(
            f"{name_of(step)} mixes whole batches, and feedline cannot do that for it: "
            f"{reason or 'it is your own class'}. Take it out of the transform, and call it on each batch "
            "in the training loop"
        )


@translates(*_TORCHVISION, on=ANY_FORM)
def _torchvision_mixing(step: Any, held: Held) -> Op:
    if step._labels_getter.__name__ != "_find_labels_default_heuristic":
        raise Untranslatable("it has a labels_getter, where ops.MixUp and ops.CutMix take field=")
    return (MixUp if type(step).__name__ == "MixUp" else CutMix)(step.alpha, step.num_classes)


@translates(_TIMM, on=ANY_FORM)
def _timm_mixing(step: Any, held: Held) -> Op:
    cuts = step.cutmix_alpha > 0
    for is_unfit, reason in (
        (step.mode in ("elem", "pair"), f"its mode is {step.mode!r}, not 'batch'"),
        (step.cutmix_minmax is not None, "it has cutmix_minmax"),
        (cuts and not step.correct_lam, "it has correct_lam=False"),
        (getattr(step, "multi_label", False), "it has multi_label=True"),
        (not cuts and step.mixup_alpha <= 0, "neither of its alphas is above 0"),
    ):
        if is_unfit:
            raise Untranslatable(reason)
    kinds = [
        kind(alpha, step.num_classes, step.label_smoothing, partner="opposite")
        for kind, alpha in ((MixUp, step.mixup_alpha), (CutMix, step.cutmix_alpha))
        if alpha > 0
    ]
    op = kinds[0] if len(kinds) == 1 else RandomChoice(kinds, [1 - step.switch_prob, step.switch_prob])
    chance = step.mix_prob if step.mixup_enabled else 0
    return op if chance >= 1 else RandomApply([op], chance)
