"""torchvision's reference recipes for detection and segmentation, as v2's objects."""

from collections.abc import Callable
from typing import Any

from torchvision.transforms import v2

from .workloads import GREY, IGNORED, DenseWorkload

# v2 has no step that crops, and then pads on the right and below. It takes a side, a fill and a mask's fill.
CropOrPad = Callable[[int, tuple[int, int, int], int], list[Any]]


def steps(workload: DenseWorkload, crop_or_pad: CropOrPad) -> list[Any]:
    """Up to where the image turns to floats."""
    side, flip = workload.side, v2.RandomHorizontalFlip()
    if workload.task == "segmentation":
        return [v2.RandomResize(*workload.shorter_sides), flip, *crop_or_pad(side, (0, 0, 0), IGNORED)]
    if workload.task == "lsj":
        changes = [v2.ScaleJitter((side, side)), *crop_or_pad(side, GREY, 0)]
    else:
        changes = [v2.RandomPhotometricDistort(), v2.RandomZoomOut(GREY), v2.RandomIoUCrop()]
    return [*changes, flip, v2.SanitizeBoundingBoxes()]
