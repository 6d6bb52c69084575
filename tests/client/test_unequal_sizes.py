"""Batches whose images differ in size: lists, padding and aspect buckets."""

import io
import shutil

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torchvision.transforms import v2

import feedline
from feedline import StateError, UsageError, ops, samplers
from feedline.ops.mask_type import MaskType
from feedline_daemon import DatasetWriter
from feedline_daemon.store.in_place import size_index
from support import ROOT, Daemon, cli, decoded, encoded, picture, write_files, write_images

SIZES = [(150, 200), (210, 140), (40, 30), (160, 160), (90, 260), (200, 150), (33, 47), (170, 230), (64, 64)]
BUCKETS = [(32, 48), (48, 32), (40, 40)]
PICTURES = [picture(number, *size) for number, size in enumerate(SIZES)]
MASKS = [pixels[..., 0] // 64 for pixels in PICTURES]
INSTANCES = [(mask == np.arange(n % 3)[:, None, None]).astype(np.uint8) for n, mask in enumerate(MASKS)]


def turned(pixels):
    """A JPEG that is stored on its side."""
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(pixels)).save(file, "JPEG", exif=exif)
    return file.getvalue()


PHOTOS = [turned(pixels) if n == 4 else encoded(pixels) for n, pixels in enumerate(PICTURES)]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unequal")
    with DatasetWriter(folder / "dense", masks=["mask", "masks"], boxes=["boxes"]) as writer:
        for pixels, mask, instances in zip(PICTURES, MASKS, INSTANCES, strict=True):
            boxes = np.tile(np.float32([1, 2, 20, 25]), (len(instances), 1))
            writer.write(image=encoded(pixels, ".png"), mask=mask, masks=instances, boxes=boxes)
    write_images(folder / "photos", PHOTOS)
    write_files(folder / "files", {f"a/{n}.jpg": photo for n, photo in enumerate(PHOTOS)})
    broken = [b"no image", encoded(PICTURES[0], ".png")[:-900], PHOTOS[2], b"", b"nor this"]
    write_images(folder / "broken", broken, unchecked=(0, 1, 3, 4))
    with DatasetWriter(folder / "two", images=["thumb", "image"]) as writer:
        writer.write(thumb=PICTURES[2], image=PICTURES[6])
    paths = {name: folder / name for name in ("dense", "photos", "files", "broken", "two")}
    env = {"FEEDLINE_CACHE": str(folder / "cache")}
    with Daemon(paths, "--decoders", 2, "--endpoint", "tcp://127.0.0.1:*", env=env) as daemon:
        daemon.paths, daemon.cache = paths, folder / "cache"
        yield daemon


@pytest.fixture
def feed(served):
    with served.connect() as connected:
        yield connected


def padded(array, size, fill=0):
    widths = [(0, 0)] * (array.ndim - 2) + [(0, a - b) for a, b in zip(size, array.shape[-2:], strict=True)]
    return np.pad(array, widths, constant_values=fill)


@pytest.mark.parametrize("collate", ["list", "pad"])
@pytest.mark.parametrize("last", ["short", "pad"])
def test_images_and_masks_keep_their_pixels_on_each_transport_and_with_a_shared_decode(
    served, feed, collate, last
):
    options = {"batch_size": 4, "shuffle": True, "collate": collate, "last": last}
    options["transform"] = ops.Pad(0, fill={"mask": 255})
    with feedline.connect(served.tcp) as remote:
        streams = [each.stream("dense", **options) for each in (feed, feed, remote)]
        # They are all kept, so that one which lay in a reused slot would show.
        batches = [batch for _ in range(3) for step in zip(*streams, strict=True) for batch in step]
    for batch in batches:
        sizes = np.array(SIZES)[batch.index]
        assert isinstance(batch["image"], list) == isinstance(batch["mask"], list) == (collate == "list")
        assert np.array_equal(batch["size"], sizes) if collate == "pad" else "size" not in batch
        for row, record in enumerate(batch.index):
            size = sizes.max(axis=0) if collate == "pad" else sizes[row]
            assert np.array_equal(batch["image"][row], padded(PICTURES[record].transpose(2, 0, 1), size))
            assert np.array_equal(batch["mask"][row], padded(MASKS[record], size, 255))
            assert np.array_equal(batch["masks"][row], padded(INSTANCES[record], size, 255))
            assert batch["boxes"][row].shape == (len(INSTANCES[record]), 4)
    tensors = batches[0].torch("cpu")
    assert all(torch.is_tensor(tensors[name][0]) for name in ("image", "mask", "masks", "boxes"))


@pytest.mark.parametrize(
    ("options", "axes"),
    [
        ({"layout": "nhwc"}, ()),
        ({"views": 2}, (2,)),
        ({"sampler": samplers.Groups(3), "views": 2}, (3, 2)),
        ({"transform": [ops.Resize(20), ops.Normalize(0.5, 0.2)]}, ()),
        ({"transform": ops.Resize((8, 8))}, ()),
    ],
)
def test_padding_holds_the_values_of_the_list(feed, options, axes):
    streams = [feed.stream("photos", batch_size=3, collate=mode, **options) for mode in ("list", "pad")]
    for listed, whole in zip(*streams, strict=True):
        assert whole["size"].shape == (3, *axes, 2)
        assert whole["path"] == listed["path"]
        assert np.array_equal(whole["label"], listed["label"])
        for place in np.ndindex(3, *axes):
            own, got = listed["image"], whole["image"][place]
            for number in place:
                own = own[number]
            if "layout" in options:
                own, got = own.transpose(2, 0, 1), got.transpose(2, 0, 1)
            assert tuple(whole["size"][place]) == own.shape[1:]
            assert np.array_equal(got, padded(own, got.shape[1:]))


@pytest.mark.parametrize("collate", ["list", "pad"])
def test_bad_rows_are_fillers_and_widen_nothing(feed, collate):
    mixed, all_bad = feed.stream("broken", batch_size=3, collate=collate, on_error="skip")
    assert mixed.valid.tolist() == [False, False, True]
    assert all(np.array_equal(image, decoded(PHOTOS[2]).transpose(2, 0, 1)) for image in mixed["image"])
    assert not all_bad.valid.any()
    assert [(len(image), image.any()) for image in all_bad["image"]] == [(3, False)] * 2


def test_a_python_step_may_give_any_sizes(served):
    transform = [v2.ToImage(), lambda image: image[:, ::2].float()]
    with feedline.local({"data": served.paths["dense"]}, decoders=1) as feed:
        for collate in ("list", "pad"):
            batch = feed.stream(
                "data", batch_size=3, fields=["image"], transform=transform, collate=collate
            ).peek()
            for got, pixels in zip(batch["image"], PICTURES, strict=False):
                assert np.array_equal(got, padded(pixels[::2].transpose(2, 0, 1), got.shape[1:]))


@pytest.mark.parametrize(("dtype", "fill"), [(None, 300), ("int16", 300), ("bool", True)])
def test_a_wide_fill_widens_only_masks_of_eight_bits(feed, dtype, fill):
    transform = [ops.Pad(0, fill={"mask": 300}), *([MaskType(dtype)] if dtype else [])]
    masks = feed.stream("dense", batch_size=2, collate="pad", transform=transform).peek()["mask"]
    assert (masks.dtype, masks[0, -1, -1]) == (dtype or "uint16", fill)


def test_lists_count_against_the_memory_limit(served):
    with (
        Daemon({"photos": served.paths["photos"]}, "--decoders", 1, config='memory = "64MiB"') as small,
        small.connect() as feed,
    ):
        stream = feed.stream("photos", batch_size=9, collate="list", transform=ops.Resize(1000))
        with pytest.raises(UsageError, match="memory limits"):
            next(iter(stream))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, 'collate="list"'),
        ({"collate": "stack"}, "collate"),
        ({"collate": "pad", "fields": ["label"]}, "this stream has none"),
        ({"collate": "pad", "transform": ops.MixUp(num_classes=7)}, "leave out collate"),
        ({"transform": ops.FitBucket()}, "needs a stream with sampler"),
        ({"sampler": samplers.Buckets(BUCKETS), "replacement": True}, "replacement"),
    ],
)
def test_refusals(feed, options, message):
    with pytest.raises(UsageError, match=message):
        next(iter(feed.stream("photos", batch_size=3, **options)))


@pytest.mark.parametrize("sizes", [[], (4, 4), [(4, 0)], [(1, 2, 3)], 7])
def test_buckets_take_pairs(sizes):
    with pytest.raises(UsageError, match=r"[Bb]ucket"):
        samplers.Buckets(sizes)


def nearest(size):
    return min(BUCKETS, key=lambda bucket: abs(np.log(bucket[0] / bucket[1] * size[1] / size[0])))


def bucketed(feed, name, **options):
    options = {"transform": ops.FitBucket()} | options
    return feed.stream(name, batch_size=2, shuffle=True, sampler=samplers.Buckets(BUCKETS), **options)


@pytest.mark.parametrize("name", ["photos", "files", ["photos", "photos"]])
def test_each_image_covers_its_nearest_bucket_and_is_cropped_centrally(feed, name):
    seen = []
    for batch in bucketed(feed, name, layout="nhwc", fields=["image"]):
        for record, got in zip(batch.index, batch["image"], strict=True):
            (height, width), bucket = SIZES[record], nearest(SIZES[record])
            scale = max(bucket[0] / height, bucket[1] / width)
            height, width = round(height * scale), round(width * scale)
            top, left = round((height - bucket[0]) / 2), round((width - bucket[1]) / 2)
            image = ImageOps.exif_transpose(Image.open(io.BytesIO(PHOTOS[record])))
            expected = np.array(image.resize((width, height), Image.BILINEAR), int)
            assert got.shape[:2] == bucket
            assert np.abs(got - expected[top : top + bucket[0], left : left + bucket[1]]).max() <= 3
            seen.append(record)
    assert sorted(seen) == sorted([*range(len(SIZES))] * (1 if isinstance(name, str) else 2))


def test_buckets_follow_exif_subsets_and_roles_and_survive_bad_images(feed):
    (batch,) = bucketed(feed, feed.dataset("photos").subset([4]), exif=False)
    assert batch["image"].shape == (1, 3, 48, 32)
    with pytest.raises(StateError):
        bucketed(feed, "photos", exif=False).load_state_dict(bucketed(feed, "photos").state_dict())
    batches = bucketed(feed, "broken", on_error="skip")
    assert [record for batch in batches for record in batch.index[batch.valid]] == [2]
    for batch in bucketed(feed, "dense"):
        size = nearest(SIZES[batch.index[0]])
        assert batch["image"].shape[2:] == batch["mask"].shape[1:] == batch["masks"][0].shape[1:] == size


@pytest.mark.parametrize(("fields", "record"), [(None, 6), (["thumb", "image"], 6), (["thumb"], 2)])
def test_sizes_and_buckets_go_by_the_image_that_roles_follow(feed, fields, record):
    batch = feed.stream("two", batch_size=1, collate="pad", fields=fields).peek()
    assert tuple(batch["size"][0]) == SIZES[record]
    assert bucketed(feed, "two", fields=fields).peek()["thumb"].shape[2:] == nearest(SIZES[record])


def test_the_size_index_is_kept_mended_and_cleared(served, feed, tmp_path, monkeypatch):
    expected = [batch.index.tolist() for batch in bucketed(feed, "photos")]
    frozen = ROOT / "tests/frozen/sizes-1"
    kept = [path for path in served.cache.glob("*/*-sizes-*") if path.read_bytes() == frozen.read_bytes()]
    assert kept
    rows = size_index.read(frozen, len(SIZES))
    assert rows["size"].tolist() == [list(size[::-1] if n == 4 else size) for n, size in enumerate(SIZES)]
    cache = shutil.copytree(served.cache, tmp_path / "cache")
    for path in kept:
        (cache / path.relative_to(served.cache)).write_bytes(frozen.read_bytes()[:-1] + b"\6")
    monkeypatch.setenv("FEEDLINE_CACHE", str(cache))
    with feedline.local({"photos": served.paths["photos"]}, decoders=1) as other:
        assert [batch.index.tolist() for batch in bucketed(other, "photos")] == expected
        assert other.dataset("photos").fingerprint == feed.dataset("photos").fingerprint
    assert any(path.read_bytes() == frozen.read_bytes() for path in cache.glob("*/*-sizes-*"))
    cli("cache", "clear")
    assert not list(cache.glob("*/*-sizes-*"))
