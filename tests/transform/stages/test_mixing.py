"""MixUp and CutMix, against the same stream without them, and against torchvision's and timm's draws."""

import numpy as np
import pytest

import feedline
from feedline import UsageError, ops, samplers
from feedline_daemon.store.schema import Schema
from feedline_daemon.transform.whole_batch import BatchStage
from support import Daemon, digest, digests

CROP = [ops.RandomResizedCrop((16, 20))]
EITHER = ops.RandomChoice([ops.MixUp(num_classes=7), ops.CutMix(num_classes=7)])


def partners(op, rows):
    return np.roll(rows, 1, axis=0) if op.partner == "previous" else rows[::-1]


def check_mixed(op, images, labels, plain, layout="nchw", rows=slice(None)):
    """The labels tell the share that is kept, and the images must bear it out. Returns that share."""
    hot = np.eye(7)[plain["label"]] * (1 - op.label_smoothing) + op.label_smoothing / 7
    span, own = (hot - partners(op, hot))[rows], plain["image"].astype(float)
    kept = ((labels - partners(op, hot))[rows] * span).sum() / (span**2).sum() if span.any() else 1.0
    assert labels.dtype == np.float32 and labels.shape == hot.shape and images.dtype == plain["image"].dtype
    np.testing.assert_allclose(labels[rows], (kept * hot + (1 - kept) * partners(op, hot))[rows], atol=1e-6)
    images, own, other = images[rows], own[rows], partners(op, own)[rows]
    if isinstance(op, ops.MixUp):
        tolerance = {"uint8": 0.501, "float16": 2e-3, "float32": 1e-5}[images.dtype.name]
        assert np.abs(images - (kept * own + (1 - kept) * other)).max() <= tolerance
    else:
        if layout == "nhwc":
            images, own, other = (np.moveaxis(each, -1, -3) for each in (images, own, other))
        box = (images != own).any(axis=tuple(range(images.ndim - 2)))
        box = np.outer(box.any(axis=1), box.any(axis=0))
        assert (images == np.where(box, other, own)).all() and 1 - box.mean() == pytest.approx(kept, abs=1e-5)
    return kept


@pytest.mark.parametrize("kind", [ops.MixUp, ops.CutMix])
@pytest.mark.parametrize(
    ("floats", "arguments", "options"),
    [
        (None, {}, {}),
        (None, {"partner": "opposite", "label_smoothing": 0.1}, {"layout": "nhwc"}),
        ("float32", {"partner": "opposite"}, {"color": "gray"}),
        ("float16", {"label_smoothing": 0.2}, {"layout": "nhwc", "color": "bgr"}),
        ("float32", {}, {"views": 2}),
        (None, {}, {"sampler": samplers.Pairs()}),
        (None, {}, {"batch_size": 1}),
    ],
)
def test_each_row_is_mixed_with_its_partner_by_the_share_in_its_label(
    private, kind, floats, arguments, options
):
    before = CROP + ([ops.Normalize(0.5, 0.25, dtype=floats)] if floats else [])
    op, options = kind(**arguments), {"batch_size": 8, "shuffle": True} | options
    streams = (private.stream("named", transform=each, **options) for each in ([*before, op], before))
    shares = set()
    for mixed, plain in zip(*streams, strict=True):
        assert (mixed.index == plain.index).all() and mixed["name"] == plain["name"]
        shares.add(check_mixed(op, mixed["image"], mixed["label"], plain, options.get("layout")))
    assert len(shares) == (1 if options["batch_size"] == 1 else 3)


def test_named_views_and_results_of_python_are_mixed_too(private):
    def check(name, op, transform, **options):
        mixed, plain = (
            private.stream("named", batch_size=8, transform=each, **options).peek()
            for each in ([*transform, op], transform)
        )
        assert check_mixed(op, mixed[name], mixed["label"], {**plain, "image": plain[name]}) < 1

    check("crops", ops.CutMix(), [], views={"crops": [CROP] * 2})
    check("image", ops.MixUp(), [*CROP, lambda image: np.asarray(image, np.float32).mean() / 255])


@pytest.mark.parametrize("op", [ops.MixUp(num_classes=7), ops.CutMix(num_classes=7, partner="opposite")])
def test_the_partner_of_a_bad_row_gets_a_real_image_with_its_label(private, op):
    streams = (
        private.stream("damaged", batch_size=8, transform=each, on_error="skip")
        for each in ([*CROP, op], CROP)
    )
    (first, plain), _, (all_bad, _) = zip(*streams, strict=True)
    assert first.valid.tolist() == plain.valid.tolist() == [n not in (0, 5) for n in range(8)]
    assert check_mixed(op, first["image"], first["label"], plain, rows=first.valid) < 1
    assert (first["label"][[0, 5]] == first["label"][1]).all() and (
        first["image"][5] == first["image"][1]
    ).all()
    assert all_bad["label"].shape == (5, 7) and not all_bad["label"].any() and not all_bad.valid.any()


@pytest.mark.parametrize("world_size", [1, 2, 8])
def test_padding_changes_no_valid_row_and_each_filler_copies_one(private, world_size):
    options = {
        "batch_size": 8 if world_size < 8 else 2,
        "transform": [*CROP, EITHER],
        "world_size": world_size,
    }
    short, padded = (
        list(private.stream("named", last=last, rank=world_size - 1, **options))[-1]
        for last in ("short", "pad")
    )
    assert not padded.valid.all()
    sources = [short.index.tolist().index(record) for record in padded.index]
    for name in ("image", "label"):
        assert (padded[name] == short[name][sources]).all()


def test_each_rank_step_epoch_and_seed_draws_its_own_share(private):
    options = {"batch_size": 3, "transform": [*CROP, ops.MixUp()], "world_size": 2, "last": "drop"}
    streams = [private.stream("named", rank=rank, seed=seed, **options) for rank in (0, 1) for seed in (0, 1)]
    shares = [batch["label"][0].max() for stream in streams * 2 for batch in stream]
    assert len(set(shares)) == len(shares) == 24


def test_labels_may_be_weights_or_come_from_a_users_op(private):
    batch = private.stream("named", batch_size=4, transform=[*CROP, ops.MixUp(field="weights")]).peek()
    kept = batch["weights"][1, 0] * 32
    assert batch["weights"][:, 0] * 32 == pytest.approx([3 - 3 * kept, kept, 1 + kept, 2 + kept], abs=1e-4)
    assert batch["label"].tolist() == [0, 1, 2, 3]
    numbered = ops.Custom(lambda sample, _: sample | {"name": int(sample["name"][1])})
    by_name, by_label = (
        private.stream("named", batch_size=4, transform=[numbered, *CROP, ops.MixUp(field=field)]).peek()[
            field
        ]
        for field in ("name", "label")
    )
    assert (by_name == by_label).all()


@pytest.mark.parametrize(
    ("transform", "options", "message"),
    [
        ([ops.MixUp(), *CROP], {}, "comes last: put RandomResizedCrop before it"),
        ([ops.MixUp()], {"name": "copies"}, "give MixUp its num_classes"),
        ([ops.MixUp(num_classes=3)], {}, "(?s)from 0 to 2.*has the label 3"),
        ([ops.MixUp()], {"fields": ["image"]}, "add it to fields="),
        ([ops.MixUp()], {"fields": ["label"]}, "one image field"),
        ([ops.MixUp(field="name")], {}, "needs a class number"),
        ([ops.MixUp(field="lable")], {}, "label"),
        ([ops.MixUp(), ops.CutMix(label_smoothing=0.1)], {}, "the same label_smoothing"),
        ([ops.MixUp()], {"views": {"a": [CROP], "b": [CROP]}}, "one image field"),
        ([lambda image: [image, image], ops.MixUp()], {}, "image.0"),
        ([lambda image: np.float32(image), ops.CutMix()], {}, r"layout, nchw.*\(48, 64, 3\)"),
        ([ops.Custom(lambda sample, _: {"image": sample["image"]}), ops.MixUp()], {}, "works on 'label'"),
    ],
)
def test_what_cannot_be_mixed_is_refused(private, transform, options, message):
    with pytest.raises(UsageError, match=message):
        private.stream(**{"name": "named", "batch_size": 8, "transform": transform} | options).peek()


def test_a_pool_and_a_shared_decode_mix_as_one_stream_does_and_soft_labels_count_as_memory(private, paths):
    options = {"batch_size": 4, "shuffle": True, "transform": [*CROP, EITHER]}
    expected, data = digests(private.stream("named", **options), 3), {"named": paths["named"]}
    with (
        Daemon(data, "--decoders", 1, config='memory = "4MiB"') as small,
        Daemon(data, "--decoders", 1, "--endpoint", "tcp://127.0.0.1:*") as other,
    ):
        with feedline.connect([small.endpoint, other.tcp]) as pool:
            assert digests(pool.stream("named", **options), 3) == expected
        with small.left_as_found(), small.connect() as feed:
            streams = [feed.stream("named", **options) for _ in range(3)]
            seen = [set(map(digest, step)) for _ in range(3) for step in zip(*streams, strict=True)]
            assert seen == [{each} for each in expected]
            with pytest.raises(UsageError, match="memory"):
                feed.stream("named", batch_size=4, transform=[*CROP, ops.MixUp(num_classes=100_000)])


def distance(first, second):
    """Kolmogorov and Smirnov's, between two samples of equal size."""
    first, second = np.sort(first), np.sort(second)
    both = np.concatenate([first, second])
    return np.abs(first.searchsorted(both, "right") - second.searchsorted(both, "right")).max() / len(first)


def drawn(mix, count=1500):
    """For each call on a black image and a white one: what the first keeps, and the white's extent in it."""
    rows = []
    for number in range(count):
        images, labels = mix(np.float32([0, 1]).repeat(20 * 28).reshape(2, 1, 20, 28), np.arange(2), number)
        ys, xs = np.nonzero(np.asarray(images[0, 0]))
        box = (ys.min(), ys.max(), xs.min(), xs.max()) if len(ys) else (-1,) * 4
        rows.append([float(labels[0, 0]), float(images[0].mean()), *box])
    return np.round(rows, 4).T


def ours(op, smoothing=0.0):
    stage = BatchStage.of([op], ["image"], True, Schema([], classes=2), may_differ=True)

    def mix(images, labels, number):
        arrays = {
            "image": images,
            "label": np.eye(2, dtype=np.float32)[labels] * (1 - smoothing) + smoothing / 2,
        }
        stage.run(arrays, 2, [], number)
        return arrays["image"], arrays["label"]

    return mix


@pytest.mark.parametrize(("name", "alpha"), [("MixUp", 0.1), ("MixUp", 4.0), ("CutMix", 1.0), ("timm", 0.8)])
def test_shares_and_boxes_have_the_distributions_of_torchvision_and_timm(name, alpha):
    import torch
    from torchvision.transforms import v2

    torch.manual_seed(0)
    np.random.seed(0)
    if name == "timm":
        from timm.data import Mixup

        theirs = Mixup(alpha, 1.0, prob=0.9, switch_prob=0.3, label_smoothing=0.1, num_classes=2)
        common = {"label_smoothing": 0.1, "partner": "opposite"}
        choice = ops.RandomChoice([ops.MixUp(alpha, **common), ops.CutMix(**common)], p=[0.7, 0.3])
        mix = ours(ops.RandomApply([choice], 0.9), 0.1)
    else:
        theirs, mix = getattr(v2, name)(alpha=alpha, num_classes=2), ours(getattr(ops, name)(alpha))
    expected = drawn(lambda images, labels, _: theirs(torch.from_numpy(images), torch.from_numpy(labels)))
    # Two samples of one distribution are further apart than this once in 10,000 times.
    assert max(map(distance, drawn(mix)[: 2 if name == "MixUp" else 6], expected)) < 0.082
