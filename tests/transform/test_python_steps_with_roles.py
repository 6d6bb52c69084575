"""Steps in Python get what a Compose would give them, and annotations never stay behind."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from feedline import UsageError, ValuesOnly, ops
from feedline_daemon import run_transform
from support import picture

IMAGE, LARGE = picture(1, 24, 32), picture(2, 48, 64)
BOXES = np.array([[2, 3, 12, 20], [20, 4, 30, 10], [14, 14, 18, 22]], np.float32)
MASKS = np.random.default_rng(0).integers(0, 2, (3, 24, 32), np.uint8)
OBJECTS = {"boxes": BOXES, "labels": np.array([5, 6, 7]), "masks": MASKS}
ROLES = {"boxes": "boxes", "labels": "objects", "masks": "mask"}
POINTS = np.array([[[4, 5, 2], [9, 7, 1]]], np.float32)
FLOATS = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
FLIP, CROP = v2.RandomHorizontalFlip(1), v2.CenterCrop((16, 20))


class OwnCrop(v2.CenterCrop):
    """A subclass has no translation."""


class OwnFlip(v2.RandomHorizontalFlip):
    pass


def unchanged(image, target):
    return image, target


def drop_second(image, target):
    return image, {
        name: tv_tensors.wrap(each[::2], like=each) if name != "labels" else each[::2]
        for name, each in target.items()
    }


def make_floats(image, target=None):
    return v2.functional.to_image(image) / 255, target


def arithmetic(image, target):
    return image, target | {"boxes": target["boxes"] + 0}


def with_objects(steps):
    return run_transform(steps, IMAGE, roles=ROLES, **OBJECTS)


def assert_same(made, expected):
    assert made.keys() == expected.keys()
    for name, value in expected.items():
        value = v2.functional.pil_to_tensor(value) if isinstance(value, Image.Image) else value
        np.testing.assert_allclose(made[name], value.numpy(), atol=1e-5, err_msg=name)


@pytest.mark.parametrize(
    "steps",
    [
        [FLIP, drop_second, CROP, *FLOATS],
        [CROP, OwnCrop(12), FLIP, v2.Pad(2), unchanged],
        [v2.RandomApply([OwnCrop(12)], 1), FLIP],
        [v2.RandomApply([OwnCrop(12)], 0), FLIP],
        [make_floats, FLIP, CROP],
        [*FLOATS, drop_second, CROP],
        [FLIP, ValuesOnly(ImageOps.invert), CROP],
        [CROP, ValuesOnly(v2.functional.to_image), FLIP],
        [FLIP, *FLOATS, v2.GaussianNoise(0.1, 0)],
        [FLIP, *FLOATS, v2.ConvertBoundingBoxFormat("CXCYWH")],
        [v2.ConvertBoundingBoxFormat("XYWH"), FLIP, CROP],
        [v2.Lambda(lambda masks: tv_tensors.Mask(1 - masks), tv_tensors.Mask), FLIP],
    ],
)
def test_objects_equal_those_of_a_compose(steps):
    boxes = tv_tensors.BoundingBoxes(BOXES.copy(), format="XYXY", canvas_size=(24, 32))
    target = {"boxes": boxes, "labels": torch.tensor([5, 6, 7]), "masks": tv_tensors.Mask(MASKS)}
    image, target = v2.Compose(steps)(Image.fromarray(IMAGE), target)
    assert_same(with_objects(steps), {"image": image, **target})


def test_sanitizing_in_python_drops_an_object_from_all_its_fields():
    fields = OBJECTS | {"iscrowd": np.array([0, 1, 2]), "points": POINTS.repeat(3, axis=0)}
    roles = ROLES | {"iscrowd": "objects", "points": "keypoints"}
    steps = [v2.CenterCrop((6, 16)), v2.SanitizeBoundingBoxes(min_size=2)]
    native, made = (
        run_transform([*first, *steps], IMAGE, roles=roles, **fields) for first in ([], [make_floats])
    )
    assert made["iscrowd"].tolist() == [0]
    assert_same({name: made[name] for name in roles}, {name: torch.tensor(native[name]) for name in roles})


def test_boxes_that_lost_their_type_still_follow():
    made = with_objects([*FLOATS, arithmetic, OwnFlip(1)])
    assert made["boxes"][0].tolist() == [20, 3, 30, 20]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_lone_mask_is_the_target(dtype):
    def remap(image, mask):
        assert isinstance(mask, tv_tensors.Mask)
        mask[mask == 1] = np.iinfo(dtype).max
        return image, mask

    ids = MASKS[0] + MASKS[1] * np.array([np.iinfo(dtype).max - 1], dtype)
    made = run_transform([remap, OwnFlip(1), CROP], IMAGE, roles={"mask": "mask"}, mask=ids)["mask"]
    assert made.dtype == dtype
    np.testing.assert_array_equal(made, np.where(ids == 1, np.iinfo(dtype).max, ids)[4:20, 6:26][:, ::-1])


@pytest.mark.parametrize(
    "steps",
    [
        [OwnFlip(1), *FLOATS],
        [*FLOATS, OwnFlip(1)],
        [v1.ToTensor(), OwnFlip(1)],
        [FLIP, *FLOATS, v2.GaussianNoise(0, 0)],
        [FLIP, ValuesOnly(ImageOps.exif_transpose), v1.ToTensor()],
    ],
)
def test_a_target_image_follows_in_the_range_of_its_image(steps):
    made = run_transform(steps, IMAGE, roles={"target": "target"}, target=LARGE)
    pair = {"image": IMAGE, "target": LARGE}
    assert_same(made, {name: v1.ToTensor()(each[:, ::-1].copy()) for name, each in pair.items()})


def test_a_larger_target_is_not_given_another_region():
    with pytest.raises(UsageError, match="does not give a larger target the image's region"):
        run_transform(OwnCrop(12), IMAGE, roles={"target": "target"}, target=LARGE)


def test_keypoints_keep_their_visibility_and_their_sides():
    def run(steps, pairs):
        roles = {"points": "keypoints"}
        return run_transform(steps, IMAGE, roles=roles, keypoint_pairs=pairs, points=POINTS)[
            "points"
        ].tolist()

    assert run([OwnCrop((20, 28))], []) == [[[2, 3, 2], [7, 5, 1]]]
    assert run([unchanged, FLIP], [(0, 1)]) == run([FLIP], [(0, 1)])
    assert run([OwnFlip(1)], []) == run([FLIP], [])
    for steps in ([OwnFlip(1)], [make_floats, FLIP]):
        with pytest.raises(UsageError, match="swaps no left and right"):
            run(steps, [(0, 1)])


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (ImageOps.mirror, "mirror runs in Python and takes only the image"),
        (v2.RandomApply([ImageOps.mirror], 0), "takes only the image"),
        (v2.Lambda(ImageOps.mirror), "takes only the image"),
        (v1.RandomPerspective(), "takes only the image"),
        (lambda image, radius=2: image, "takes only the image"),
        ([make_floats, v1.RandomHorizontalFlip()], "takes only the image"),
        (ValuesOnly(lambda image: image.resize((8, 8))), "may change only values"),
        (lambda image, target: image, "must return both"),
        (lambda image, target: (image, {}), "must stay a dict"),
        (lambda image, target: (image.resize((8, 8)), target), r"'masks' is \(24, 32\) pixels"),
        (lambda image, target: (image, target | {"labels": [5]}), "'labels' has 1 objects"),
        (lambda image, target: (image, target | {"masks": target["masks"] / 2}), "has no 0.5"),
        (lambda image, target: (image, target | {"boxes": target["boxes"][:, :3]}), "had the shape"),
        ([v2.ConvertBoundingBoxFormat("XYWH"), ops.RandomHorizontalFlip()], "not XYXY"),
    ],
)
def test_what_would_leave_annotations_behind_is_refused(steps, message):
    with pytest.raises(UsageError, match=message):
        with_objects(steps)


def test_custom_gets_and_changes_all_fields():
    def first_object(sample, rng):
        assert sample["boxes"][0].tolist() == [20, 3, 30, 20]
        return sample | {name: sample[name][:1] for name in ROLES}

    made = with_objects([FLIP, ops.Custom(first_object), FLIP])
    for name, value in OBJECTS.items():
        np.testing.assert_array_equal(made[name], value[:1])
