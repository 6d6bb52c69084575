"""TimmAugment and TimmErasing against timm: the same policies, pixels and distributions."""

import functools
import random

import numpy as np
import pytest
import torch
from PIL import Image
from timm.data import auto_augment as timm
from timm.data import create_transform
from timm.data.random_erasing import RandomErasing
from torchvision import transforms

from feedline import ops
from feedline.ops.calls import Call
from feedline.ops.chains import checked
from feedline.ops.timm_policy import NAMES
from feedline_daemon.common.hashing import derive
from feedline_daemon.transform.draws import dirichlet
from feedline_daemon.transform.ops.erasing import timm_patches
from feedline_daemon.transform.ops.timm_augment import timm_steps
from imaging.pictures import difference, encoded, picture, run, run_one
from transform.drawn_steps import WARPS, as_drawn, assert_alike, assert_same_distribution, assert_same_rates

PIXELS = picture(30, 41) // 4 * 3
CELL = encoded(PIXELS, "raw")
KEYS = derive(7, np.arange(5000))
SIZES = np.tile(PIXELS.shape[:2], (len(KEYS), 1))
HPARAMS = {"img_mean": (124, 116, 104), "translate_const": 13}
EXACT = ("Equalize", "Invert", "Posterize", "Solarize")


@pytest.fixture(autouse=True)
def _seeded():
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


def original(config, **hparams):
    makers = {"rand": timm.rand_augment_transform, "augmix": timm.augment_and_mix_transform}
    return makers.get(config.split("-")[0], timm.auto_augment_transform)(config, HPARAMS | hparams)


def native(step):
    (op,) = checked([step])
    assert isinstance(op, ops.TimmAugment)
    return op


@pytest.mark.parametrize(
    "config",
    [
        *("rand", "rand-m9-mstd0.5-inc1", "rand-m15-mmax20-n3-p0.7-inc0", "rand-mstd101-mmax0-p2"),
        *("rand-t3a", "rand-t3aw-n4", "rand-m7-tweights", "v0", "v0r-mstd0.5", "original", "originalr"),
        *("3a-mstd101", "augmix", "augmix-m5-w4-d2-a0.5-b1-mstd1", "augmix-d0"),
    ],
)
def test_a_string_means_what_timm_makes_of_it(config):
    ours, theirs = ops.TimmAugment(config).policy, native(original(config)).policy
    if ours.weights:
        assert np.allclose(np.divide(ours.weights, sum(ours.weights)), theirs.weights)
    assert ours._replace(weights=not ours.weights) == theirs._replace(weights=not theirs.weights)


@pytest.mark.parametrize("name", timm.NAME_TO_OP)
def test_each_change_gives_timms_pixels(name):
    assert name in NAMES
    for magnitude, resample in [(0, 3), (3.7, 0), (5, 2), (9, 3), (10, 2), (26, 3)]:
        hparams = HPARAMS | {"interpolation": resample, "magnitude_max": 30, "translate_pct": 0.3}
        theirs = timm.AugmentOp(name, 1, magnitude, hparams)
        op = native(theirs)
        drawn = timm_steps(op, SIZES[:6], derive(KEYS[:6], 0))
        for ours, (step,) in zip(run([op], [CELL] * 6, keys=KEYS[:6]), drawn, strict=True):
            with pytest.MonkeyPatch.context() as patch:
                is_negative = step.amount < (0 if step.change in WARPS else 1)
                patch.setattr(random, "random", functools.partial(float, is_negative))
                patch.setattr(random, "uniform", lambda low, high, radius=step.amount: radius)
                error = difference(ours, theirs(Image.fromarray(PIXELS)))
            if step.change in WARPS and not resample:
                assert error.any(axis=2).mean() < 0.01, step
            else:
                assert error.max() <= (not name.startswith(EXACT)), step


def recorded(policy, count):
    """What timm asks of Pillow for each of `count` images."""
    images = []

    def record(name, image, amount=0, **options):
        change = name.removesuffix("Increasing").removesuffix("Original").removesuffix("Rel")
        if name.endswith("Rel"):
            amount *= PIXELS.shape[change == "TranslateX"]
        elif name == "Desaturate":
            change, amount = "Color", 1 - amount
        elif name.startswith("GaussianBlur"):
            change, amount = "Blur", random.uniform(0.1, 2 * amount) if name.endswith("Rand") else amount
        elif change == "Posterize":
            amount = min(max(amount, 0), 8)
        images[-1].append((change, amount, timm._interpolation(options).name.lower() * (change in WARPS)))
        return image

    for op in getattr(policy, "ops", None) or [op for choice in policy.policy for op in choice]:
        op.aug_fn = functools.partial(record, op.name)
    image = Image.new("RGB", (1, 1))
    for _ in range(count):
        images.append([])
        policy(image)
    return images


@pytest.mark.parametrize(
    "config",
    [
        "rand-m9-mstd0.5-inc1",
        "rand-m12-mstd4-mmax15-n3-p0.8",
        "rand-mstd200-t3aw-n3",
        "v0",
        "3a",
        "augmix-w1",
    ],
)
def test_draws_have_timms_distribution(config):
    ours = timm_steps(ops.TimmAugment(config), SIZES, KEYS)
    assert_alike(as_drawn(ours), recorded(original(config), len(KEYS)))


@pytest.mark.parametrize("blended", [False, True])
def test_augmix_mixes_as_timm_does(blended, monkeypatch):
    changes = [timm.AugmentOp(name, 1, 5, HPARAMS) for name in ("Invert", "Solarize", "Posterize")]
    theirs = timm.AugMixAugment(changes, alpha=0.7, depth=1, blended=blended)
    op, errors = native(theirs), []
    for key in KEYS[:20, None]:
        own_key = derive(key, 0)
        chains = [timm_steps(op, SIZES[:1], derive(own_key, 2 + chain))[0] for chain in range(3)]
        picks = [[each for each in changes if each.name == step.change] for (step,) in chains]
        share, weights = dirichlet(derive(own_key, 0), 2, 0.7)[0, 0], dirichlet(derive(own_key, 1), 3, 0.7)[0]
        monkeypatch.setattr(np.random, "choice", lambda *_, picks=picks, replace: picks.pop(0))
        monkeypatch.setattr(np.random, "beta", lambda *_, share=share: share)
        monkeypatch.setattr(np.random, "dirichlet", lambda _, weights=weights: weights)
        errors.append(difference(run_one([op], PIXELS, keys=key), theirs(Image.fromarray(PIXELS))))
    assert np.max(errors) <= 2
    assert np.mean(errors) < 0.2


@pytest.mark.parametrize("alpha", [0.1, 1, 5])
def test_mixing_weights_are_dirichlets(alpha):
    ours, theirs = dirichlet(KEYS, 3, alpha), np.random.dirichlet([alpha] * 3, len(KEYS))
    for statistic in (lambda weights: weights[:, 0], lambda weights: weights.max(axis=1)):
        assert_same_distribution(statistic(ours), statistic(theirs))


@pytest.mark.parametrize("interpolation", ["bicubic", "random"])
def test_a_whole_recipe_is_native(interpolation):
    recipe = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "re_mode": "pixel", "re_count": 2}
    *_, augment, _, erasing = checked(create_transform(224, True, interpolation=interpolation, **recipe))
    policy = ops.TimmAugment(recipe["auto_augment"]).policy
    assert augment == ops.TimmAugment(policy, (124, 116, 104), interpolation, translate_const=100)
    assert vars(erasing) == pytest.approx(vars(ops.TimmErasing(0.25, mode="pixel", max_count=2)))


class OwnChange(timm.AugmentOp):
    pass


@functools.wraps(timm.rotate)
def wrapped_rotate(image, degrees, **options):
    return image


@pytest.mark.parametrize(
    ("attribute", "value"),
    [
        ("aug_fn", wrapped_rotate),
        ("aug_fn", timm.shear_x),
        ("level_fn", timm._shear_level_to_arg),
        ("level_fn", functools.partial(timm._rotate_level_to_arg, 5)),
        ("name", "Mine"),
        ("__class__", OwnChange),
        ("kwargs", {"fillcolor": (1, 2, 3), "resample": 3}),
    ],
)
def test_an_edited_change_stays_in_python(attribute, value):
    policy = original("rand")
    setattr(policy.ops[3], attribute, value)
    assert [type(op) for op in checked([policy])] == [Call]


@pytest.mark.parametrize("hparams", [{"img_mean": 128}, {"img_mean": "red"}, {"interpolation": (0, 3)}])
def test_hparams_that_the_op_lacks_stay_in_python(hparams):
    assert [type(op) for op in checked([original("rand", **hparams)])] == [Call]


class Boxes(list):
    """Stands for an image, and notes the boxes that are written to it."""

    def __setitem__(self, where, value):
        _, down, across = where
        self.append((down.start, across.start, down.stop - down.start, across.stop - across.start))


@pytest.mark.parametrize(
    "arguments", [{"probability": 0.25}, {"min_area": 0.3, "max_area": 0.9, "max_aspect": 1, "max_count": 3}]
)
def test_erased_boxes_have_timms_distribution(arguments):
    erasing, theirs = RandomErasing(**arguments, device="cpu"), [Boxes() for _ in KEYS]
    for boxes in theirs:
        erasing._erase(boxes, 3, *PIXELS.shape[:2], torch.float32)
    patches = list(timm_patches(checked([transforms.ToTensor(), erasing])[-1], SIZES, KEYS))
    assert_same_rates(sum(patch.rows for patch in patches).tolist(), list(map(len, theirs)))
    ours = np.vstack([np.hstack([patch.corners, patch.sizes])[patch.rows] for patch in patches])
    for columns in zip(ours.T, np.array([box for boxes in theirs for box in boxes]).T, strict=True):
        assert_same_distribution(*columns)


@pytest.mark.parametrize(("mode", "within", "between"), [("const", 0, 0), ("rand", 0, 1), ("pixel", 1, 0)])
@pytest.mark.parametrize("color", ["rgb", "gray"])
def test_each_mode_fills_its_boxes(mode, within, between, color):
    chain = [ops.Normalize(0, 0.01), ops.TimmErasing(1, min_area=0.3, mode=mode)]
    results = run(chain, [encoded(np.full_like(PIXELS, 255), "raw")] * 400, layout="nchw", color=color)
    boxes = [plane[plane < 99] for image in results for plane in image]
    assert np.mean([box.std() for box in boxes]) == pytest.approx(within, abs=0.02)
    assert np.std([box.mean() for box in boxes]) == pytest.approx(between, abs=0.1)
    assert np.mean([box.mean() for box in boxes]) == pytest.approx(0, abs=0.15)
