"""Published training recipes, as the objects that their users write."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import torch
from torchvision.transforms import InterpolationMode, v2

from .corpus import CLASSES
from .workloads import LOCAL_VIEWS, Normalize, Workload


@dataclass(frozen=True)
class Recipe:
    # For each array of images in a batch, a Compose for each of its views.
    views: dict[str, list[Any]]
    mixing: Callable[[torch.Tensor, torch.Tensor], tuple[torch.Tensor, torch.Tensor]] | None = None


def of(workload: Workload, library: ModuleType) -> Recipe:
    """`library` is torchvision's `transforms`, as published, or `v2` for uint8 tensors."""
    return {"mae": _mae, "deit": _deit, "dinov2": _dinov2}[workload.recipe](workload, library)


def _view(library: ModuleType, side: int, area: tuple[float, float], *changes: Any) -> Any:
    return library.Compose(
        [
            library.RandomResizedCrop(side, area, interpolation=InterpolationMode.BICUBIC),
            library.RandomHorizontalFlip(),
            *changes,
            v2.ToDtype(torch.float32, scale=True) if library is v2 else library.ToTensor(),
            library.Normalize(Normalize.mean, Normalize.std),
        ]
    )


def _mae(workload: Workload, library: ModuleType) -> Recipe:
    return Recipe({"image": [_view(library, workload.side, (0.2, 1.0))]})


def deit_mixing() -> Any:
    from timm.data import Mixup

    return Mixup(mixup_alpha=0.8, cutmix_alpha=1.0, label_smoothing=0.1, num_classes=CLASSES)


def _deit(workload: Workload, _library: ModuleType) -> Recipe:
    from timm.data import create_transform

    transform = create_transform(
        workload.side,
        is_training=True,
        auto_augment="rand-m9-mstd0.5-inc1",
        interpolation="bicubic",
        re_prob=0.25,
        re_mode="pixel",
    )
    return Recipe({"image": [transform]}, deit_mixing())


def _dinov2(workload: Workload, library: ModuleType) -> Recipe:
    def view(side: int, area: tuple[float, float], blurred: float, *last: Any) -> Any:
        jitter = library.RandomApply([library.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8)
        blur = library.RandomApply([library.GaussianBlur(9, (0.1, 2.0))], blurred)
        return _view(library, side, area, jitter, library.RandomGrayscale(0.2), blur, *last)

    # DINOv2's code asks for blur at 1, 0.1 and 0.5, but its class applies 1 - p. These are the real rates.
    first = view(workload.side, (0.32, 1.0), 0.0)
    second = view(workload.side, (0.32, 1.0), 0.9, library.RandomSolarize(128, 0.2))
    local = view(workload.local_side, (0.05, 0.32), 0.5)
    return Recipe({"global": [first, second], "local": [local] * LOCAL_VIEWS})
