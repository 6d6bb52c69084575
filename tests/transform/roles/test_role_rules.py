"""Keypoints, EXIF, annotations that do not fit, and the transforms that roles cannot follow."""

import io

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torchvision import tv_tensors
from torchvision.transforms import v2

import feedline
from feedline import BadRecordError, UsageError, ops
from feedline_daemon import DatasetWriter, run_transform
from imaging.pictures import encoded

IDS = np.arange(24 * 36, dtype=np.uint8).reshape(24, 36) // 7 * 3
IMAGE = np.dstack([IDS] * 3)
BOXES = np.float32([[2, 3, 10, 8], [20, 10, 30, 22]])
POINTS = np.float32([[[4, 5, 2], [9, 6, 1], [0, 0, 0]], [[21, 11, 2], [29, 20, 2], [25, 15, 2]]])
ROLE_OF = {"mask": "mask", "masks": "mask", "boxes": "boxes", "points": "keypoints", "target": "target"}
ROLE_OF["heads"] = "boxes"


def run(transform=(), image=IMAGE, **options):
    roles = {name: role for name, role in ROLE_OF.items() if name in options}
    return run_transform(transform, image, layout="nhwc", roles=roles, **options)


def test_left_and_right_swap_in_a_mirror_image_and_unlabelled_points_stay():
    across, down = ops.RandomHorizontalFlip(1), ops.RandomVerticalFlip(1)
    for transform, expected in [
        ([across], [[26, 6, 1], [31, 5, 2], [0, 0, 0]]),
        ([ops.RandomTranspose(1)], [[6, 9, 1], [5, 4, 2], [0, 0, 0]]),
        ([across, down], [[31, 18, 2], [26, 17, 1], [0, 0, 0]]),
    ]:
        assert run(transform, points=POINTS, keypoint_pairs=[(0, 1)])["points"][0].tolist() == expected


def test_a_point_that_has_left_the_image_stays_invisible():
    made = run([ops.CenterCrop((12, 16)), ops.Pad((10, 6))], points=POINTS)
    assert made["points"][..., 2].tolist() == [[0, 0, 0], [2, 0, 2]]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("exif", [True, False])
def test_annotations_are_turned_only_if_they_fit_only_the_other_orientation(orientation, exif):
    stored = np.zeros((24, 36), np.uint8)
    stored[3:8, 2:10] = 200
    file = encoded(np.dstack([stored] * 3), "PNG", orientation)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(file))))[..., 0]
    delivered, other = (upright, stored) if exif else (stored, upright)

    def annotations(ids):
        ys, xs = np.nonzero(ids)
        boxes = [[xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]]
        points = [[[xs.mean() + 0.5, ys.mean() + 0.5, 2], [0, 0, 0]]]
        target = np.dstack([ids.repeat(2, 0).repeat(2, 1)] * 3)
        return {"mask": ids, "boxes": boxes, "points": points, "target": target}

    for ids in [delivered] if other.shape == delivered.shape else [delivered, other]:
        made = run(image=file, exif=exif, keypoint_pairs=[], **annotations(ids))
        np.testing.assert_array_equal(made["image"][..., 0], delivered)
        for name, expected in annotations(delivered).items():
            np.testing.assert_array_equal(made[name], expected)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"mask": IDS.T}, "'mask' is 36 x 24 pixels and its image 24 x 36"),
        ({"mask": encoded(IDS)}, "'mask': the mask is a lossy JPEG"),
        ({"mask": encoded(IDS, "PNG")[:-40]}, "'mask': .*truncated"),
        ({"target": IMAGE.repeat(2, axis=0)}, "'target' is 48 x 36 .* whole multiple"),
        ({"target": IMAGE[::2, ::2]}, "the small images are the source"),
        ({"target": b"no image"}, "'target': "),
        ({"boxes": BOXES, "labels": [1]}, "'labels' has 1 objects and 'boxes' has 2"),
        ({"boxes": BOXES, "masks": IDS[None]}, "'masks' has 1 objects and 'boxes' has 2"),
        ({"boxes": BOXES[:1], "points": POINTS}, "'points' has 2 objects and 'boxes' has 1"),
        ({"boxes": BOXES, "heads": BOXES[:1]}, "'heads' has 1 objects and 'boxes' has 2"),
        ({"points": POINTS, "labels": [1]}, "'labels' has 1 objects and 'points' has 2"),
        ({"boxes": [[9, 9, 4, 12]]}, r"\[9, 9, 4, 12\], which is no box"),
        ({"boxes": [[0, 0, np.nan, 12]]}, "which is no box"),
        ({"points": [[[np.inf, 0, 2]]]}, "not finite"),
    ],
)
def test_a_misfit_is_a_bad_record(fields, message):
    with pytest.raises(BadRecordError, match=message):
        run([ops.RandomCrop(8), ops.Resize(5), ops.RandomRotation(9)], **fields)


@pytest.mark.parametrize(
    ("op", "fields", "message"),
    [
        (ops.RandomApply([ops.RandomHorizontalFlip()]), {"points": POINTS}, "pass keypoint_pairs="),
        (ops.AugMix(), {"mask": IDS}, "blends differently warped copies"),
        (ops.Pad(2, padding_mode="reflect"), {"boxes": BOXES}, "repeats objects"),
        (ops.Standardize(), {"target": IMAGE}, "use Normalize"),
        (ops.RandomIoUCrop(), {"mask": IDS}, "works on boxes"),
        (ops.Pad(2, fill={"mask": 256}), {"mask": IDS}, "ids of 8 bits"),
    ],
)
def test_what_roles_cannot_follow_is_refused(op, fields, message):
    with pytest.raises(UsageError, match=message):
        run([op], **fields)


@pytest.mark.parametrize(
    "before", [[], [v2.ToImage(), v2.ToDtype(torch.float32), v2.RandomChannelPermutation()]]
)
def test_a_second_field_of_boxes_loses_the_same_objects(before):
    steps = [*before, v2.ClampBoundingBoxes(), v2.SanitizeBoundingBoxes(min_size=9)]
    made = run(steps, boxes=BOXES, heads=np.float32([[2, 3, 4, 5], [20, -4, 40, 12]]))
    assert (made["boxes"].tolist(), made["heads"].tolist()) == ([[20, 10, 30, 22]], [[20, 0, 36, 12]])


def test_a_field_that_may_stay_behind_dropped_boxes_gets_a_note(tmp_path, caplog):
    with DatasetWriter(tmp_path / "data") as writer:
        writer.write(image=encoded(IMAGE), bbox=BOXES, category=[3, 4])
    with feedline.local({"data": tmp_path / "data"}, decoders=1) as feed:
        for roles, is_noted in [({"category": "objects"}, False), ({}, True)]:
            steps = [ops.SanitizeBoundingBoxes()]
            feed.stream("data", batch_size=1, roles={"bbox": "boxes", **roles}, transform=steps).close()
            assert ("'category' has no role" in caplog.text) == is_noted


def test_boxes_do_not_lose_their_turn_with_a_mask_that_is_left_out(tmp_path):
    with DatasetWriter(tmp_path / "data") as writer:
        writer.write(image=encoded(IMAGE, "PNG", 6), ids=encoded(IDS, "PNG"), bbox=BOXES[:1])
    options = {"batch_size": 1, "roles": {"ids": "mask", "bbox": "boxes"}}
    with feedline.local({"data": tmp_path / "data"}, decoders=1) as feed:
        assert next(iter(feed.stream("data", **options)))["bbox"][0].tolist() == [[16, 2, 21, 10]]
        with pytest.raises(BadRecordError, match="add 'ids' to fields="):
            next(iter(feed.stream("data", fields=["image", "bbox"], **options)))


def test_a_policy_of_v2_fills_masks_only_with_an_id_that_is_named_for_them():
    for fill, ids in [({tv_tensors.Mask: 255, "others": 9}, {1, 255}), (9, {0, 1})]:
        policy = v2.RandAugment(8, 20, fill=fill)
        assert set(run([policy], mask=np.ones_like(IDS))["mask"].flat) == ids


def test_ids_of_16_bits_are_kept():
    ids = IDS.astype(np.uint16) * 257
    made = run([ops.RandomRotation((180, 180)), ops.Pad(1, fill={"mask": 65535})], mask=ids)
    np.testing.assert_array_equal(
        made["mask"], np.pad(ids[::-1, ::-1], 1, constant_values=65535), strict=True
    )


@pytest.mark.parametrize("times", [1, 2, 3])
@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric"])
def test_a_larger_target_is_padded_with_the_same_region_as_its_image(mode, times):
    def enlarged(pixels):
        return pixels.repeat(times, 0).repeat(times, 1)

    made = run([ops.Pad([5, 1, 2, 7], padding_mode=mode)], target=enlarged(IMAGE))
    np.testing.assert_array_equal(made["target"], enlarged(made["image"]))


@pytest.fixture(scope="module")
def annotated(tmp_path_factory):
    """In each record, the image's red is its mask, and its one box holds the id 255."""
    path = tmp_path_factory.mktemp("roles") / "data"
    with DatasetWriter(path, masks=["mask"], boxes=["boxes"], targets=["target"]) as writer:
        for number in range(6):
            ids = np.roll(IDS, number, axis=1)
            ids[6 : 15 + number, 9:25] = 255
            image, boxes = encoded(np.dstack([ids] * 3), "PNG"), np.float32([[9, 6, 25, 15 + number]])
            writer.write(image=image, target=image, mask=ids, boxes=boxes, labels=[number], label=number)
    with feedline.local({"data": path}, decoders=1) as feed:
        yield lambda **options: next(iter(feed.stream("data", batch_size=6, **options)))


def test_annotations_follow_the_field_named_image_wherever_it_stands(tmp_path):
    with DatasetWriter(tmp_path / "data", masks=["mask"]) as writer:
        writer.write(depth=encoded(IMAGE[:12], "PNG"), image=encoded(IMAGE, "PNG"), mask=IDS)
    with feedline.local({"data": tmp_path / "data"}, decoders=1) as feed:
        batch = next(iter(feed.stream("data", batch_size=1, transform=[ops.RandomCrop(8)])))
        np.testing.assert_array_equal(batch["image"][:, 0], batch["mask"])


def assert_aligned(image, mask, target, boxes):
    np.testing.assert_array_equal(image[0], mask)
    np.testing.assert_array_equal(image, target)
    ys, xs = np.nonzero(mask == 255)
    assert boxes.tolist() == [[xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]]


@pytest.mark.parametrize("is_named", [False, True])
def test_each_view_has_its_own_annotations(annotated, is_named):
    moves = [ops.RandomCrop(18), ops.RandomHorizontalFlip(), ops.RandomTranspose()]
    if is_named:
        batch = annotated(transform=[ops.RandomVerticalFlip()], views={"a": [moves, [ops.CenterCrop(18)]]})
        names = ["a", "a.mask", "a.target", "a.boxes"]
        assert not {"image", "mask", "target", "boxes", "labels"} & set(batch)
    else:
        batch, names = annotated(transform=moves, views=2), ["image", "mask", "target", "boxes"]
    assert not np.array_equal(batch[names[1]][:, 0], batch[names[1]][:, 1])
    for sample, view in np.ndindex(6, 2):
        assert_aligned(*(batch[name][sample][view] for name in names))


@pytest.mark.parametrize("collate", [None, "list", "pad"])
def test_a_batch_of_bad_records_has_masks_and_targets_of_its_images_size(annotated, collate):
    """Boxes that the op has doubled no longer fit the labels."""
    doubled = ops.Custom(lambda sample, rng: sample | {"boxes": np.tile(sample["boxes"], (2, 1))})
    batch = annotated(transform=[doubled, ops.Resize((8, 9))], collate=collate, on_error="skip")
    assert not batch.valid.any()
    assert {batch[name][0].shape[-2:] for name in ("image", "mask", "target")} == {(8, 9)}


def test_masks_can_be_read_without_their_images(annotated):
    np.testing.assert_array_equal(annotated(fields=["mask"])["mask"], annotated()["mask"], strict=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transform": [ops.MixUp(num_classes=6)]}, "describing the unmixed image"),
        ({"transform": [ops.RandomCrop(8)], "fields": ["mask"]}, "add 'image' to fields="),
    ],
)
def test_a_stream_that_would_part_annotations_from_their_image_is_refused(annotated, options, message):
    with pytest.raises(UsageError, match=message):
        annotated(**options)
