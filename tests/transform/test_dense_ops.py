"""The ops for dense tasks, against torchvision v2 and plain numpy."""

import itertools
from collections import defaultdict

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

from feedline import UsageError, ops
from feedline.ops.chains import checked
from feedline_daemon import DatasetWriter, run_transform
from support import Daemon
from transform.translation import comparison
from transform.translation.comparison import MEAN, STD, calls

HEIGHT, WIDTH = 60, 83
# Each pixel holds its own row and column, so a result shows where it was cut.
PIXELS = np.dstack([*np.indices((HEIGHT, WIDTH)), np.full((HEIGHT, WIDTH), 200)]).astype(np.uint8)
PICTURE = comparison.PIXELS[10:40, 10:50]
BOXES = np.array([[2, 3, 20, 30], [30, 10, 75, 55], [70, 45, 82, 59], [40.5, 2, 44, 6.25]], np.float32)
IDS = (1 + PIXELS[..., 0] // 9 + PIXELS[..., 1] // 7).astype(np.uint8)
ROLES = {"boxes": "boxes", "labels": "objects", "masks": "mask", "keypoints": "keypoints", "mask": "mask"}


def sample(boxes=BOXES):
    """Every field of an object tells its number."""
    numbers = np.arange(len(boxes))
    return {
        "boxes": np.asarray(boxes, np.float32).reshape(-1, 4),
        "labels": numbers,
        "masks": (numbers[:, None, None] == IDS).astype(np.uint8),
        "keypoints": np.ones((len(boxes), 1, 3), np.float32),
        "mask": IDS,
    }


def ours(transform, fields, seed=0):
    roles = {name: ROLES[name] for name in fields}
    pairs = {"keypoint_pairs": []} if "keypoints" in fields else {}
    return run_transform(transform, PIXELS, seed=seed, layout="nhwc", roles=roles, **pairs, **fields)


def wrapped(fields):
    return {
        "image": Image.fromarray(PIXELS),
        "boxes": tv_tensors.BoundingBoxes(fields["boxes"].copy(), format="XYXY", canvas_size=(HEIGHT, WIDTH)),
        "labels": torch.tensor(fields["labels"]),
        "masks": tv_tensors.Mask(fields["masks"].copy()),
        "mask": tv_tensors.Mask(fields["mask"].copy()),
    }


def assert_same_annotations(made, expected):
    for name in ("boxes", "labels", "masks", "mask"):
        assert made[name].shape == expected[name].shape, name
        np.testing.assert_allclose(made[name], expected[name], rtol=0, atol=1e-4, err_msg=name)
    assert len(made["keypoints"]) == len(made["boxes"])


ODD_BOXES = [*BOXES, [5, 5, 5.5, 20], [5, 5, 7, 7], [-1, 4, 9, 9], [70, 4, 83.5, 9], [0, 0, 83, 60]]
FIXED = {
    "scale jitter": v2.ScaleJitter((100, 50), (1.3, 1.3)),
    "shortest size": v2.RandomShortestSize(90, 110),
    "resize": v2.RandomResize(31, 32),
    "zoom out": v2.RandomZoomOut(defaultdict(int, {tv_tensors.Mask: 255}), (1.015, 1.015), 1),
    "photometric": v2.RandomPhotometricDistort(p=1),
    "sanitize": v2.SanitizeBoundingBoxes(),
    "sanitize by side": v2.SanitizeBoundingBoxes(3.5),
    "sanitize by area": v2.SanitizeBoundingBoxes(min_area=15),
    "sanitize all": v2.SanitizeBoundingBoxes(99),
    "clamp": v2.Compose([v2.ClampBoundingBoxes(), v2.SanitizeBoundingBoxes()]),
    "clamping mode": v2.Compose([v2.SetClampingMode("hard"), v2.CenterCrop((20, 41))]),
    "crop that pads": v2.RandomCrop((60, 87), (2, 0), True, {tv_tensors.Mask: 255, "others": 0}),
}


@pytest.mark.parametrize("name", FIXED)
def test_annotations_equal_torchvisions(name):
    fields = sample(ODD_BOXES if name.startswith(("sanitize", "clamp")) else BOXES)
    assert not calls(FIXED[name])
    assert_same_annotations(ours(FIXED[name], fields), FIXED[name](wrapped(fields)))


def test_boxes_without_clamping_are_refused():
    with pytest.raises(UsageError, match="SetClampingMode"):
        checked(v2.Compose([v2.SetClampingMode(None), v2.CenterCrop(9)]))


def test_a_center_crop_that_pads_keeps_boxes_with_the_pixels():
    step = v2.CenterCrop((HEIGHT + 11, WIDTH + 15))
    made = ours(step, sample())
    assert np.array_equal(made["mask"], step(wrapped(sample()))["mask"])
    top, left = np.argwhere(made["mask"])[0]
    assert np.array_equal(made["boxes"], BOXES + np.tile([left, top], 2))


def test_a_photometric_distortion_is_one_of_torchvisions_twelve():
    factors = {"brightness": 1.1, "contrast": 0.6, "saturation": 1.4, "hue": 0.04}
    step = v2.RandomPhotometricDistort(**{name: (each, each) for name, each in factors.items()}, p=1)
    params = {f"{name}_factor": each for name, each in factors.items()}
    results = [
        step.transform(
            Image.fromarray(PICTURE), params | {"contrast_before": first, "channel_permutation": order}
        )
        for first in (True, False)
        for order in map(list, itertools.permutations(range(3)))
    ]
    made = np.array(comparison.ours(step, PICTURE, count=80), int).transpose(0, 2, 3, 1)
    errors = np.abs(made[:, None] - np.array(results)).mean(axis=(2, 3, 4))
    assert errors.min(axis=1).max() < 1
    assert len(set(errors.argmin(axis=1))) == 12


def crop_of(pixels):
    return (*pixels[0, 0, :2].tolist(), *pixels.shape[:2])


def test_an_iou_crop_keeps_the_objects_whose_centre_it_holds():
    step, fields = v2.RandomIoUCrop(sampler_options=[0.0, 0.3]), sample()
    x, y = (BOXES[:, :2] + BOXES[:, 2:]).T / 2
    for seed in range(20):
        made = ours([step, v2.SanitizeBoundingBoxes()], fields, seed)
        top, left, height, width = crop_of(made["image"])
        inside = torch.tensor((left < x) & (x < left + width) & (top < y) & (y < top + height))
        params = {"top": top, "left": left, "height": height, "width": width, "is_within_crop_area": inside}
        given = wrapped(fields)
        given |= {name: step.transform(given[name], params) for name in given if name != "labels"}
        assert_same_annotations(made, v2.SanitizeBoundingBoxes()(given))
        assert inside.any()


def test_iou_crops_are_distributed_as_torchvisions():
    step, count = v2.RandomIoUCrop(0.4, 0.9, 0.8, 1.5, [0.0, 0.6, 0.6, 0.6, 1.0], trials=6), 700
    torch.manual_seed(0)
    given = [wrapped(sample())[name] for name in ("image", "boxes")]
    drawn = [step.make_params(given) for _ in range(count)]
    whole = {"top": 0, "left": 0, "height": HEIGHT, "width": WIDTH}
    theirs = np.array([[(each or whole)[name] for name in whole] for each in drawn])
    native = checked(step)
    mine = np.array([crop_of(ours(native, {"boxes": BOXES}, seed)["image"]) for seed in range(count)])
    shares = [(each[..., None] <= np.arange(WIDTH)).mean(axis=0) for each in (mine, theirs)]
    assert np.abs(shares[0] - shares[1]).max() < 0.1


@pytest.mark.parametrize("boxes", [[], [[1, 1, 2, 2]]])
def test_an_image_that_no_iou_crop_suits_stays_whole(boxes):
    made = ours(ops.RandomIoUCrop(sampler_options=[0.9]), sample(boxes))
    assert np.array_equal(made["image"], PIXELS)
    assert made["boxes"].tolist() == boxes


@pytest.mark.parametrize("op", [ops.RandomIoUCrop(), v2.SanitizeBoundingBoxes(), ops.ClampBoundingBoxes()])
def test_an_op_that_reads_boxes_is_refused_without_them(op):
    with pytest.raises(UsageError, match="boxes"):
        run_transform(op, PIXELS)


FILL = {"image": (1, 2, 3), "mask": 255}


@pytest.mark.parametrize(
    ("op", "resized", "borders"),
    [
        (ops.Letterbox((50, 41), FILL), (30, 41), (0, 10, 0, 10)),
        (ops.Letterbox((120, 171), FILL), (120, 166), (2, 0, 3, 0)),
        (ops.Letterbox((120, 171), FILL, center=False), (120, 166), (0, 0, 5, 0)),
        (ops.Letterbox(100, FILL, upscale=False), (60, 83), (8, 20, 9, 20)),
        (ops.PadIfSmaller(70, FILL), (60, 83), (0, 0, 0, 10)),
        (ops.FixedSizeCrop((64, 90), FILL), (60, 83), (0, 0, 7, 4)),
    ],
)
def test_a_canvas_is_a_resize_and_a_padding(op, resized, borders):
    fills = {Image.Image: FILL["image"], tv_tensors.Mask: FILL["mask"]}
    expected = v2.Compose([v2.Resize(resized), v2.Pad(borders, fills)])(wrapped(sample()))
    made = ours(op, sample())
    assert_same_annotations(made, expected)
    assert np.abs(made["image"].astype(int) - expected["image"]).max() <= 2


def test_a_fixed_size_crop_draws_once_and_drops_what_it_cuts_away():
    corners, counts = set(), set()
    for seed in range(30):
        made = ours(ops.FixedSizeCrop((30, 23)), sample(), seed)
        top, left, _, _ = crop_of(made["image"])
        boxes = (BOXES - [left, top] * 2).clip(0, [23, 30] * 2)
        kept = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        assert top == left // 2
        assert made["labels"].tolist() == np.flatnonzero(kept).tolist()
        assert made["boxes"].tolist() == boxes[kept].tolist()
        corners.add(left)
        counts.add(kept.sum())
    assert len(corners) > 15
    assert len(counts) > 1


def test_flips_and_a_transpose_give_a_pair_all_eight_symmetries():
    steps = [ops.RandomHorizontalFlip(), ops.RandomVerticalFlip(), ops.RandomTranspose()]
    image, seen = PIXELS[:4, :6], set()
    for seed in range(40):
        pair = {"roles": {"target": "target"}, "target": image.repeat(2, 0).repeat(2, 1)}
        made = run_transform(steps, image, seed=seed, layout="nhwc", **pair)
        assert np.array_equal(made["target"], made["image"].repeat(2, 0).repeat(2, 1))
        seen.add(made["image"].tobytes())
    assert seen == {np.rot90(each, k).tobytes() for each in (image, image[::-1]) for k in range(4)}


COLOR = (123.0, 117.0, 104.0)
SSD_FILL = defaultdict(lambda: COLOR, {tv_tensors.Mask: 0})
FLIP = v2.RandomHorizontalFlip()
GEOMETRY = {
    "hflip": [FLIP],
    "multiscale": [v2.RandomShortestSize(range(48, 81, 8), 133), FLIP],
    "lsj": [v2.ScaleJitter((64, 64), antialias=True), ops.FixedSizeCrop(size=(64, 64), fill=COLOR), FLIP],
    "ssd": [v2.RandomPhotometricDistort(), v2.RandomZoomOut(SSD_FILL), v2.RandomIoUCrop(), FLIP],
    "ssdlite": [v2.RandomIoUCrop(), FLIP],
    "segmentation": [
        v2.RandomResize(26, 104),
        FLIP,
        ops.PadIfSmaller(48, fill={tv_tensors.Mask: 255, "others": 0}),
        v2.RandomCrop(48),
    ],
    "segmentation's eval": [v2.Resize((52, 52))],
}


def preset(name, backend):
    """With the conversions that torchvision's scripts put around it for each of their backends."""
    if name.startswith("segmentation"):
        image = tv_tensors.Image if backend == "tv_tensor" else torch.Tensor
        dtypes = {image: torch.float32, tv_tensors.Mask: torch.int64, "others": None}
        end = [v2.PILToTensor(), v2.ToDtype(dtypes, scale=True), v2.Normalize(MEAN, STD)]
    else:
        to_corners = v2.ConvertBoundingBoxFormat(tv_tensors.BoundingBoxFormat.XYXY)
        end = [v2.ToImage(), v2.ToDtype(torch.float, scale=True), to_corners, v2.SanitizeBoundingBoxes()]
    start = {"pil": [], "tensor": [v2.PILToTensor()], "tv_tensor": [v2.ToImage()]}[backend]
    return v2.Compose([*start, *GEOMETRY[name], *end[len(start) :], v2.ToPureTensor()])


@pytest.mark.parametrize("backend", ["pil", "tensor", "tv_tensor"])
@pytest.mark.parametrize("name", GEOMETRY)
def test_the_reference_presets_are_native(name, backend):
    assert not calls(preset(name, backend))
    for seed in range(3):
        made = ours(preset(name, backend), sample(), seed)
        assert made["image"].dtype == np.float32
        assert made["masks"].shape == (len(made["labels"]), *made["image"].shape[:2])
        assert made["mask"].dtype == (np.int64 if name.startswith("segmentation") else np.uint8)


def test_a_copy_of_a_reference_class_is_pointed_to_the_op():
    (call,) = calls(type("PadIfSmaller", (v2.Transform,), {"__module__": "v2_extras"})())
    assert "ops.PadIfSmaller" in call.reason


def masks_as(dtype):
    return v2.ToDtype({tv_tensors.Mask: dtype, "others": None})


IN_PYTHON = [v2.ToImage(), comparison.TO_FLOATS, v2.RandomChannelPermutation()]


@pytest.mark.parametrize(
    ("dtype", "before"), [(torch.bool, []), (torch.int64, []), (torch.float64, []), (torch.int64, IN_PYTHON)]
)
def test_masks_take_the_type_that_to_dtype_names(dtype, before):
    steps = v2.Compose([*before, masks_as(dtype), v2.Pad(2, {tv_tensors.Mask: 1, "others": 0})])
    made, expected = ours(steps, sample()), steps(wrapped(sample()))
    for name in ("mask", "masks"):
        torch.testing.assert_close(torch.from_numpy(made[name]), expected[name].data, rtol=0, atol=0)


@pytest.mark.parametrize("before", [[], IN_PYTHON])
def test_a_type_that_masks_cannot_have_is_refused(before):
    with pytest.raises(UsageError, match="ToDtype asks for masks of 'bfloat16'"):
        ours([*before, masks_as(torch.bfloat16)], sample())


def test_a_stream_delivers_masks_of_that_type_however_it_collates(tmp_path):
    with DatasetWriter(tmp_path / "data", masks=["mask"]) as writer:
        for height in (60, 41):
            writer.write(image=PIXELS[:height], mask=IDS[:height])
    to_long, crop = masks_as(torch.int64), v2.CenterCrop(1)
    streams = [
        ({"transform": [to_long], "collate": "list"}, "mask", IDS[:41]),
        ({"transform": [to_long], "collate": "pad"}, "mask", np.pad(IDS[:41], [(0, 19), (0, 0)])),
        ({"transform": [to_long, crop]}, "mask", IDS[20:21, 41:42]),
        ({"views": {"dot": [[crop, to_long]] * 2}}, "dot.mask", [IDS[20:21, 41:42]] * 2),
    ]
    with Daemon({"data": tmp_path / "data"}, "--decoders", 1) as daemon, daemon.connect() as feed:
        for options, name, expected in streams:
            with feed.stream("data", batch_size=2, **options) as stream:
                mask = next(iter(stream))[name][1]
                np.testing.assert_array_equal(mask, np.int64(expected), strict=True)
        with pytest.raises(UsageError, match="one type"):
            feed.stream("data", batch_size=2, views={"a": [[crop, to_long]], "b": [masks_as(torch.bool)]})
