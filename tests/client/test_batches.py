import numpy as np
import pytest
import torch

import feedline
from feedline import BadRecordError, UsageError, ops
from support import (
    AUGMENT,
    SIZES,
    Daemon,
    decoded,
    digest,
    digests,
    encoded,
    flip_a_bit,
    photos,
    picture,
    write_images,
)

BIG = [ops.RandomResizedCrop(128)]  # large enough to be lent, and not copied


def test_a_batch_holds_what_opencv_decodes_with_its_own_labels(feed):
    sources = photos(101)
    for batch in feed.stream("n101", batch_size=16, shuffle=True):
        assert list(batch) == ["image", "label", "path"]
        expected = np.stack([decoded(sources[index]) for index in batch.index]).transpose(0, 3, 1, 2)
        assert np.array_equal(batch["image"], expected) and batch["image"].dtype == np.uint8
        assert batch["label"].tolist() == (batch.index % 7).tolist()
        assert batch["path"] == [f"{index}.jpg" for index in batch.index]
        assert (batch["label"].dtype, batch.index.dtype, batch.valid.dtype) == (np.int64, np.int64, bool)
        for array in (batch["image"], batch["label"], batch.index, batch.valid):
            assert array.flags.writeable and array.flags.c_contiguous


def test_layout_colour_normalize_and_fields(feed):
    def first(**options):
        return feed.stream("n8", batch_size=8, **options).peek()

    rgb = first()["image"]
    assert np.array_equal(first(layout="nhwc", color="bgr")["image"], rgb.transpose(0, 2, 3, 1)[..., ::-1])
    assert first(color="gray")["image"].shape == (8, 1, 48, 64)
    normalized = first(transform=[ops.Normalize([0.5] * 3, [0.25] * 3)])["image"]
    assert normalized.dtype == np.float32 and np.allclose(normalized, (rgb / 255 - 0.5) / 0.25, atol=1e-5)
    assert dict(first(fields=["path"])) == {"path": [f"{index}.jpg" for index in range(8)]}
    assert len(first(fields=[])) == 0


def test_one_seed_gives_the_same_bytes_on_any_workers_and_transport(datasets, daemon):
    def run(feed, seed=4):
        with feed:
            stream = feed.stream("n101", batch_size=24, shuffle=True, seed=seed, transform=[*BIG, AUGMENT[1]])
            return digests(stream, 2), feed.status()["streams"][-1]["transport"]

    expected, _ = run(feedline.local({"n101": datasets["n101"]}, decoders=1))
    assert run(feedline.local({"n101": datasets["n101"]}, decoders=4, readers=2)) == (
        expected,
        "shared memory",
    )
    assert run(feedline.connect(daemon.tcp)) == (expected, "socket")
    assert not set(run(daemon.connect(), seed=5)[0]) & set(expected)


def test_a_record_is_augmented_alike_in_any_batch_size_and_on_any_rank(feed):
    def crops(**shape):
        stream = feed.stream("n101", shuffle=True, transform=AUGMENT, **shape)
        return {
            int(i): image.tobytes()
            for batch in stream
            for i, image in zip(batch.index, batch["image"], strict=True)
        }

    assert crops(batch_size=5, rank=1, world_size=2).items() <= crops(batch_size=64).items()


def test_copies_of_one_image_get_different_crops_in_each_epoch(feed):
    stream = feed.stream("copies", batch_size=8, transform=AUGMENT)
    assert len({image.tobytes() for _ in range(2) for batch in stream for image in batch["image"]}) == 48


@pytest.mark.parametrize("last", ["short", "pad"])
@pytest.mark.parametrize("world_size", [1, 2, 3, 8])
@pytest.mark.parametrize("records", SIZES)
def test_ranks_take_equal_steps_and_each_record_is_valid_once(feed, records, world_size, last):
    options = {"batch_size": 8, "shuffle": True, "last": last, "world_size": world_size, "prefetch": 1}
    streams = [
        feed.stream(f"n{records}", rank=rank, transform=AUGMENT, **options) for rank in range(world_size)
    ]
    ranks = [list(stream) for stream in streams]
    assert (
        {len(batches) for batches in ranks}
        == {len(stream) for stream in streams}
        == {-(-records // (8 * world_size))}
    )
    batches = [batch for rank in ranks for batch in rank]
    assert sorted(index for batch in batches for index in batch.index[batch.valid]) == list(range(records))
    for batch in batches:
        assert len(batch.index) == 8 or last == "short"
        for row, index in enumerate(batch.index.tolist()):
            assert np.array_equal(batch["image"][row], batch["image"][batch.index.tolist().index(index)])


@pytest.mark.parametrize("transport", ["endpoint", "tcp"])
def test_batches_that_are_kept_never_change(daemon, transport):
    with feedline.connect(getattr(daemon, transport)) as feed:
        stream = feed.stream("n101", batch_size=4, shuffle=True, transform=BIG)
        kept = [(batch, digest(batch)) for _ in range(2) for batch in stream]
        views = [(batch.torch()["image"][1:, 0], batch["image"][1:, 0].copy()) for batch in stream]
    assert all(digest(batch) == before for batch, before in kept)
    assert all(np.array_equal(view.numpy(), before) for view, before in views)


def test_slots_are_lent_and_used_again_when_batches_are_dropped(feed):
    stream = feed.stream("n101", batch_size=4, transform=BIG, last="drop", prefetch=2)
    places = {(batch["image"].ctypes.data, batch["image"].flags.owndata) for batch in stream}
    assert len(places) <= 5 and not any(owned for _, owned in places)


def test_torch_shares_memory_and_allows_writes(feed):
    batch = next(iter(feed.stream("n8", batch_size=8)))
    tensors = batch.torch("cpu")
    tensors["image"].zero_()
    assert not batch["image"].any() and tensors["path"] == batch["path"]
    assert (tensors.index.dtype, tensors.valid.dtype, tensors.step) == (torch.int64, torch.bool, 0)


def test_unequal_images_are_named_with_the_remedy(feed):
    with pytest.raises(UsageError, match=r"(?s)Resize.*'0\.jpg'.*\(3, 40, 64\).*'5\.jpg'.*\(3, 48, 64\)"):
        list(feed.stream("unequal", batch_size=8))
    assert [batch["image"].shape[2] for batch in feed.stream("unequal", batch_size=1)] == [40] * 5 + [
        48,
        40,
        40,
    ]
    with pytest.raises(UsageError, match=r"0\.jpg"):
        list(feed.stream("unequal", batch_size=8, transform=[ops.RandomCrop(44)]))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("n10", {}, "did you mean 'n101'"),
        ("n8", {"fields": ["lable"]}, "did you mean 'label'"),
        ("n8", {"batch_size": 0}, "batch_size must be"),
        ("n8", {"batch_size": 9, "last": "drop"}, "leaves no step"),
        ("n8", {"last": "keep"}, "'short', 'pad', 'fill', 'drop'"),
        ("n8", {"rank": 0, "world_size": 3, "nodes": 2}, "nodes=1"),
        ("n8", {"rank": 1}, "both rank and world_size"),
        ("n8", {"batch_size": 10**6, "last": "pad", "transform": BIG}, "lower batch_size"),
    ],
)
def test_a_wrong_argument_is_explained(feed, name, options, message):
    with pytest.raises(UsageError, match=message):
        feed.stream(name, **{"batch_size": 2, **options})


@pytest.fixture(scope="module")
def damaged(tmp_path_factory):
    """Record 13 has a flipped bit, and record 50 does not decode."""
    images = photos(100)
    images[50] = encoded(picture(50), ".png")[:200]
    path = write_images(tmp_path_factory.mktemp("damaged") / "data", images, unchecked=[50])
    flip_a_bit(path, images[13])
    with Daemon({"data": path}) as daemon, daemon.connect() as feed:
        yield feed


def test_a_bad_record_is_named(damaged):
    with pytest.raises(BadRecordError, match=r"record 13 \(path '13.jpg'\) of dataset 'data' at /.*checksum"):
        list(damaged.stream("data", batch_size=10))
    assert len(list(damaged.stream("data", batch_size=10, fields=["label"]))) == 10


def test_errors_that_are_kept_do_not_starve_the_stream(damaged):
    stream, kept = damaged.stream("data", batch_size=50, prefetch=1), []
    for _ in range(12):
        stream.set_epoch(0)
        with pytest.raises(BadRecordError) as raised:
            list(stream)
        kept.append(raised)


@pytest.mark.parametrize("transform", [(), AUGMENT])
def test_skipped_records_become_fillers_and_ranks_stay_in_step(damaged, caplog, transform):
    options = {"batch_size": 10, "on_error": "skip", "world_size": 2, "transform": transform}
    streams = [damaged.stream("data", rank=rank, **options) for rank in range(2)]
    ranks = [list(stream) for stream in streams]
    assert [len(batches) for batches in ranks] == [5, 5]
    valid = sorted(index for batches in ranks for batch in batches for index in batch.index[batch.valid])
    assert valid == sorted(set(range(100)) - {13, 50})
    filled = ranks[1][0]
    assert (filled.valid[3], filled.index[3], filled["path"][3]) == (False, 10, "10.jpg")
    assert np.array_equal(filled["image"][3], filled["image"][0])
    assert "13.jpg" in caplog.text and "50.jpg" in caplog.text
    assert damaged.status()["streams"][-1]["bad_records"] >= 2


def test_a_batch_of_only_bad_records_is_zeros_and_too_many_raise(damaged):
    batches = list(damaged.stream("data", batch_size=1, on_error="skip", max_errors=2))
    assert not batches[13].valid[0] and not batches[13]["image"].any()
    with pytest.raises(BadRecordError, match="max_errors=1.*50.jpg"):
        list(damaged.stream("data", batch_size=10, on_error="skip", max_errors=1))
