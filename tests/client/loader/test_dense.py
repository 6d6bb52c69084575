"""Batches for detection, segmentation and restoration."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import ImageOps
from torch.utils.data import DistributedSampler, Subset
from torchvision import datasets, models, tv_tensors
from torchvision.transforms import v2

import feedline
from feedline import UsageError, ops
from feedline.torch import DataLoader
from feedline_daemon import DatasetWriter
from support import encoded, picture, write_files

COUNTS = [2, 0, 1, 3, 1]
FLOATS = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
TYPES = {"boxes": torch.float32, "labels": torch.int64, "masks": torch.uint8, "keypoints": torch.float32}


def unzipped(batch):
    return tuple(zip(*batch, strict=True))


def objects(number):
    count, height, width = COUNTS[number], 40 + 4 * number, 64 - 4 * number
    boxes = np.array([[2 + 9 * each, 3, 12 + 9 * each, 20 + number] for each in range(count)], np.float32)
    masks = np.zeros((count, height, width), np.uint8)
    for mask, (left, top, right, bottom) in zip(masks, boxes.astype(int), strict=True):
        mask[top:bottom, left:right] = 1
    corners = boxes.reshape(count, 2, 2)
    return {
        "image": picture(number, height, width),
        "image_id": 100 + number,
        "boxes": boxes.reshape(count, 4),
        "labels": np.arange(1, count + 1, dtype=np.int16),
        "masks": masks,
        "keypoints": np.concatenate([corners, np.full((count, 2, 1), 2, np.float32)], axis=2),
    }


def ids(number, height=32, width=40):
    return np.random.default_rng(number).choice(np.array([0, 2, 255], np.uint8), (height, width))


@pytest.fixture(scope="module")
def detection(tmp_path_factory):
    path = tmp_path_factory.mktemp("detection") / "packed"
    with DatasetWriter(path, masks=["masks"], boxes=["boxes"], keypoints=["keypoints"]) as writer:
        for record in map(objects, range(len(COUNTS))):
            writer.write(record | {"image": encoded(record["image"], ".png")})
    return path


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    files = {}
    for number in range(4):
        width = 48 if number == 3 else 40
        files[f"images/{number}.png"] = encoded(picture(number, 32, width), ".png")
        files[f"large/{number}.png"] = encoded(picture(number, 64, 2 * width), ".png")
        files[f"masks/{number}.png"] = encoded(ids(number, 32, width), ".png")
    return write_files(tmp_path_factory.mktemp("pairs"), files)


def assert_are_records(batches, numbers):
    samples = [sample for images, targets in batches for sample in zip(images, targets, strict=True)]
    assert [target["image_id"] - 100 for _, target in samples] == numbers
    for (image, target), record in zip(samples, map(objects, numbers), strict=True):
        torch.testing.assert_close(image, torch.from_numpy(record.pop("image")).permute(2, 0, 1) / 255)
        assert target.keys() == record.keys()
        assert type(target["image_id"]) is int
        for name, dtype in TYPES.items():
            torch.testing.assert_close(target[name], torch.from_numpy(record[name]).to(dtype), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("options", "kind"),
    [({}, list), ({"collate_fn": unzipped}, tuple), ({"pin_memory": True, "device": "cpu"}, list)],
)
def test_a_path_with_boxes_gives_images_and_targets(detection, options, kind):
    batches = list(DataLoader(detection, 2, transform=FLOATS, **options))
    assert {type(each) for batch in batches for each in batch} == {kind}
    assert_are_records(batches, [0, 1, 2, 3, 4])


def test_a_stream_does_too(detection):
    with feedline.local({"d": detection}, decoders=1) as feed:
        stream = feed.stream("d", batch_size=2, transform=FLOATS, collate="list")
        assert_are_records(DataLoader(stream), [0, 1, 2, 3, 4])
        with pytest.raises(UsageError, match=r"pass collate to feed\.stream"):
            DataLoader(stream, collate="pad")
        with pytest.raises(UsageError, match=r"give it to feed\.stream"):
            DataLoader(stream, roles={"boxes": "boxes"})
        fields = ["labels", "image", "boxes"]
        stream = feed.stream("d", batch_size=2, transform=ops.Resize((8, 8)), fields=fields)
        images, targets = next(iter(DataLoader(stream)))
        assert isinstance(images, list)
        assert [list(target) for target in targets] == [["labels", "boxes"]] * 2


def test_ranks_and_resuming(detection):
    dataset = DataLoader(detection, transform=FLOATS).dataset
    sharded = DataLoader(dataset, 2, sampler=DistributedSampler(dataset, 2, 1, shuffle=False))
    assert_are_records(sharded, [1, 3, 0])
    loader, resumed = DataLoader(dataset, 2, shuffle=True), DataLoader(dataset, 2, shuffle=True)
    next(loop := iter(loader))
    resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    assert_are_records(resumed, [target["image_id"] - 100 for _, targets in loop for target in targets])


def test_fields_choose_and_rename_what_a_target_holds(detection):
    fields = {"pixel_values": "image", "labels": {"class_labels": "labels", "orig": "size"}, "at": "index"}
    batch = next(iter(DataLoader(detection, 2, fields=fields, collate="pad")))
    assert batch["pixel_values"].shape == (2, 3, 44, 64)
    assert batch["at"].tolist() == [0, 1]
    assert [{key: value.tolist() for key, value in each.items()} for each in batch["labels"]] == [
        {"class_labels": [1, 2], "orig": [40, 64]},
        {"class_labels": [], "orig": [44, 60]},
    ]
    images, boxes = next(
        iter(DataLoader(detection, 2, fields=["image", "boxes"], transform=ops.Resize((8, 8))))
    )
    assert (images.shape, [len(each) for each in boxes]) == ((2, 3, 8, 8), [2, 0])
    with pytest.raises(UsageError, match="a dict for each sample"):
        DataLoader(detection, fields=["image", [["boxes"]]])


def test_mask_and_keypoint_rcnn_learn_from_a_batch(detection):
    parts = models.detection
    backbone = torch.nn.Conv2d(3, 4, 8, 8)
    backbone.out_channels = 4
    small = {"min_size": 40, "max_size": 64, "box_batch_size_per_image": 8, "num_classes": 4}
    small["rpn_anchor_generator"] = parts.rpn.AnchorGenerator(((16,),), ((1.0,),))
    batch = next(iter(DataLoader(detection, 3, transform=FLOATS)))
    torch.manual_seed(0)
    with torch.no_grad():
        losses = parts.MaskRCNN(backbone, **small)(*batch)
        head = parts.keypoint_rcnn.KeypointRCNNHeads(4, (512,))
        losses |= parts.KeypointRCNN(backbone, num_keypoints=2, keypoint_head=head, **small)(*batch)
    assert all(0 < losses[name] < 1e3 for name in ("loss_classifier", "loss_mask", "loss_keypoint"))


def test_a_step_in_python_moves_the_targets_or_is_refused(detection):
    def mirror(image, target):
        return ImageOps.mirror(image), target | {name: v2.functional.hflip(target[name]) for name in moved}

    moved = ("boxes", "masks", "keypoints")
    back = ops.RandomHorizontalFlip(1)
    loader = DataLoader(detection, 2, transform=[mirror, back, FLOATS], keypoint_pairs=[])
    assert_are_records(loader, [0, 1, 2, 3, 4])
    with pytest.raises(UsageError, match="mirror runs in Python and takes only the image"):
        next(iter(DataLoader(detection, transform=ImageOps.mirror)))


def test_masks_come_as_a_loss_takes_them(folders):
    dataset = DataLoader(folders / "images", masks=folders / "masks", transform=FLOATS).dataset
    [(images, masks)] = DataLoader(Subset(dataset, range(3)), 3)
    torch.testing.assert_close(masks, torch.from_numpy(np.stack([ids(each) for each in range(3)])).long())
    assert torch.nn.functional.cross_entropy(images, masks, ignore_index=255) > 0
    # torchvision's recipe pads them in its collate_fn.
    [(images, masks)] = DataLoader(dataset, 4, collate_fn=unzipped)
    assert [(mask.shape, mask.dtype) for mask in masks[2:]] == [
        ((32, 40), torch.int64),
        ((32, 48), torch.int64),
    ]


def test_masks_keep_a_type_that_the_transform_names(folders):
    to_ints = v2.ToDtype({tv_tensors.Mask: torch.int32, "others": None})
    _, masks = next(iter(DataLoader(folders / "images", masks=folders / "masks", transform=to_ints)))
    torch.testing.assert_close(masks[0], torch.from_numpy(ids(0)).int())


def test_custom_takes_samples_whose_masks_differ_in_size(detection):
    def as_lists(sample, rng):
        return sample | {"boxes": sample["boxes"].tolist()}

    assert_are_records(DataLoader(detection, 5, transform=[ops.Custom(as_lists), FLOATS]), [0, 1, 2, 3, 4])


def test_a_target_comes_beside_its_image(folders):
    small, large = next(iter(DataLoader(folders / "images", 2, targets=folders / "large", transform=FLOATS)))
    assert small.shape == (2, 3, 32, 40)
    torch.testing.assert_close(large[1], torch.from_numpy(picture(1, 64, 80)).permute(2, 0, 1) / 255)


def test_roles_stay_with_the_dataset(tmp_path):
    with DatasetWriter(tmp_path / "old") as writer:
        writer.write({"image": encoded(picture(0)), "label": 1, "bbox": np.array([[1, 2, 3, 4]])})
    flip = ops.RandomHorizontalFlip(1)
    dataset = DataLoader(tmp_path / "old", roles={"bbox": "boxes"}, transform=flip).dataset
    [(_, [target])] = DataLoader(Subset(dataset, [0]))
    assert (target["label"], target["bbox"].tolist()) == (1, [[61, 2, 63, 4]])
    with pytest.raises(UsageError, match="made from the path"):
        DataLoader(dataset, masks=tmp_path)


def test_coco_is_refused_with_the_way_out(tmp_path):
    pytest.importorskip("pycocotools")
    (tmp_path / "a.json").write_text(json.dumps({"images": [], "annotations": []}))
    coco = datasets.CocoDetection(tmp_path, tmp_path / "a.json")
    for dataset in (coco, Subset(datasets.wrap_dataset_for_transforms_v2(coco), [])):
        with pytest.raises(UsageError, match=f"feedline pack coco ANNOTATIONS.json OUT --root {tmp_path}`"):
            DataLoader(dataset)


def test_vocs_way_out_gives_the_samples_of_its_split(tmp_path):
    files = {f"ImageSets/{task}/train.txt": b"2\n0\n" for task in ("Segmentation", "Main")}
    for number in range(3):
        files[f"JPEGImages/{number}.jpg"] = encoded(picture(number, 32, 40))
        files[f"SegmentationClass/{number}.png"] = encoded(ids(number), ".png")
    write_files(tmp_path / "VOCdevkit/VOC2012", files)
    with pytest.raises(UsageError, match=r'DatasetWriter\("OUT", boxes='):
        DataLoader(datasets.VOCDetection(tmp_path))
    dataset = datasets.VOCSegmentation(tmp_path)
    with pytest.raises(UsageError, match=r"write\(image=Path\(image\).read_bytes\(\), mask=mask\)"):
        DataLoader(dataset)
    with DatasetWriter(tmp_path / "out", masks=["mask"]) as writer:
        for image, mask in zip(dataset.images, dataset.masks, strict=True):
            writer.write(image=Path(image).read_bytes(), mask=mask)
    [(_, masks)] = DataLoader(tmp_path / "out", 2)
    np.testing.assert_array_equal(masks, [np.asarray(mask) for _, mask in dataset])
