"""With fixed parameters, each step gives its original's result, to the tolerances in docs/transforms.md."""

import numpy as np
import pytest
import timm.data.transforms as timm
import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode as Mode
from torchvision.transforms import v2

from transform.translation.comparison import FORMS, MEAN, PIXELS, STD, TO_FLOATS, calls, error_of, ours

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

EVERY = tuple(FORMS)
TENSORS, UINT8, UP_TO_UNIT = EVERY[1:], EVERY[:2], EVERY[:3]
ROUNDING = 0.51  # of a fill, on floats

# The step for either API, the forms on which it is native, and the largest difference in levels.
STEPS = {
    "flips": (lambda T: T.Compose([T.RandomHorizontalFlip(1), T.RandomVerticalFlip(1)]), EVERY, 0),
    "center crop": (lambda T: T.CenterCrop((31, 40)), EVERY[:4], 0),
    "center crop that pads": (lambda T: T.CenterCrop((71, 40)), EVERY[:4], 0),
    "center crop that cannot pad": (lambda T: T.Compose([T.Resize(60), T.CenterCrop(41)]), EVERY, 0),
    "pad": (lambda T: T.Pad((1, 2, 3, 4)), EVERY, ROUNDING),
    "pad with a fill": (lambda T: T.Pad([3, 1], fill=1), EVERY, ROUNDING),
    "pad by reflection": (lambda T: T.Pad(5, padding_mode="reflect"), EVERY, 0),
    "crop's padding": (lambda T: T.RandomCrop((66, 87), (1, 2, 3, 4), padding_mode="edge"), EVERY, 0),
    "resize": (lambda T: T.Resize(25), EVERY, 2),
    "resize, capped": (lambda T: T.Resize(90, max_size=100), EVERY, 2),
    "resize, not antialiased": (lambda T: T.Resize((20, 31), antialias=False), EVERY, 2),
    "resize, antialias=None": (lambda T: T.Resize((20, 31), antialias=None), EVERY, 2),
    "bicubic": (lambda T: T.Resize(25, Mode.BICUBIC), UINT8, 2),
    "bicubic by Pillow's constant": (lambda T: T.Resize(25, Image.BICUBIC), UINT8, 2),
    "bicubic, not antialiased": (lambda T: T.Resize(25, Mode.BICUBIC, antialias=False), UINT8, 2),
    "nearest": (lambda T: T.Resize((20, 37), Mode.NEAREST), ("pillow",), 0),
    "nearest-exact": (lambda T: T.Resize((20, 37), Mode.NEAREST_EXACT), EVERY, 0),
    "resized crop": (lambda T: T.RandomResizedCrop(32, (1, 1), (3, 3)), EVERY, 2),
    "brightness": (lambda T: T.ColorJitter(brightness=(1.3, 1.3)), UP_TO_UNIT, 1),
    "contrast": (lambda T: T.ColorJitter(contrast=(0.6, 0.6)), UP_TO_UNIT, 2),
    "saturation": (lambda T: T.ColorJitter(saturation=(1.4, 1.4)), UP_TO_UNIT, 2),
    "hue": (lambda T: T.ColorJitter(hue=(0.1, 0.1)), UP_TO_UNIT, 1),
    "gray": (lambda T: T.RandomGrayscale(1), UP_TO_UNIT, 1),
    "solarize": (lambda T: T.RandomSolarize(0.6, 1), UP_TO_UNIT, 0),
    "one channel": (lambda T: T.Grayscale(), UP_TO_UNIT, 1),
    "three equal channels": (lambda T: T.Grayscale(3), UP_TO_UNIT, 1),
    "invert": (lambda T: T.RandomInvert(1), UP_TO_UNIT, 0),
    "sharpness": (lambda T: T.RandomAdjustSharpness(1.7, 1), UP_TO_UNIT, 2),
    "autocontrast": (lambda T: T.Compose([T.CenterCrop((60, 15)), T.RandomAutocontrast(1)]), UP_TO_UNIT, 1),
    "blur": (lambda T: T.GaussianBlur((3, 9), 1.5), EVERY, 1),
}


@pytest.mark.parametrize("api", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("name", STEPS)
def test_a_step_equals_its_original_on_every_form(name, api):
    make, native_forms, tolerance = STEPS[name]
    for form, (before, levels) in FORMS.items():
        steps = [*before, make(api)]
        assert (not calls(steps)) == (form in native_forms), form
        allowed = tolerance * (form in native_forms)
        if (name, form) == ("hue", "pillow"):
            allowed = 20  # Pillow goes through 8-bit HSV
        if name.startswith("bicubic") and (form, api) == ("uint8", v1):
            allowed = 6  # v1 does not clamp between its two passes
        assert error_of(steps).max() * levels <= allowed + 1e-3, form


WARPS = {
    "rotation": lambda T, mode: T.RandomRotation((17, 17), mode, fill=1),
    "rotation about a point": lambda T, mode: T.RandomRotation((-100, -100), mode, center=[30, 20]),
    "rotation that expands": lambda T, mode: T.RandomRotation((33, 33), mode, expand=True),
    "affine": lambda T, mode: T.RandomAffine((20, 20), None, (1.3, 1.3), (10, 10, -5, -5), mode),
    "affine about a point": lambda T, mode: T.RandomAffine((-8, -8), interpolation=mode, center=[30, 5]),
}


@pytest.mark.parametrize("api", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("name", WARPS)
def test_a_warp_differs_only_along_its_outline(name, api):
    for form, (before, levels) in FORMS.items():
        for mode, tolerance, share in ((Mode.NEAREST, ROUNDING, 0.01), (Mode.BILINEAR, 2, 0.07)):
            steps = [*before, WARPS[name](api, mode)]
            assert not calls(steps)
            assert (error_of(steps).max(axis=0) * levels > tolerance).mean() < share, (form, mode)


FILLS = {Image.Image: (9, 8, 7), tv_tensors.Image: 200, "others": 40}
DTYPES = {tv_tensors.Image: torch.float32, "others": None}
SCALED = [255 * each for each in MEAN], [255 * each for each in STD]

# Steps that are wholly native, and the largest difference in the units of their result.
ROWS = [
    ([v1.ToTensor()], 1e-6),
    ([v2.ToTensor(), v2.ToTensor(), v2.PILToTensor()], 1e-6),
    ([timm.MaybeToTensor(), timm.MaybeToTensor(), timm.MaybePILToTensor()], 1e-6),
    ([timm.MaybePILToTensor(), timm.MaybeToTensor()], 0),
    ([timm.ToTensor()], 0),
    ([timm.ToNumpy()], 0),
    ([v2.ToImage(), v2.RGB(), v2.Identity(), torch.nn.Identity(), v2.ToPureTensor()], 0),
    ([TO_FLOATS, v2.ConvertImageDtype(), v2.ToImage()], 0),  # both pass a Pillow image by
    ([v2.ToImage(), v2.ToDtype(torch.uint8, scale=True), TO_FLOATS, v2.ToDtype(torch.uint8, scale=True)], 0),
    ([v2.ToImage(), v2.ToDtype(torch.float32), v2.ToDtype(torch.uint8)], 0),
    ([v2.ToImage(), v2.ToDtype(torch.float32), TO_FLOATS], 0),  # floats are never scaled
    ([v2.ToImage(), v2.ToDtype(DTYPES, scale=True)], 1e-6),
    ([v2.PILToTensor(), v2.ToDtype(DTYPES, scale=True)], 0),
    ([v2.ToImage(), v2.ToDtype(torch.float16, scale=True), v2.Normalize(MEAN, STD)], 6e-3),
    ([v1.ToTensor(), v1.Normalize(MEAN, STD), v1.ConvertImageDtype(torch.float16)], 2e-3),
    ([v1.PILToTensor(), v1.ConvertImageDtype(torch.float32), v1.Normalize(0.5, 0.5)], 1e-6),
    ([v1.ToTensor(), v1.Normalize(torch.tensor(MEAN), np.array(STD), inplace=True)], 1e-6),
    ([v1.ToTensor(), v2.Normalize(torch.tensor(MEAN), np.array(STD))], 1e-6),
    ([v1.ToTensor(), v1.Normalize(MEAN, STD), v2.Normalize([0.1], [2.0])], 1e-6),
    ([v2.ToImage(), v2.ToDtype(torch.float32), v2.Normalize(*SCALED)], 1e-6),
    ([v1.ToTensor(), v1.ToPILImage(), v1.Resize(25, antialias=False), v1.ToTensor()], 2 / 255),
    ([v1.PILToTensor(), torch.nn.Sequential(v1.CenterCrop(9), torch.nn.Sequential(TO_FLOATS))], 1e-6),
    ([v2.Pad(2, FILLS), v2.PILToTensor(), v2.Pad(2, FILLS), v2.ToImage(), v2.Pad(2, FILLS)], 0),
    ([v2.RandomSolarize(100, 1), v2.Resize(None, max_size=40)], 2),
    ([v1.ToTensor(), v1.RandomSolarize(128 / 255, 1)], 1e-6),
    ([v1.RandomEqualize(1), v1.PILToTensor(), v1.RandomPosterize(3, 1)], 0),
    ([v1.ToTensor(), v2.RandomEqualize(1), v2.RandomPosterize(3, 1)], 1 / 255),
    ([v1.Grayscale(), v1.Pad(2, 9), v1.ToTensor(), v1.Normalize([0.5], [1])], 1.01 / 255),
    ([v2.ToImage(), v2.GaussianNoise(0.2, 0)], 0),
    *[([v1.Resize(25, mode)], 2) for mode in (Mode.LANCZOS, Mode.BOX, Mode.HAMMING)],
    ([timm.ResizeKeepRatio(41)], 2),
    ([timm.ResizeKeepRatio((30, 50), 1, "bicubic")], 2),
    ([timm.ResizeKeepRatio(50, 0.4, "bilinear", 1, (0.7, 0.7), True, 1, (1.3, 1.3))], 2),
    ([timm.ResizeKeepRatio(50, random_scale_prob=1, random_scale_range=(0.7, 0.7))], 2),
    ([timm.CenterCropOrPad((65, 40), fill=[9, 8, 7])], 0),
    ([timm.CenterCropOrPad((31, 90), padding_mode="reflect")], 0),
    ([timm.TrimBorder(7)], 0),
    ([v2.ScaleJitter((50, 200), (0.9, 0.9))], 2),
    ([v2.ToImage(), v2.ScaleJitter((166, 42), (1, 1), antialias=False)], 2),
    ([v1.ToTensor(), v2.RandomShortestSize(41)], 2 / 255),
    ([v2.RandomShortestSize([70], 80, Mode.BICUBIC)], 2),
    ([v2.RandomResize(37, 38)], 2),
    ([v2.RandomZoomOut(FILLS, (1.015, 1.015), 1)], 0),  # one spare column, which goes to the right
    ([v2.RandomPhotometricDistort(p=0), v2.ConvertBoundingBoxFormat("XYXY")], 0),
]


@pytest.mark.parametrize(("steps", "tolerance"), ROWS)
def test_steps_in_a_row_give_the_type_and_range_that_they_would(steps, tolerance):
    assert not calls(steps)
    assert error_of(steps).max() <= tolerance


@pytest.mark.parametrize(
    "steps",
    [
        [v2.CenterCrop(20), TO_FLOATS],
        [v2.Resize(20, antialias=False), TO_FLOATS, v2.Normalize(MEAN, STD)],
        [v2.GaussianNoise(0.2, 0), v2.RandomPerspective(0), v2.ToDtype(DTYPES, scale=True)],
        [torch.nn.Sequential(v1.CenterCrop(20), v1.ConvertImageDtype(torch.float32)), torch.neg],
    ],
)
def test_a_transform_that_was_written_for_tensors_gets_them(steps):
    expected = v1.Compose(steps)(tv_tensors.Image(PIXELS.transpose(2, 0, 1).copy())).numpy()
    (made,) = ours(steps)
    assert (made.shape, made.dtype) == (expected.shape, np.float32)
    assert np.abs(made - expected).max() < 1.01 / 255 / min(STD)
