"""With fixed parameters, boxes, keypoints and masks are those of torchvision's v2 transforms."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools import mask as coco_masks
from torchvision import tv_tensors
from torchvision.transforms import v2

from feedline import ops
from feedline_daemon import run_transform
from support import SHARED_DATA, needs_shared_data

ROLES = {"mask": "mask", "instances": "mask", "boxes": "boxes", "points": "keypoints"}
IGNORE = {"fill": {tv_tensors.Mask: 255, "others": 0}}


def turn(degrees, **options):
    return "RandomRotation", {"degrees": (degrees, degrees), **options}


def affine(degrees, scale, shear, **options):
    fixed = {"degrees": (degrees, degrees), "scale": (scale, scale), "shear": np.repeat(shear, 2).tolist()}
    return "RandomAffine", fixed | options


def resize(size, **options):
    return "Resize", {"size": size, **options}


def pad(padding, **options):
    return "Pad", {"padding": padding, **options}


def crop(size):
    return "CenterCrop", {"size": size}


ACROSS, DOWN = ("RandomHorizontalFlip", {"p": 1}), ("RandomVerticalFlip", {"p": 1})
EXACT = {
    "nothing": [],
    "flip across": [ACROSS],
    "flip down": [DOWN],
    "shrink": [resize((23, 31))],
    "enlarge": [resize((211, 173))],
    "shorter side": [resize(40, max_size=50)],
    "nearest": [resize((77, 29), interpolation=v2.InterpolationMode.NEAREST)],
    "nearest-exact": [resize((77, 29), interpolation=v2.InterpolationMode.NEAREST_EXACT)],
    "crop": [crop((20, 33))],
    "crop that pads": [crop((101, 30))],
    "pad": [pad([1, 2, 3, 4], **IGNORE)],
    "two fills": [
        pad([3, 0, 0, 2], **IGNORE),
        pad([0, 2, 4, 0]),
        pad(1, fill={tv_tensors.Mask: 7, "others": 0}),
    ],
    "two resizes": [resize((37, 41)), ACROSS, resize((90, 113))],
    "long chain": [resize(75), pad(9, **IGNORE), DOWN, crop((70, 81)), resize((45, 64)), ACROSS, crop(50)],
}
WARPS = {
    "turn": [turn(17.3)],
    "turn with a fill": [turn(-48.1, **IGNORE)],
    "turn about a point": [turn(25, center=(10, 20))],
    "turn and expand": [turn(33.3, expand=True)],
    "quarter turn": [turn(90, expand=True)],
    "half turn": [turn(180)],
    "eighth turn": [turn(45)],
    "halve": [affine(0, 0.5, [0, 0])],
    "affine": [affine(12.5, 1.2, [7, -4], **IGNORE)],
    "warps in a chain": [resize(70), ACROSS, turn(21), pad(4, **IGNORE), affine(-8, 0.9, [3, 0]), crop(60)],
}


def sample_of(height, width):
    random = np.random.default_rng(height)
    corners = np.sort(random.uniform(0, 1, (5, 2, 2)) * (width, height), axis=1)
    points = random.uniform(0, 1, (5, 4, 2)) * (width - 1, height - 1)
    return {
        "image": random.integers(0, 256, (height, width, 3), np.uint8),
        "mask": random.integers(0, 21, (height, width), np.uint8),
        "instances": random.integers(0, 2, (5, height, width), np.uint8),
        "boxes": corners.reshape(5, 4).astype(np.float32),
        "points": np.dstack([points, np.full((5, 4), 2)]).astype(np.float32),
    }


def by_torchvision(chain, sample):
    """Also marks the keypoints that stayed inside the image all along."""
    size = sample["mask"].shape
    values = {name: tv_tensors.Mask(sample[name]) for name in ("mask", "instances")}
    values["boxes"] = tv_tensors.BoundingBoxes(sample["boxes"], format="XYXY", canvas_size=size)
    values["points"] = tv_tensors.KeyPoints(sample["points"][..., :2].copy(), canvas_size=size)
    inside = torch.ones(sample["points"].shape[:2], dtype=torch.bool)
    for name, arguments in chain:
        values = getattr(v2, name)(**arguments)(values)
        limits = torch.tensor(values["mask"].shape[::-1])
        inside &= ((values["points"] >= 0) & (values["points"] < limits)).all(dim=2)
    return {name: value.numpy() for name, value in values.items()}, inside.numpy()


def assert_as_torchvision(chain, sample, tolerance, **files):
    """feedline gets `files` in place of the arrays of their names."""
    transform = [getattr(ops, op)(**arguments) for op, arguments in chain]
    made = run_transform(transform, roles=ROLES, keypoint_pairs=[], **sample | files)
    expected, inside = by_torchvision(chain, sample)
    for mask in ("mask", "instances"):
        np.testing.assert_array_equal(made[mask], expected[mask], strict=True)
    assert made["image"].shape[1:] == made["mask"].shape
    np.testing.assert_allclose(made["boxes"], expected["boxes"], rtol=0, atol=tolerance, strict=True)
    seen = sample["points"][..., 2]
    np.testing.assert_allclose(
        made["points"][seen > 0, :2], expected["points"][seen > 0], rtol=0, atol=tolerance
    )
    np.testing.assert_array_equal(made["points"][..., 2], seen * inside)


@pytest.mark.parametrize("size", [(48, 64), (67, 53)])
@pytest.mark.parametrize("name", [*EXACT, *WARPS])
def test_annotations_equal_torchvisions(name, size):
    tolerance = 0 if name in EXACT else 1e-4  # torchvision multiplies its matrices in float32
    assert_as_torchvision((EXACT | WARPS)[name], sample_of(*size), tolerance)


def coco_samples(file, images):
    """The first two images, as pycocotools reads their objects."""
    document = json.loads(file.read_text())
    for image in document["images"][:2]:
        objects = [each for each in document["annotations"] if each["image_id"] == image["id"]][:3]
        planes = []
        for runs in (each["segmentation"] for each in objects):
            if isinstance(runs, list) or isinstance(runs["counts"], list):
                runs = coco_masks.frPyObjects(runs, image["height"], image["width"])
            planes.append(coco_masks.decode(coco_masks.merge(runs) if isinstance(runs, list) else runs))
        instances, boxes = np.ascontiguousarray(planes), np.float32([each["bbox"] for each in objects])
        boxes[:, 2:] += boxes[:, :2]
        points = np.float32([each.get("keypoints", [0, 0, 0]) for each in objects]).reshape(len(boxes), -1, 3)
        sample = {"mask": instances.sum(axis=0, dtype=np.uint8), "instances": instances}
        yield sample | {"boxes": boxes, "points": points}, {"image": images / image["file_name"]}


def voc_samples(root):
    for file in sorted((root / "SegmentationClass").rglob("*.png")):
        ids = np.array(Image.open(file))
        (image,) = root.rglob(f"{file.stem}.jpg")
        yield sample_of(*ids.shape) | {"mask": ids}, {"image": image, "mask": file}


@needs_shared_data
@pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
@pytest.mark.parametrize("name", ["coco-keypoints", "coco-rle", "voc"])
def test_real_annotations_equal_torchvisions(name):
    root = SHARED_DATA / name
    samples = {
        "coco-keypoints": coco_samples(root / "test_coco.json", root),
        "coco-rle": coco_samples(root / "instances.json", root / "images"),
        "voc": voc_samples(root),
    }[name]
    chain = [resize(413), ACROSS, pad([30, 0, 5, 60], **IGNORE), crop((400, 380)), DOWN, resize((250, 333))]
    first, second = samples
    for sample, files in (first, second):
        assert_as_torchvision(chain, sample, 0, **files)
        assert_as_torchvision([crop(260), affine(12.5, 1.2, [7, -4], **IGNORE)], sample, 1e-3, **files)


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric"])
def test_a_mask_is_padded_with_its_own_pixels_as_its_image_is(mode):
    sample, arguments = sample_of(20, 30), {"padding": [5, 0, 2, 7], "padding_mode": mode}
    made = run_transform([ops.Pad(**arguments)], sample["image"], roles={"mask": "mask"}, mask=sample["mask"])
    np.testing.assert_array_equal(made["mask"], v2.Pad(**arguments)(tv_tensors.Mask(sample["mask"])))
