"""The DataLoader, decoding with OpenCV and transforming with albumentations."""

import os
import random
from typing import Any

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it asks PyPI for a newer version

import albumentations as A
import numpy as np
from albumentations.augmentations.crops.transforms import BaseCrop

from ..corpus import Corpus
from ..workloads import GREY, IGNORED, PAIR_SCALE, DenseWorkload
from . import Batches, Settings, dense_draws
from .dense_loader import Change, Sample, dense_batches
from .loader_opencv import decode


class _ZoomOut(A.Pad):
    def get_params_dependent_on_data(self, params: dict[str, Any], data: Sample) -> dict[str, Any]:
        growth = self.py_random.uniform(0, 3)
        down, across = (int(side * growth) for side in params["shape"][:2])
        top, left = self.py_random.randint(0, down), self.py_random.randint(0, across)
        return {"pad_top": top, "pad_bottom": down - top, "pad_left": left, "pad_right": across - left}


class _IoUCrop(BaseCrop):
    def get_params_dependent_on_data(self, params: dict[str, Any], data: Sample) -> dict[str, Any]:
        height, width = params["shape"][:2]
        boxes = data["bboxes"][:, :4] * (width, height, width, height)
        crop = dense_draws.overlapping_crop(height, width, boxes, self.random_generator)
        return {"crop_coords": tuple(crop.tolist()), "kept": dense_draws.centres_within(boxes, crop)}

    def apply_to_bboxes(self, bboxes: np.ndarray, kept: np.ndarray, **params: Any) -> np.ndarray:
        return super().apply_to_bboxes(bboxes[kept], **params)


def _steps(workload: DenseWorkload) -> list[Any]:
    side, flip = workload.side, A.HorizontalFlip()
    padding = {"pad_if_needed": True, "pad_position": "top_left"}
    if workload.task == "segmentation":
        resize = A.SmallestMaxSize(list(range(*workload.shorter_sides)))
        return [resize, flip, A.RandomCrop(side, side, fill_mask=IGNORED, **padding)]
    if workload.task == "lsj":
        resize = A.LongestMaxSize(list(range(side // 10, 2 * side + 1)))
        return [resize, A.RandomCrop(side, side, fill=GREY, **padding), flip]
    # ColorJitter has one probability for all four, and skips those that change nothing.
    unchanged = {"brightness": 0, "contrast": 0, "saturation": 0, "hue": 0}
    ranges = {"brightness": 0.125, "contrast": 0.5, "saturation": 0.5, "hue": 0.05}
    jitters = [A.ColorJitter(**unchanged | {name: reach}) for name, reach in ranges.items()]
    return [*jitters, A.ChannelShuffle(), _ZoomOut(fill=GREY, p=0.5), _IoUCrop(p=1), flip]


def _seeded_in_each_worker(steps: list[Any], **options: Any) -> Any:
    """A Compose has its own generators, so one made before the fork would repeat its draws in each worker."""
    made = {}

    def transform(**data: Any) -> Sample:
        if (process := os.getpid()) not in made:
            made[process] = A.Compose(steps, seed=random.getrandbits(32), **options)
        return made[process](**data)

    return transform


def _detection(workload: DenseWorkload) -> Change:
    options = A.BboxParams("pascal_voc", ["places"], min_width=1, min_height=1, check_each_transform=False)
    transform = _seeded_in_each_worker(_steps(workload), bbox_params=options)

    def change(sample: Sample) -> Sample:
        image, boxes, labels = decode(sample.pop("image")), sample.pop("boxes"), sample.pop("labels")
        changed = transform(image=image, bboxes=boxes, places=np.arange(len(boxes)), **sample)
        kept = np.asarray(changed["places"], int)  # it drops boxes, but not their masks
        if "masks" in changed and len(kept) < len(boxes):
            changed["masks"] = changed["masks"][kept]
        return changed | {"boxes": changed["bboxes"].reshape(-1, 4), "labels": labels[kept]}

    return change


def _segmentation(workload: DenseWorkload) -> Change:
    transform = _seeded_in_each_worker(_steps(workload))
    return lambda sample: transform(image=decode(sample["image"]), mask=sample["mask"])


def _pairs(workload: DenseWorkload) -> Change:
    """Its crops take no images of two sizes, so slices stand in."""
    transform = _seeded_in_each_worker(
        [A.D4()], additional_targets={"target": "image"}, is_check_shapes=False
    )

    def change(sample: Sample) -> Sample:
        images, side = {name: decode(jpeg) for name, jpeg in sample.items()}, workload.side
        top, left = dense_draws.corner(*images["image"].shape[:2], side)
        for name, k in (("image", 1), ("target", PAIR_SCALE)):
            images[name] = images[name][k * top : k * (top + side), k * left : k * (left + side)]
        return transform(**images)

    return change


def batches(workload: DenseWorkload, corpus: Corpus, settings: Settings) -> Batches:
    change = {"objects": _detection, "classes": _segmentation, "pairs": _pairs}[workload.data](workload)
    return dense_batches(change, workload, corpus, settings)
