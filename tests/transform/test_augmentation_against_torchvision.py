"""With fixed parameters, each augmentation gives torchvision's pixels, to the tolerances in docs/ops.md."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms import v2

from feedline import ops
from feedline_daemon.common.hashing import derive
from feedline_daemon.transform.ops.erasing import erased_boxes
from feedline_daemon.transform.ops.policies import CHANGES, policy_draws
from imaging.pictures import difference, encoded, picture, run, run_one

PIXELS = picture(60, 83)
KEYS = derive(7, np.arange(200))


def on_pillow(transform):
    return np.asarray(transform(Image.fromarray(PIXELS)))


def on_tensor(transform):
    return transform(torch.from_numpy(PIXELS).permute(2, 0, 1)).permute(1, 2, 0).numpy()


def error_of(name, arguments, reference=on_pillow):
    ours = run_one([getattr(ops, name)(**arguments)], PIXELS)
    return difference(ours, reference(getattr(v2, name)(**arguments)))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
def test_pad_is_exact(mode):
    assert not error_of("Pad", {"padding": (1, 2, 3, 4), "fill": (9, 8, 7), "padding_mode": mode}).any()


@pytest.mark.parametrize("factor", [0.0, 0.63, 1.4])
@pytest.mark.parametrize("name", ["brightness", "contrast", "saturation"])
def test_jitter_is_within_one_level(name, factor):
    assert error_of("ColorJitter", {name: (factor, factor)}).max() <= 1


@pytest.mark.parametrize("turns", [-0.5, -0.07, 0.01, 0.3])
def test_hue_is_within_one_level(turns):
    error = error_of("ColorJitter", {"hue": (turns, turns)}, on_tensor)
    assert error.max() <= 1
    assert error.mean() < 0.5


def test_grayscale_is_within_one_level():
    assert error_of("RandomGrayscale", {"p": 1}).max() <= 1


@pytest.mark.parametrize(("threshold", "p"), [(0, 1), (99.5, 1), (128, 1), (256, 1), (128, 0)])
def test_solarize_is_exact(threshold, p):
    assert not error_of("RandomSolarize", {"threshold": threshold, "p": p}).any()


@pytest.mark.parametrize(("size", "sigma"), [(3, 0.1), ((3, 9), 1.5), (23, 0.7), (23, 2.0)])
def test_blur_is_within_one_level(size, sigma):
    assert error_of("GaussianBlur", {"kernel_size": size, "sigma": sigma}).max() <= 1


@pytest.mark.parametrize("clip", [True, False])
def test_noise_shifts_clips_and_wraps_alike(clip):
    assert not error_of("GaussianNoise", {"mean": 0.31, "sigma": 0, "clip": clip}, on_tensor).any()


WARPS = [
    ("RandomRotation", {"degrees": (17, 17), "fill": (9, 8, 7)}),
    ("RandomRotation", {"degrees": (-100, -100), "center": [10, 20]}),
    ("RandomRotation", {"degrees": (33, 33), "expand": True}),
    ("RandomRotation", {"degrees": (90, 90), "expand": True}),
    ("RandomAffine", {"degrees": (20, 20), "scale": (1.3, 1.3), "shear": (10, 10, -5, -5)}),
    ("RandomAffine", {"degrees": (-8, -8), "scale": (0.7, 0.7), "center": [30, 5], "fill": 99}),
]


@pytest.mark.parametrize(("name", "arguments"), WARPS)
def test_warps_sample_alike(name, arguments):
    assert error_of(name, arguments).any(axis=2).mean() < 0.01
    smooth = arguments | {"interpolation": v2.InterpolationMode.BILINEAR}
    ours, theirs = (run_one([getattr(ops, name)(**smooth)], PIXELS), on_pillow(getattr(v2, name)(**smooth)))
    inside = run_one([getattr(ops, name)(**smooth | {"fill": 0})], np.full_like(PIXELS, 255)) == 255
    assert difference(ours, theirs)[inside].max() <= 2


@pytest.mark.parametrize("name", ["RandAugment", "TrivialAugmentWide"])
def test_every_change_of_a_policy_matches(name):
    arguments = {"num_ops": 1} if name == "RandAugment" else {}
    theirs = getattr(v2, name)(**arguments)
    assert tuple(theirs._AUGMENTATION_SPACE) == CHANGES
    results = run([getattr(ops, name)(**arguments)], [encoded(PIXELS, "raw")] * len(KEYS), keys=KEYS)
    changes, signs, magnitudes = (drawn[0] for drawn in policy_draws(derive(KEYS, 0), 1, 31))
    assert len(set(changes)) == len(CHANGES)
    for ours, position, sign, magnitude in zip(results, changes, signs, magnitudes, strict=True):
        change = CHANGES[position]
        scale, signed = theirs._AUGMENTATION_SPACE[change]
        amounts = scale(31, *PIXELS.shape[:2])
        amount = 0 if amounts is None else float(amounts[9 if arguments else int(magnitude)])
        if change.startswith("Translate"):
            amount = round(amount, 4)  # float32 makes 15.999999 of 16, which would truncate to 15
        expected = theirs._apply_image_or_video_transform(
            Image.fromarray(PIXELS), change, amount * (sign if signed else 1), "nearest", theirs._fill
        )
        error = difference(ours, expected)
        if change == "Solarize":
            error[np.isclose(PIXELS, 255 * amount)] = 0
        if change in ("ShearX", "ShearY", "Rotate"):
            assert error.any(axis=2).mean() < 0.06, (change, amount)
        else:
            inexact = change in ("Brightness", "Color", "Contrast", "Sharpness", "AutoContrast")
            assert error.max() <= inexact, (change, amount)


def test_erased_boxes_are_distributed_alike():
    torch.manual_seed(0)
    image, erasing = torch.zeros(3, 30, 90), v2.RandomErasing(p=1)
    drawn = [erasing.make_params([image]) for _ in range(1500)]
    theirs = np.array([[box[name] for name in "ijhw"] for box in drawn if box["v"] is not None])
    sizes = np.tile([30, 90], (5000, 1))
    ours = np.hstack(erased_boxes(ops.RandomErasing(p=1), sizes, derive(1, np.arange(5000))))
    assert np.allclose(ours.mean(axis=0), theirs.mean(axis=0), rtol=0.08)
    assert np.allclose(ours.std(axis=0), theirs.std(axis=0), rtol=0.08)
