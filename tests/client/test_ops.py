import contextlib
import dataclasses

import msgpack
import numpy as np
import pytest
import torch
from torchvision import transforms

from feedline import ops
from feedline.ops.base import size_after
from feedline.ops.chains import OP_TYPES, checked
from feedline.ops.wire import from_wire, to_wire
from feedline.protocol.errors import UsageError
from feedline_daemon.transform.ops import registry

EVERY_OP = (
    ops.RandomResizedCrop(np.int64(64), scale=np.array([0.5, 1]), interpolation="bicubic"),
    ops.Resize([40], max_size=50),
    ops.Resize(None, max_size=50),
    ops.CenterCrop((30, 20)),
    ops.RandomCrop(16, (1, 2), True, (1, 2, 3), "reflect"),
    ops.RandomVerticalFlip(0.25),
    ops.FitBucket("random", "bicubic"),
    ops.Pad((1, 2), 7),
    ops.RandomScale((0.5, 1)),
    ops.RandomRotation(10, transforms.InterpolationMode.BILINEAR, center=(1, 2)),
    ops.RandomAffine((5, 10), (0.1, 0.2), (0.9, 1.1), 5),
    ops.RandomApply([ops.ColorJitter(1.5, (0.5, 1), hue=0.1), ops.RandomApply([ops.GaussianBlur(3)])], 0.8),
    ops.ColorJitter(),
    ops.GaussianBlur((3, 5), 1),
    ops.RandomGrayscale(),
    ops.RandomSolarize(128),
    ops.GaussianNoise(),
    ops.Cutout(4, value=(1, 2, 3)),
    ops.RandAugment(),
    ops.TrivialAugmentWide(fill=128),
    ops.AutoAugment(transforms.AutoAugmentPolicy.SVHN),
    ops.AugMix(5, all_ops=False),
    ops.ThreeAugment(),
    ops.TimmAugment("rand-m9-mstd0.5-inc1", (124, 116, 104), "bicubic"),
    ops.TimmAugment(ops.TimmAugment("rand-mstd101-t3aw").policy),
    ops.RandomChoice([ops.Grayscale(3), ops.RandomInvert()], p=(1, 3)),
    ops.Grayscale(3),
    ops.PillowBlur(1, p=0.1),
    ops.RandomInvert(),
    ops.RandomPosterize(2),
    ops.RandomEqualize(1),
    ops.RandomAdjustSharpness(2),
    ops.RandomAutocontrast(),
    ops.RandomPhotometricDistort(hue=(0, 0.1), p=1),
    ops.ScaleJitter((64, 48), (0.5, 1), "bicubic"),
    ops.RandomShortestSize(range(32, 64, 8), 80),
    ops.RandomResize(20, 40, antialias=False),
    ops.RandomZoomOut({"image": (1, 2, 3), "mask": 255}, (1, 2), 0.3),
    ops.RandomIoUCrop(0.5, sampler_options=[0.3, 1], trials=5),
    ops.FixedSizeCrop((30, 20), {"others": 255}),
    ops.PadIfSmaller(40, {"mask": 1000, "target": 9}),
    ops.Letterbox(32, {"mask": 255}, center=False),
    ops.RandomTranspose(),
    ops.ClampBoundingBoxes(),
    ops.SanitizeBoundingBoxes(2, 9),
    ops.Normalize(torch.tensor([0.5, 0.4, 0.3]), 0.2, dtype=torch.float16),
    ops.RandomHorizontalFlip(),
    ops.RandomErasing(value="random"),
    ops.TimmErasing(0.25, mode="pixel", max_count=3),
    ops.MixUp(0.8, 10),
    ops.CutMix(label_smoothing=0.1, partner="opposite"),
)


def test_every_op_survives_the_wire():
    image_ops = {name for name in ops.__all__ if getattr(ops, name).scope in ("image", "batch")}
    assert {type(op).__name__ for op in EVERY_OP} | {"Standardize"} == image_ops
    assert from_wire(to_wire([ops.Standardize()])) == (ops.Standardize(),)
    assert from_wire(msgpack.unpackb(msgpack.packb(to_wire(EVERY_OP)))) == EVERY_OP
    assert checked(EVERY_OP[0]) == checked([EVERY_OP[0]])


def test_each_declaration_has_an_implementation_and_there_are_no_others():
    for kind in OP_TYPES.values():
        assert callable(registry.implementation_of(kind))
    assert set(registry._IMPLEMENTATIONS) == set(OP_TYPES.values())


def test_ops_are_immutable_and_spelling_does_not_matter():
    assert hash(ops.CenterCrop(8)) == hash(ops.CenterCrop([8, 8]))
    assert ops.Resize(8, transforms.InterpolationMode.BICUBIC) == ops.Resize(8, "bicubic")
    for dtype in (np.float16, np.dtype("float16"), torch.float16):
        assert ops.Normalize(0, 1, dtype=dtype).dtype == "float16"
    with pytest.raises(dataclasses.FrozenInstanceError):
        EVERY_OP[0].size = 3


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: ops.Resize(0), "from 1 to 16384, not 0"),
        (lambda: ops.Resize(224.0), "not 224.0"),
        (lambda: ops.Resize(224, 224), "interpolation must be one of"),
        (lambda: ops.Resize(None), "needs a size"),
        (lambda: ops.Resize((8, 8), max_size=9), "leave out max_size"),
        (lambda: ops.Resize(8, max_size=8), "above its size"),
        (lambda: ops.Resize(8, antialias="no"), "True or False"),
        (lambda: ops.CenterCrop((3, 8, 8)), r"\(height, width\)"),
        (lambda: ops.RandomResizedCrop(8, scale=(1, 0.5)), "low <= high"),
        (lambda: ops.RandomResizedCrop(8, ratio=(0, 1)), "ratio"),
        (lambda: ops.RandomCrop(8, padding=-1), "not -1"),
        (lambda: ops.RandomCrop(8, fill=256), "not 256"),
        (lambda: ops.RandomCrop(8, padding_mode="wrap"), "'reflect'"),
        (lambda: ops.RandomHorizontalFlip(50), "from 0 to 1"),
        (lambda: ops.Normalize((123.7, 116.3, 103.5), 1), "divide it by 255"),
        (lambda: ops.Normalize(0.5, 0), "std"),
        (lambda: ops.Normalize(float("nan"), 1), "finite"),
        (lambda: ops.Normalize(0, 1, dtype=np.float64), "'float16'"),
        (lambda: checked([ops.RandomHorizontalFlip]), "call it"),
        (lambda: checked("Resize"), "not 'Resize'"),
        (lambda: checked([ops.Normalize(0, 1), ops.CenterCrop(8)]), "before Normalize"),
        (lambda: checked([ops.Normalize(0, 1)] * 2), "one Normalize"),
        (lambda: from_wire([{"op": "RandomVerticalFlip"}] * 65), "at most 64"),
        (lambda: checked([ops.Normalize((0.1, 0.2, 0.3), 1)], "gray"), "one mean"),
        (lambda: ops.Pad(-1), "not -1"),
        (lambda: ops.RandomScale((0, 1)), "scale"),
        (lambda: ops.RandomResize(8, 8), r"use Resize\(8\)"),
        (lambda: ops.RandomShortestSize([]), "one integer, or several"),
        (lambda: ops.RandomZoomOut(side_range=(0.5, 2)), "from 1 to"),
        (lambda: ops.RandomIoUCrop(max_scale=2), "from 0 to 1"),
        (lambda: ops.RandomPhotometricDistort(0.2), "a pair"),
        (lambda: ops.SanitizeBoundingBoxes(labels_getter=None), "all its fields"),
        (lambda: ops.Letterbox(8, {"masks": 255}), "its keys are roles"),
        (lambda: ops.PadIfSmaller(8, {"mask": (1, 2, 3)}), "for masks"),
        (lambda: ops.RandomRotation(-5), "degrees"),
        (lambda: ops.RandomRotation(5, "area"), "'nearest'"),
        (lambda: ops.RandomAffine(0, translate=(4, 4)), "from 0 to 1"),
        (lambda: ops.RandomAffine(0, shear=90), "shear"),
        (lambda: ops.ColorJitter(hue=0.6), "to 0.5"),
        (lambda: ops.ColorJitter((2, 1)), "low <= high"),
        (lambda: ops.GaussianBlur(4), "odd"),
        (lambda: ops.GaussianNoise(sigma=25), "0-1 units"),
        (lambda: ops.RandomErasing(value="noise"), "'random'"),
        (lambda: ops.Cutout(8, holes=0), "holes"),
        (lambda: ops.RandAugment(magnitude=31), "from 0 to 30"),
        (lambda: ops.RandomPosterize(9), "from 0 to 8"),
        (lambda: ops.RandomInvert(2), "RandomInvert's p"),
        (lambda: ops.RandomAdjustSharpness(-1), "sharpness_factor"),
        (lambda: ops.PillowBlur((2, 1)), "low <= high"),
        (lambda: ops.Grayscale(2), "1 or 3"),
        (lambda: ops.RandomApply([ops.Grayscale()]), "move it out"),
        (lambda: checked([ops.Grayscale(), ops.Grayscale(3)]), "three channels"),
        (lambda: checked([ops.Grayscale(), ops.Normalize((0.1, 0.2, 0.3), 1)]), "one mean"),
        (lambda: ops.AutoAugment("v0"), "'imagenet'"),
        (lambda: ops.AugMix(severity=11), "from 1 to 10"),
        (lambda: ops.TimmAugment("imagenet"), "'rand', 'augmix', 'v0'"),
        (lambda: ops.TimmAugment("rand-m9-w0"), "cannot have 'w0'"),
        (lambda: ops.TimmAugment("rand-m9.5"), "cannot have 'm9.5'"),
        (lambda: ops.TimmAugment("rand-inc"), "cannot have 'inc'"),
        (lambda: ops.TimmAugment("rand-m9-m8"), "at most once"),
        (lambda: ops.TimmAugment("rand-n15-t3aw"), "from 0 to 14"),
        (lambda: ops.TimmAugment("augmix-w0"), "at least 1"),
        (lambda: ops.TimmAugment("v0", fill=(0.485, 0.456, 0.406)), "from 0 to 255"),
        (lambda: ops.TimmErasing(mode="noise"), "'pixel'"),
        (lambda: ops.TimmErasing(min_count=3, max_count=2), "from 3 to 64"),
        (lambda: checked([ops.TimmErasing()]), "after Normalize"),
        (lambda: ops.RandomChoice([ops.Pad(1)], p=(1, 2)), "a weight for each"),
        (lambda: ops.RandomChoice([ops.Pad(1), ops.MixUp()]), "not both"),
        (lambda: checked([ops.CutMix(), ops.Pad(1)]), "comes last"),
        (lambda: ops.RandomApply(ops.Pad(1)), "a list"),
        (lambda: ops.RandomApply([ops.Standardize()]), "move it out"),
        (lambda: ops.RandomApply([ops.Custom("mine")]), "move it out"),
        (lambda: ops.RandomApply([ops.Captions()]), "move it out"),
        (lambda: checked([ops.RandomErasing(value=0.5), ops.Normalize(0, 1)]), "whole levels"),
        (lambda: checked([ops.Standardize(), ops.RandomApply([ops.Pad(1)])]), "before Standardize"),
        (lambda: checked([ops.Standardize(), ops.Normalize(0, 1)]), "at most"),
        (lambda: checked([ops.RandomApply([ops.Pad(1)] * 32)] * 2), "at most 64"),
        (lambda: from_wire(to_wire([ops.RandomApply([ops.Pad(1)] * 32)]) * 2), "at most 64"),
        (lambda: checked([ops.Standardize(), ops.Cutout(4, value=(1, 2, 3))], "gray"), "one value"),
    ],
)
def test_mistakes_are_explained(declare, message):
    with pytest.raises(UsageError, match=message):
        declare()


def test_other_libraries_steps_and_functions_are_accepted():
    given = transforms.Compose([transforms.Resize(8), lambda image: image, transforms.ToTensor()])
    assert [type(op).__name__ for op in checked(given)] == ["Resize", "Call", "Normalize"]


def test_nesting_is_bounded():
    items = to_wire([ops.Pad(1)])
    for depth in range(1, 2000):
        items = [{"op": "RandomApply", "transforms": items}]
        if depth == 4:
            deepest = from_wire(items)
    with pytest.raises(UsageError, match="4 deep"):
        from_wire(items)
    with pytest.raises(UsageError, match="4 deep"):
        checked(ops.RandomApply(deepest))


def test_any_wire_input_gives_ops_or_a_usage_error():
    oddities = [None, True, -1, 2**64 - 1, 10**400, 1e308, float("nan"), "x", b"x", [], [[1]], [1] * 5, {}]
    inputs = [*oddities, *([odd] for odd in oddities)]
    for op, item in zip(EVERY_OP, to_wire(EVERY_OP), strict=True):
        inputs += [[item | {name: odd}] for name in ["op", *vars(op), "transforms", 3] for odd in oddities]
    policy = [[[["Rotate", 0.5, 9, 0.5, 10]]], 1, [1], 0, 1.0, False]
    for odd in oddities:
        changes = [[*policy[0][0][0][:place], odd, *policy[0][0][0][place + 1 :]] for place in range(5)]
        configs = [[*policy[:place], odd, *policy[place + 1 :]] for place in range(6)]
        configs += [[choices, *policy[1:]] for choices in ([odd], [[odd]], *([[each]] for each in changes))]
        inputs += [[{"op": "TimmAugment", "config": config}] for config in configs]
    for items in inputs:
        with contextlib.suppress(UsageError):
            size_after(checked(from_wire(items)))


def test_the_output_is_known_where_the_data_does_not_matter():
    assert size_after([]) is size_after([ops.Resize(256)]) is None
    assert size_after([ops.Resize(256), ops.CenterCrop((20, 30))]) == (20, 30)
    assert size_after([ops.CenterCrop((20, 30)), ops.Resize(11)]) == (11, 16)
    for op, size in {
        ops.Letterbox((8, 9)): (8, 9),
        ops.FixedSizeCrop(25): (25, 25),
        ops.PadIfSmaller(25): (25, 30),
        ops.RandomTranspose(1): (30, 20),
        ops.SanitizeBoundingBoxes(): (20, 30),
        ops.RandomTranspose(): None,
        ops.RandomZoomOut(): None,
        ops.RandomIoUCrop(): None,
        ops.ScaleJitter(8): None,
    }.items():
        assert op.size_after((20, 30)) == size


@pytest.mark.parametrize(
    ("op", "size"),
    [
        (ops.Pad((1, 2, 3, 4)), (26, 34)),
        (ops.RandomScale(), None),
        (ops.RandomRotation(5), (20, 30)),
        (ops.RandomRotation(5, expand=True), None),
        (ops.RandomApply([ops.Pad(1)]), None),
        (ops.RandomApply([ops.Pad(1)], p=1), (22, 32)),
        (ops.RandomApply([ops.Pad(1), ops.RandomCrop((20, 30))]), (20, 30)),
    ],
)
def test_the_size_is_unknown_where_a_draw_decides_it(op, size):
    assert size_after([ops.CenterCrop((20, 30)), op]) == size
