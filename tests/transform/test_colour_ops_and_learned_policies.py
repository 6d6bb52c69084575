"""The tone ops, Grayscale, Pillow's blur, AutoAugment and AugMix, against torchvision and Pillow."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter, ImageOps
from torchvision import transforms
from torchvision.transforms import autoaugment

from feedline import ops
from feedline_daemon.common.hashing import derive
from feedline_daemon.imaging import kernel
from feedline_daemon.transform.draws import dirichlet
from feedline_daemon.transform.ops.policies import aug_mix_chain, auto_augment_steps
from feedline_daemon.transform.ops.steps import _ADJUSTMENTS
from imaging.pictures import difference, encoded, picture, run, run_one
from transform.drawn_steps import WARPS, as_drawn, assert_alike, assert_same_distribution, assert_same_rates

PIXELS = picture(31, 43) // 4 * 3
IMAGE, CELL = Image.fromarray(PIXELS), encoded(PIXELS, "raw")
KEYS = derive(7, np.arange(3000))
SIZES = np.tile(PIXELS.shape[:2], (len(KEYS), 1))
FACTORS = ("Brightness", "Color", "Contrast", "Sharpness")


@pytest.mark.parametrize(
    ("name", "arguments", "levels"),
    [
        ("RandomInvert", (), 0),
        ("RandomEqualize", (), 0),
        ("RandomAutocontrast", (), 1),
        *(("RandomPosterize", (bits,), 0) for bits in (1, 5)),
        *(("RandomAdjustSharpness", (factor,), 1) for factor in (0, 0.4, 2, 30)),
    ],
)
def test_tone_ops_match_and_happen_as_often_as_asked(name, arguments, levels):
    results = run([getattr(ops, name)(*arguments, p=0.3)], [CELL] * 300)
    changed = (results != PIXELS).any(axis=(1, 2, 3))
    assert changed.mean() == pytest.approx(0.3, abs=0.08)
    assert difference(results[changed][0], getattr(transforms, name)(*arguments, p=1)(IMAGE)).max() <= levels
    assert getattr(ops, name)(*arguments).p == getattr(transforms, name)(*arguments).p


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    ("name", "arguments"), [("CenterCrop", (40,)), ("RandomEqualize", (1,)), ("RandomSolarize", (99, 1))]
)
def test_later_ops_see_the_gray_image(channels, name, arguments):
    ours, theirs = ([each.Grayscale(channels), getattr(each, name)(*arguments)] for each in (ops, transforms))
    expected = transforms.Compose([*theirs, transforms.ToTensor(), transforms.Normalize(0.4, 0.2)])(IMAGE)
    assert difference(run_one([*ours, ops.Normalize(0.4, 0.2)], PIXELS, layout="nchw"), expected).max() < 1e-5


@pytest.mark.parametrize(
    ("op", "deviation"),
    [
        (ops.GaussianNoise(), 25),
        (ops.Cutout(400, value="random"), 74),
        (ops.RandomErasing(1, (0.98, 0.98), (1, 1), "random"), 73),
    ],
)
def test_noise_on_one_channel_is_not_averaged(op, deviation):
    result = run_one([ops.Grayscale(), op], np.full((100, 100, 3), 128, np.uint8))
    assert result.std() == pytest.approx(deviation, rel=0.04)


def test_three_gray_channels_can_be_left_to_chance():
    results = run([ops.RandomApply([ops.Grayscale(3)])], [CELL] * 20)
    assert {each.tobytes() for each in results} == {
        IMAGE.tobytes(),
        IMAGE.convert("L").convert("RGB").tobytes(),
    }


@pytest.mark.parametrize("radius", [0, 0.1, 0.7, 2, 50])
def test_blur_is_pillows(radius):
    theirs = IMAGE.filter(ImageFilter.GaussianBlur(radius))
    assert difference(run_one([ops.PillowBlur(radius)], PIXELS), theirs).max() <= 1


@pytest.mark.parametrize(
    ("op", "others"),
    [
        (ops.PillowBlur(p=0.5), [IMAGE]),
        (ops.ThreeAugment(), [IMAGE.convert("L").convert("RGB"), ImageOps.solarize(IMAGE)]),
    ],
)
def test_blur_has_its_share_and_an_even_radius(op, others, monkeypatch):
    radii, blur = [], kernel.blur
    monkeypatch.setattr(kernel, "blur", lambda pixels, radius: radii.append(radius) or blur(pixels, 9))
    monkeypatch.setitem(_ADJUSTMENTS, "Blur", kernel.blur)
    outcomes = [each.tobytes() for each in others] + [blur(PIXELS.copy(), 9).tobytes()]
    assert_same_rates(
        [outcomes.index(each.tobytes()) for each in run([op], [CELL] * 900)], [*range(len(outcomes))] * 999
    )
    assert_same_distribution(radii, np.linspace(0.1, 2, 9999))


def magnitude_of(step):
    """In torchvision's terms, where a shift goes the other way."""
    return (
        step.amount - 1 if step.change in FACTORS else step.amount * (-1 if "Translate" in step.change else 1)
    )


def recorded(policy, monkeypatch):
    images = []

    def record(image, change, magnitude, interpolation, fill):
        amount = int(-magnitude) if "Translate" in change else magnitude + (change in FACTORS)
        images[-1].append((change, amount, interpolation.value * (change in WARPS)))
        return image

    monkeypatch.setattr(autoaugment, "_apply_op", record)
    space = policy._augmentation_space(10, PIXELS.shape[:2])
    monkeypatch.setattr(policy, "_augmentation_space", lambda *_: space)  # only for speed
    torch.manual_seed(0)
    for _ in KEYS:
        images.append([])
        policy(torch.zeros(3, 1, 1, dtype=torch.uint8))
    return images


@pytest.mark.parametrize("policy", transforms.AutoAugmentPolicy)
def test_auto_augment_draws_alike(policy, monkeypatch):
    ours = auto_augment_steps(ops.AutoAugment(policy), SIZES, KEYS)
    assert_alike(as_drawn(ours), recorded(transforms.AutoAugment(policy), monkeypatch))


@pytest.mark.parametrize("arguments", [{}, {"severity": 10, "chain_depth": 4, "all_ops": False}])
def test_aug_mix_draws_alike(arguments, monkeypatch):
    arguments = arguments | {"mixture_width": 1, "interpolation": transforms.InterpolationMode.NEAREST}
    ours = aug_mix_chain(ops.AugMix(**arguments), SIZES, KEYS)
    assert_alike(as_drawn(ours), recorded(transforms.AugMix(**arguments), monkeypatch))


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
def test_each_change_of_auto_augment_matches(interpolation):
    seen, mode = set(), transforms.InterpolationMode(interpolation)
    for policy in ("imagenet", "cifar10", "svhn"):
        op = ops.AutoAugment(policy, interpolation, (9, 8, 7))
        drawn = auto_augment_steps(op, SIZES[:400], derive(KEYS[:400], 0))
        for steps, ours in zip(drawn, run([op], [CELL] * 400, keys=KEYS[:400]), strict=True):
            if len(steps) == 1:  # a second change would magnify the rounding of the first
                seen.add(change := steps[0].change)
                # Round amounts put points on the line between two pixels, where either one is right.
                nudges = (0.999, 1, 1.001) if change in ("ShearX", "ShearY", "Rotate") else (1,)
                amounts = [magnitude_of(steps[0]) * nudge for nudge in nudges]
                theirs = [autoaugment._apply_op(IMAGE, change, each, mode, [9, 8, 7]) for each in amounts]
                error = np.min([difference(ours, each).max(axis=2) for each in theirs], axis=0)
                if change in WARPS:
                    assert (error > 1).mean() < 0.01, steps
                else:
                    assert error.max() <= (change in (*FACTORS, "AutoContrast")), steps
    assert len(seen) == 14


def test_aug_mix_is_the_weighted_sum_of_torchvisions_chains():
    op, keys = ops.AugMix(10, chain_depth=1), derive(KEYS[:60], 0)
    chains = [aug_mix_chain(op, SIZES[:60], derive(keys, 2 + chain)) for chain in range(3)]
    shares, weights = dirichlet(derive(keys, 0), 2, 1), dirichlet(derive(keys, 1), 3, 1)
    image, mode = torch.from_numpy(PIXELS).permute(2, 0, 1), transforms.InterpolationMode.BILINEAR
    for row, ours in enumerate(run([op], [CELL] * 60, keys=KEYS[:60], layout="nchw")):
        mixed = shares[row, 0] * image
        for (step,), weight in zip((chain[row] for chain in chains), weights[row], strict=True):
            copy = autoaugment._apply_op(image, step.change, magnitude_of(step), mode, None)
            mixed += shares[row, 1] * weight * copy
        assert difference(ours, mixed.to(torch.uint8)).max() <= 2
