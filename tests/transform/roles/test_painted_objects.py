"""Objects are painted into an image, and after any chain of ops each lies under its box, mask and point."""

import cv2
import numpy as np
import pytest

from feedline import ops
from feedline_daemon import run_transform

ROLES = {"mask": "mask", "instances": "mask", "boxes": "boxes", "points": "keypoints", "target": "target"}
COLORS = 255 * np.array([(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 0)], np.uint8)
GRAY, IGNORE = 128, 255
FILL = {"fill": {"image": GRAY, "mask": IGNORE}}
MOVES = [
    ops.RandomHorizontalFlip(0.7),
    ops.RandomVerticalFlip(0.7),
    ops.RandomTranspose(0.7),
    ops.Resize((150, 110)),
    ops.Resize(130, interpolation="nearest-exact"),
    ops.RandomResizedCrop((120, 140), scale=(0.6, 1), interpolation="bicubic"),
    ops.RandomScale((0.8, 1.3)),
    ops.RandomResize(110, 170),
    ops.ScaleJitter((150, 150), (0.8, 1.2)),
    ops.RandomCrop(110, padding=5, pad_if_needed=True, **FILL),
    ops.FixedSizeCrop((120, 130), **FILL),
    ops.Pad((3, 9, 0, 14), **FILL),
    ops.Letterbox(140, **FILL),
    ops.RandomZoomOut(side_range=(1, 1.4), **FILL),
    ops.RandomRotation(40, **FILL),
    ops.RandomRotation(180, expand=True, interpolation="bilinear", **FILL),
    ops.RandomAffine(20, (0.1, 0.1), (0.8, 1.2), 10, **FILL),
]
CHOICES = [*MOVES, ops.RandomApply(MOVES[5:7]), ops.RandomChoice(MOVES), ops.SanitizeBoundingBoxes()]
# In pixels. A mask's nearest pixel, which is torchvision's, lags half a pixel more at each enlargement.
SLACK = 5


def painted(random):
    """One box in each quarter, with a point in its middle."""
    size = random.integers(110, 150, 2)
    mask, boxes = np.zeros(size, np.uint8), []
    for number, quarter in enumerate([(0, 0), (0, 1), (1, 0), (1, 1)], start=1):
        top, left = size // 2 * quarter + random.integers(0, 12, 2)
        bottom, right = np.array([top, left]) + random.integers(28, 43, 2)
        mask[top:bottom, left:right] = number
        boxes.append((left, top, right, bottom))
    boxes, labels = np.float32(boxes), np.arange(1, 5)
    points = np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, np.ones((4, 1))])[:, None]
    image, instances = COLORS[mask], mask == labels[:, None, None]
    target = image.repeat(2, axis=0).repeat(2, axis=1)
    fields = {"mask": mask, "instances": instances, "boxes": boxes, "points": points, "labels": labels}
    return fields | {"image": image, "target": target}


def interior(marks):
    return cv2.erode(marks.astype(np.uint8), np.ones((2 * SLACK + 1,) * 2), borderValue=0) > 0


def has_color(image, color):
    return (np.abs(image.astype(int) - color) < 40).all(axis=2)


def run(transform, sample, seed):
    return run_transform(transform, seed=seed, layout="nhwc", roles=ROLES, keypoint_pairs=[], **sample)


@pytest.mark.parametrize("seed", range(80))
def test_each_object_is_under_its_annotations(seed):
    random = np.random.default_rng(seed)
    made = run([CHOICES[at] for at in random.integers(len(CHOICES), size=4)], painted(random), seed)
    image, mask = made["image"], made["mask"]
    assert set(np.unique(mask)) <= {0, 1, 2, 3, 4, IGNORE}
    assert made["target"].shape == (2 * len(mask), 2 * mask.shape[1], 3)
    for number, color in [*enumerate(COLORS), (IGNORE, GRAY)]:
        for pixels in (image, made["target"][::2, ::2]):
            assert has_color(pixels, color)[interior(mask == number)].all()
            assert (mask[interior(has_color(pixels, color))] == number).all()
    for number in {1, 2, 3, 4} - set(made["labels"].tolist()):
        assert not interior(mask == number).any()
    objects = (made[name] for name in ("labels", "boxes", "instances", "points"))
    for number, box, instance, ((x, y, is_visible),) in zip(*objects, strict=True):
        np.testing.assert_array_equal(instance == 1, mask == number)
        ys, xs = np.nonzero(has_color(image, COLORS[number]))
        places = np.column_stack([xs, ys]) + 0.5
        assert ((places > box[:2] - 2) & (places < box[2:] + 2)).all()
        if is_visible:
            assert np.abs(places - (x, y)).max(axis=1).min() < SLACK


@pytest.mark.parametrize(
    "policy",
    [
        ops.RandAugment(3, 15),
        ops.TrivialAugmentWide(),
        ops.AutoAugment("svhn"),
        ops.TimmAugment("rand-m9-n3", interpolation="nearest", fill=0),
    ],
    ids=lambda policy: type(policy).__name__,
)
def test_a_policys_warps_move_everything_and_its_other_changes_only_the_image(policy):
    sample, warped = painted(np.random.default_rng(0)), 0
    sample["target"] = sample["image"]
    for seed in range(16):
        made = run([policy], sample, seed)
        alone = run_transform([policy], sample["image"], seed=seed, layout="nhwc")
        np.testing.assert_array_equal(made["image"], alone["image"])
        warped += not np.array_equal(made["mask"], sample["mask"])
        for number, color in enumerate(COLORS):
            inner = interior(made["mask"] == number)
            assert (made["target"][inner] == color).all()
            # Whatever has become of its colour, an object has only one.
            if number and inner.any():
                assert np.ptp(made["image"][inner], axis=0).max() <= 2
    assert warped


def test_a_target_gets_the_images_type_and_range_and_no_other_change_of_values():
    sample = painted(np.random.default_rng(1))
    values = [ops.ColorJitter(0.9), ops.GaussianBlur(5), ops.Grayscale(), ops.Normalize(0.5, 0.5)]
    made = run([*values, ops.RandomErasing(1)], sample, 0)
    np.testing.assert_allclose(
        made["target"], np.float32(sample["target"]) / 127.5 - 1, atol=1e-6, strict=True
    )
    for name in ("mask", "instances", "boxes", "points"):
        np.testing.assert_array_equal(made[name], sample[name])


@pytest.mark.parametrize("times", [1, 3])
def test_a_larger_target_gets_exactly_the_same_region(times):
    image = np.random.default_rng(2).integers(0, 256, (40, 50, 3), np.uint8)
    transform = [ops.RandomCrop(24, padding=6, padding_mode="symmetric"), *MOVES[:3], ops.Pad(2, fill=9)]
    for seed in range(8):
        target = image.repeat(times, axis=0).repeat(times, axis=1)
        made = run_transform(transform, image, seed=seed, roles={"target": "target"}, target=target)
        np.testing.assert_array_equal(
            made["target"], made["image"].repeat(times, axis=1).repeat(times, axis=2)
        )
