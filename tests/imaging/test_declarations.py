import contextlib
import dataclasses

import msgpack
import numpy as np
import pytest
import torch
from torchvision import transforms

from feedline import ops
from feedline._errors import UsageError
from feedline._field_ops import FieldOp
from feedline._op_wire import check_color, from_wire, output_itemsize, output_size, to_wire

EVERY_OP = (
    ops.RandomResizedCrop(np.int64(64), scale=np.array([0.5, 1]), interpolation="bicubic"),
    ops.Resize([40], max_size=50),
    ops.Resize(None, max_size=50),
    ops.CenterCrop((30, 20)),
    ops.RandomCrop(16, (1, 2), True, (1, 2, 3), "reflect"),
    ops.RandomVerticalFlip(0.25),
    ops.Pad((1, 2), 7),
    ops.RandomScale((0.5, 1)),
    ops.RandomRotation(10, transforms.InterpolationMode.BILINEAR, center=(1, 2)),
    ops.RandomAffine((5, 10), (0.1, 0.2), (0.9, 1.1), 5),
    ops.RandomApply([ops.ColorJitter(1.5, (0.5, 1), hue=0.1), ops.RandomApply([ops.GaussianBlur(3)])], 0.8),
    ops.ColorJitter(),
    ops.GaussianBlur((3, 5), 1),
    ops.RandomGrayscale(),
    ops.GaussianNoise(),
    ops.Cutout(4, value=(1, 2, 3)),
    ops.RandAugment(),
    ops.TrivialAugmentWide(fill=128),
    ops.Normalize(torch.tensor([0.5, 0.4, 0.3]), 0.2, dtype=torch.float16),
    ops.RandomHorizontalFlip(),
    ops.RandomErasing(value="random"),
)


def test_every_op_survives_the_wire():
    image_ops = {name for name in ops.__all__ if not issubclass(getattr(ops, name), FieldOp | ops.Custom)}
    assert {type(op).__name__ for op in EVERY_OP} | {"Standardize"} == image_ops
    assert from_wire(to_wire(ops.Standardize())) == (ops.Standardize(),)
    assert from_wire(msgpack.unpackb(msgpack.packb(to_wire(EVERY_OP)))) == EVERY_OP
    assert to_wire(EVERY_OP[0]) == to_wire([EVERY_OP[0]])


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
        (lambda: ops.Resize(8, antialias=False), "interpolation='linear'"),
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
        (lambda: to_wire([ops.RandomHorizontalFlip]), "call it"),
        (lambda: to_wire([transforms.Resize(8)]), "use feedline.ops.Resize"),
        (lambda: to_wire(transforms.Compose([])), "plain list"),
        (lambda: to_wire([transforms.ToTensor()]), "leave it out"),
        (lambda: to_wire(lambda image: image), "run in the daemon"),
        (lambda: to_wire("Resize"), "not 'Resize'"),
        (lambda: to_wire([ops.Normalize(0, 1), ops.CenterCrop(8)]), "before Normalize"),
        (lambda: to_wire([ops.Normalize(0, 1)] * 2), "one Normalize"),
        (lambda: from_wire([{"op": "RandomVerticalFlip"}] * 65), "at most 64"),
        (lambda: check_color([ops.Normalize((0.1, 0.2, 0.3), 1)], "gray"), "one mean"),
        (lambda: ops.Pad(-1), "not -1"),
        (lambda: ops.RandomScale((0, 1)), "scale"),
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
        (lambda: ops.RandomApply(ops.Pad(1)), "a list"),
        (lambda: ops.RandomApply([transforms.Pad(1)]), "feedline.ops"),
        (lambda: ops.RandomApply([ops.Standardize()]), "move it out"),
        (lambda: ops.RandomApply([ops.Custom("mine")]), "move it out"),
        (lambda: ops.RandomApply([ops.Captions()]), "move it out"),
        (lambda: to_wire([ops.RandomErasing(value=0.5), ops.Normalize(0, 1)]), "whole levels"),
        (lambda: to_wire([ops.Standardize(), ops.RandomApply([ops.Pad(1)])]), "before Standardize"),
        (lambda: to_wire([ops.Standardize(), ops.Normalize(0, 1)]), "at most"),
        (lambda: to_wire([ops.RandomApply([ops.Pad(1)] * 32)] * 2), "at most 64"),
        (lambda: from_wire(to_wire(ops.RandomApply([ops.Pad(1)] * 32)) * 2), "at most 64"),
        (lambda: check_color([ops.Standardize(), ops.Cutout(4, value=(1, 2, 3))], "gray"), "one value"),
    ],
)
def test_mistakes_are_explained(declare, message):
    with pytest.raises(UsageError, match=message):
        declare()


def test_nesting_is_bounded():
    items = to_wire(ops.Pad(1))
    for depth in range(1, 2000):
        items = [{"op": "RandomApply", "transforms": items}]
        if depth == 4:
            deepest = from_wire(items)
    with pytest.raises(UsageError, match="4 deep"):
        from_wire(items)
    with pytest.raises(UsageError, match="4 deep"):
        to_wire(ops.RandomApply(deepest))


def test_any_wire_input_gives_ops_or_a_usage_error():
    oddities = [None, True, -1, 2**64 - 1, 10**400, 1e308, float("nan"), "x", b"x", [], [[1]], [1] * 5, {}]
    inputs = [*oddities, *([odd] for odd in oddities)]
    for item in to_wire(EVERY_OP):
        inputs += [[item | {name: odd}] for name in [*item, "unknown", 3] for odd in oddities]
    for items in inputs:
        with contextlib.suppress(UsageError):
            output_size(from_wire(items))


def test_the_output_is_known_where_the_data_does_not_matter():
    assert output_size([]) is output_size([ops.Resize(256)]) is None
    assert output_size([ops.Resize(256), ops.CenterCrop((20, 30))]) == (20, 30)
    assert output_size([ops.CenterCrop((20, 30)), ops.Resize(11)]) == (11, 16)
    assert [output_itemsize(chain) for chain in ([], [ops.Normalize(0, 1)], EVERY_OP)] == [1, 4, 2]
    assert output_itemsize([ops.Standardize()]) == 4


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
    assert output_size([ops.CenterCrop((20, 30)), op]) == size
