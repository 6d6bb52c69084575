"""Over thousands of draws, the results of a translated step are distributed as its original's."""

import numpy as np
import pytest
import timm.data.transforms as timm
import torch
from torchvision import transforms as v1
from torchvision.transforms import v2

from imaging.pictures import picture
from transform.translation.comparison import FORMS, calls, ours, theirs

SMALL = picture(14, 18)
DRAWS = 2000
# Two samples of one distribution are further apart once in 10,000 times.
MAX_DISTANCE = 0.07
SLACK = 1.5  # in levels, for rounding


def statistics(results):
    """Each image's channel means, deviation, roughness and a few single values."""
    images = np.array(results, np.float64)
    roughness = [np.abs(np.diff(images, axis=axis)).mean(axis=(1, 2, 3)) for axis in (2, 3)]
    values = images[:, 0, 1::4, 1::4].reshape(len(images), -1)
    return np.column_stack([images.mean(axis=(2, 3)), images.std(axis=(1, 2, 3)), *roughness, values])


def distance(first, second, slack):
    """The largest of Kolmogorov and Smirnov's, where values within `slack` count as equal."""
    first, second = (np.sort(statistics(each), axis=0).T for each in (first, second))
    return max(
        (np.searchsorted(one, one, "right") - np.searchsorted(other, one + slack, "right")).max() / DRAWS
        for pair in zip(first, second, strict=True)
        for one, other in (pair, pair[::-1])
    )


def dim(T):
    return T.ColorJitter(brightness=(0.5, 0.5))


SCALES = [v2.ScaleJitter((30, 12), (0.5, 1.5)), v2.RandomShortestSize([6, 9, 16], 19), v2.RandomResize(7, 10)]
STEPS = {
    "flips": ("pillow", v1.Compose([v1.RandomHorizontalFlip(0.3), v2.RandomVerticalFlip(0.8)])),
    "resized crop": ("pillow", v1.RandomResizedCrop((8, 10), (0.2, 0.7), (0.5, 3))),
    "v2 resized crop": ("normalized", v2.RandomResizedCrop(8)),
    "crop": ("pillow", v1.RandomCrop((20, 10), 2, True, (9, 200, 7))),
    "v2 crop": ("unit", v2.RandomCrop((12, 16), (0, 4, 6, 1), fill=0.9)),
    "rotation": ("pillow", v1.RandomRotation((-10, 70))),
    "affine": ("pillow", v2.RandomAffine(20, (0.3, 0.1), (0.7, 1.2), 15, fill=250)),
    "jitter": ("pillow", v1.ColorJitter(0.4, 0.2, 0.7)),
    "hue": ("uint8", v2.ColorJitter(hue=(-0.1, 0.3))),
    "gray and solarize": ("unit", v1.Compose([v1.RandomSolarize(0.5, 0.3), v2.RandomGrayscale(0.6)])),
    "blur": ("uint8", v2.GaussianBlur(5, (0.2, 1))),
    "noise": ("unit", v2.GaussianNoise(0.05, 0.2)),
    "erasing of levels": ("unit", v1.Compose([v1.RandomErasing(0.8, value=1), v1.Normalize(0.1, 1)])),
    "erasing of a Pillow image": ("pillow", v2.RandomErasing(0.8, (0.2, 0.5), (1, 3), value=(0, 99, 255))),
    "erasing with noise": ("normalized", v2.RandomErasing(0.8, (0.2, 0.5), value="random")),
    "erasing, applied at random": ("normalized", v1.RandomApply([v1.RandomErasing(1, value=2.5)], 0.7)),
    "RandAugment": ("pillow", v1.RandAugment(2, 20, fill=200)),
    "TrivialAugmentWide": ("pillow", v2.TrivialAugmentWide()),
    "AutoAugment": ("pillow", v1.AutoAugment(v1.AutoAugmentPolicy.SVHN, fill=128)),
    "AugMix": ("pillow", v1.AugMix(7, 1, 1, 0.5, interpolation=v1.InterpolationMode.NEAREST)),
    "tones": (
        "pillow",
        v1.Compose([v1.RandomPosterize(2, 0.2), v1.RandomAutocontrast(0.7), v1.RandomInvert(0.3)]),
    ),
    "sharpness": ("pillow", v1.RandomAdjustSharpness(0, 0.7)),
    "apply": ("pillow", v2.RandomApply(torch.nn.ModuleList([dim(v2), v2.RandomVerticalFlip(1)]), 0.3)),
    "choice": ("pillow", v1.RandomChoice([dim(v1), v1.Compose([dim(v1), dim(v1)])], p=[1, 3])),
    "choice of nothing": (
        "uint8",
        v2.RandomChoice([dim(v2), v2.Identity(), v2.RandomGrayscale(1)], [2, 5, 3]),
    ),
    "order": ("pillow", v1.RandomOrder([dim(v1), v1.RandomSolarize(100, 1), v1.ColorJitter((1.7, 1.7))])),
    "photometric": ("uint8", v2.RandomPhotometricDistort((0.6, 1.6), hue=(0, 0.2), p=0.7)),
    "zoom out": ("pillow", v1.Compose([v2.RandomZoomOut((250, 0, 90), (1, 2), 0.7), v1.Resize((14, 18))])),
    "sizes": (
        "pillow",
        v1.Compose([v2.RandomChoice(SCALES), v1.CenterCrop(20)]),
    ),
    "timm's resized crop": ("pillow", timm.RandomResizedCropAndInterpolation(24, interpolation="random")),
    "timm's crop or pad": ("pillow", timm.RandomCropOrPad((19, 12), padding_mode="reflect")),
    "timm's resize": (
        "pillow",
        v1.Compose(
            [
                timm.ResizeKeepRatio(14, 1, "random", 0.5, (0.5, 1), True, 0.7, (0.5, 2)),
                timm.CenterCropOrPad(18),
            ]
        ),
    ),
}


@pytest.mark.parametrize("name", STEPS)
def test_results_are_distributed_alike(name):
    form, step = STEPS[name]
    steps, levels = [*FORMS[form][0], step], FORMS[form][1]
    assert not calls(steps)
    assert distance(ours(steps, SMALL, DRAWS), theirs(steps, SMALL, DRAWS), SLACK / levels) < MAX_DISTANCE


@pytest.mark.parametrize(
    ("step", "other"),
    [
        (v1.RandomHorizontalFlip(0.5), v1.RandomHorizontalFlip(0.6)),
        (v1.ColorJitter(0.4), v1.ColorJitter(0.3)),
        (v1.RandomResizedCrop(8), v1.RandomResizedCrop(8, (0.3, 1))),
        (v1.RandomRotation(20), v1.RandomRotation(30)),
    ],
)
def test_the_comparison_sees_a_wrong_argument(step, other):
    assert distance(ours(step, SMALL, DRAWS), ours(other, SMALL, DRAWS), SLACK) > MAX_DISTANCE
