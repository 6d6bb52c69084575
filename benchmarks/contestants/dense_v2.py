"""The dense workloads in torchvision's v2, on Pillow images or on tensors."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional

from .. import dense_recipes
from ..corpus import Corpus
from ..workloads import PAIR_SCALE, DenseWorkload
from . import Batches, Settings, dense_draws
from .dense_loader import Change, Sample, dense_batches

Decode = Callable[[bytes], Any]


class _CropOrPad(v2.Transform):
    """As torchvision's references have it. v2's RandomCrop would first pad twice as much as is needed."""

    def __init__(self, side: int, fill: tuple[int, int, int], mask_fill: int) -> None:
        super().__init__()
        self._side, self._fill, self._mask_fill = side, fill, mask_fill

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        sides = v2.query_size(flat_inputs)
        height, width = (min(side, self._side) for side in sides)
        box = *dense_draws.corner(*sides, self._side), height, width
        return {"box": box, "padding": [0, 0, self._side - width, self._side - height]}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        inpt = self._call_kernel(functional.crop, inpt, *params["box"])
        if not any(params["padding"]):
            return inpt
        fill = self._mask_fill if isinstance(inpt, tv_tensors.Mask) else self._fill
        return self._call_kernel(functional.pad, inpt, params["padding"], fill=fill)


def _pixels(image: Any) -> np.ndarray:
    return image.numpy().transpose(1, 2, 0) if isinstance(image, torch.Tensor) else np.asarray(image)


def _annotated(decode: Decode, workload: DenseWorkload) -> Change:
    transform = v2.Compose(dense_recipes.steps(workload, lambda *given: [_CropOrPad(*given)]))

    def change(sample: Sample) -> Sample:
        image = decode(sample.pop("image"))
        if isinstance(image, torch.Tensor):
            # Colour arithmetic is faster on planes.
            image = tv_tensors.Image(image.contiguous() if workload.task == "ssd" else image)
        target = {name: torch.from_numpy(values) for name, values in sample.items()}
        target |= {name: tv_tensors.Mask(target[name]) for name in ("mask", "masks") if name in target}
        if "boxes" in target:
            size = tuple(functional.get_size(image))
            target["boxes"] = tv_tensors.BoundingBoxes(target["boxes"], format="XYXY", canvas_size=size)
        image, target = transform(image, target)
        return {"image": _pixels(image)} | {name: values.numpy() for name, values in target.items()}

    return change


def _paired(decode: Decode, workload: DenseWorkload) -> Change:
    """v2's transforms take no images of two sizes, so its functions crop them."""

    def change(sample: Sample) -> Sample:
        image, target, side = decode(sample["image"]), decode(sample["target"]), workload.side
        box = *dense_draws.corner(*functional.get_size(image), side), side, side
        crops = functional.crop(image, *box), functional.crop(target, *(PAIR_SCALE * each for each in box))
        return dict(zip(workload.forms, dense_draws.turned(*map(_pixels, crops)), strict=True))

    return change


def v2_batches(decode: Decode, workload: DenseWorkload, corpus: Corpus, settings: Settings) -> Batches:
    change = (_paired if workload.task == "pairs" else _annotated)(decode, workload)
    return dense_batches(change, workload, corpus, settings)
