"""Each sampler against a brute-force account of what it should give."""

import itertools
from collections import Counter

import numpy as np
import pytest

from feedline import UsageError, samplers
from feedline_daemon.plan.permutation import permute_each
from plan.samplers.data import LABELS, SEQUENCE_LENGTHS, SIZES, WEIGHTS
from support import AUGMENT, decoded, photos

PLAIN = ["label", "id"]


def all_ranks(feed, name="people", world_size=1, epochs=1, **options):
    options = {"fields": PLAIN if name == "people" else None, "shuffle": True} | options
    streams = [feed.stream(name, rank=rank, world_size=world_size, **options) for rank in range(world_size)]
    return [[batch for _ in range(epochs) for batch in stream] for stream in streams]


def valid(ranks):
    return np.concatenate([batch.index[batch.valid] for batches in ranks for batch in batches]).tolist()


def test_permutations_of_many_lengths_at_once():
    lengths = np.repeat(np.arange(1, 60), np.arange(1, 60))
    positions = np.concatenate([np.arange(length) for length in range(1, 60)])
    permuted = permute_each(positions, lengths, lengths.astype(np.uint64) * np.uint64(77))
    assert all(sorted(permuted[lengths == length]) == list(range(length)) for length in range(1, 60))


def test_no_first_or_last_batch_is_lost(feed):
    for last in ("short", "pad", "drop"):
        (batches,) = all_ranks(feed, batch_size=10, shuffle=False, last=last)
        assert [batch["id"].tolist() for batch in batches] == np.arange(100).reshape(10, 10).tolist()


def test_pk(feed):
    ranks = all_ranks(feed, world_size=2, epochs=3, batch_size=12, sampler=samplers.PK("label", 4))
    assert [len(batches) for batches in ranks] == [15, 15]
    for batch in itertools.chain(*ranks):
        assert batch["label"].tolist() == LABELS[batch.index].tolist() and batch.valid.all()
        assert sorted(Counter(batch["label"].tolist()).values()) == [4, 4, 4]
        for label in set(batch["label"].tolist()):
            assert len(set(batch.index[batch["label"] == label].tolist())) == min(4, SIZES[label])
    assert set(LABELS[valid(ranks)].tolist()) == set(range(10))


def test_a_repeated_record_is_augmented_anew(feed):
    batch = feed.stream("people", batch_size=40, sampler=samplers.PK(k=4), transform=AUGMENT).peek()
    assert len(set(batch.index.tolist())) < 40 == len({image.tobytes() for image in batch["image"]})


def test_pairs_stay_whole_and_each_record_leads_one(feed):
    ranks = all_ranks(feed, world_size=3, epochs=5, batch_size=7, sampler=samplers.Pairs("label", 0.3))
    assert Counter(leader for leader, _ in valid(ranks)) == dict.fromkeys(range(100), 5)
    same = []
    for batch in itertools.chain(*ranks):
        assert np.array_equal(batch["id"], batch.index) and (batch.index[:, 0] != batch.index[:, 1]).all()
        assert np.array_equal(batch["same"], LABELS[batch.index[:, 0]] == LABELS[batch.index[:, 1]])
        same += batch["same"].tolist()
    assert 0.23 < np.mean(same) < 0.37 and len({partner for _, partner in valid(ranks)}) > 90


def test_every_field_of_a_sample_is_from_its_own_records(feed):
    batch = feed.stream("people", batch_size=5, sampler=samplers.Pairs(), shuffle=True, layout="nhwc").peek()
    sources = photos(100)
    for row, place in itertools.product(range(5), range(2)):
        record = batch.index[row, place]
        assert np.array_equal(batch["image"][row, place], decoded(sources[record]))
        assert (batch["name"][row][place], batch["rows"][row][place][0, 0]) == (f"p{LABELS[record]}", record)


def test_balanced(feed):
    counts = Counter(valid(all_ranks(feed, world_size=2, batch_size=8, sampler=samplers.Balanced("name"))))
    for label in range(10):
        own = [counts[record] for record in np.flatnonzero(label == LABELS)]
        assert sum(own) == 10 and max(own) - min(own) <= 1


def test_weighted(feed):
    drawn = valid(all_ranks(feed, epochs=30, batch_size=50, sampler=samplers.Weighted("weight")))
    shares = np.bincount((WEIGHTS[drawn] * 2).astype(int), minlength=4) / 3000
    assert shares[0] == 0 and np.allclose(shares, np.arange(4) / 6, atol=0.03) and len(drawn) == 3000


@pytest.mark.parametrize(("fraction", "sizes"), [(1.0, [30, 30, 30, 10]), (0.3, [30, 30])])
def test_proxy_windows(feed, fraction, sizes):
    ranks = all_ranks(
        feed, world_size=2, batch_size=4, sampler=samplers.ProxyWindows("label", 30, 3, fraction)
    )
    seen = []
    for window, size in enumerate(sizes):
        steps = [step for step in zip(*ranks, strict=True) if step[0]["window"] == window]
        passes = [
            valid(steps[start : start + len(steps) // 3]) for start in range(0, len(steps), len(steps) // 3)
        ]
        assert (
            len({tuple(each) for each in passes}) == 3 and len({tuple(sorted(each)) for each in passes}) == 1
        )
        assert len(set(passes[0])) == len(passes[0]) == size
        for batch in itertools.chain(*steps):
            assert (batch["window"], batch["identities"].tolist()) == (
                window,
                sorted(set(LABELS[passes[0]].tolist())),
            )
            assert np.array_equal(batch["identities"][batch["local_label"]], batch["label"])
        seen += passes[0]
    assert len(set(seen)) == sum(sizes) and ranks[0][-1]["window"] == len(sizes) - 1


def test_by_group(feed):
    ranks = all_ranks(feed, world_size=3, batch_size=1, sampler=samplers.ByGroup("label"))
    groups = [batch.index.tolist() for batch in itertools.chain(*ranks) if batch.valid.all()]
    assert sorted(groups) == sorted(np.flatnonzero(label == LABELS).tolist() for label in range(10))


def test_groups(feed):
    ranks = all_ranks(feed, world_size=2, batch_size=3, sampler=samplers.Groups(4))
    assert sorted(valid(ranks)) == np.arange(100).reshape(-1, 4).tolist()


@pytest.mark.parametrize(("length", "stride"), [(1, 1), (5, 1), (4, 3), (20, 7)])
def test_windows_never_cross_two_sequences(feed, length, stride):
    sampler = samplers.Windows(length, stride, offsets={"phone": length - 1})
    ranks = all_ranks(feed, "speech", world_size=2, batch_size=4, sampler=sampler)
    edges = np.cumsum([0, *SEQUENCE_LENGTHS]).tolist()
    starts = [
        start for begin, end in itertools.pairwise(edges) for start in range(begin, end - length + 1, stride)
    ]
    assert sorted(valid(ranks)) == [list(range(start, start + length)) for start in starts]
    for batch in itertools.chain(*ranks):
        assert np.array_equal(batch["sound"], np.stack([batch.index, -batch.index], 2))
        assert np.array_equal(batch["phone"], batch.index[:, -1] * 10)
    counts = feed.stream("speech", batch_size=4, sampler=sampler).counts
    assert counts["short_sequences"] == sum(each < length for each in SEQUENCE_LENGTHS)


def test_an_offset_outside_its_window_is_refused():
    for offset in (-1, 11):
        with pytest.raises(UsageError, match="inside the window.*'phone'"):
            samplers.Windows(11, offsets={"phone": offset})


@pytest.mark.parametrize("shared", [False, True])
def test_the_records_of_a_sample_can_share_their_draws(feed, shared):
    images = feed.stream(
        "copies", batch_size=2, sampler=samplers.Groups(2, shared), transform=AUGMENT
    ).peek()["image"]
    assert np.array_equal(images[:, 0], images[:, 1]) == shared and not np.array_equal(images[0], images[1])


def test_where(feed):
    chosen = valid(
        all_ranks(feed, world_size=2, batch_size=8, where={"split": ["train"], "label": ["c9", 8]})
    )
    assert sorted(chosen) == [n for n in range(100) if n % 5 and LABELS[n] >= 8]
    windows = valid(all_ranks(feed, batch_size=8, where={"split": "train"}, sampler=samplers.Windows(4)))
    assert sorted(windows) == [list(range(start, start + 4)) for start in range(1, 100, 5)]


def test_fixed_steps_run_on_through_the_data(feed):
    (plain,), (fixed,) = (
        all_ranks(feed, epochs=3, batch_size=30),
        all_ranks(feed, epochs=4, batch_size=30, steps=3),
    )
    assert valid([fixed]) == valid([plain]) and [batch.step for batch in fixed] == [0, 1, 2] * 4


def test_replacement(feed):
    drawn = valid(all_ranks(feed, batch_size=50, replacement=True))
    assert len(drawn) == 100 and 50 < len(set(drawn)) < 76


def test_collect_gives_each_record_once_in_order_although_padding_repeats_some(feed):
    options = {"batch_size": 16, "shuffle": True, "last": "pad", "world_size": 3, "fields": PLAIN}
    indices = []
    for rank in range(3):
        stream = feed.stream("people", rank=rank, **options)
        outputs, index = stream.collect(lambda batch: {"twice": batch.torch()["id"] * 2})
        assert outputs["twice"].tolist() == sorted(2 * index)
        indices += index.tolist()
    assert sorted(indices) == list(range(100))
    with pytest.raises(UsageError, match="one row for each"):
        stream.collect(lambda batch: batch["id"].sum())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": {"split": ["train", "vall"]}}, "'vall'; did you mean 'val'"),
        ({"where": {"label": 10}}, "no value 10"),
        ({"where": {"id": 0, "split": "train"}}, "all the conditions"),
        ({"where": {"image": 1}}, "must be int or float or text"),
        ({"sampler": samplers.PK(k=3)}, "k=3 divides"),
        ({"sampler": samplers.PK(k=1)}, "16 identities.*there are 10"),
        ({"sampler": samplers.Pairs("id")}, "no identity with two"),
        ({"sampler": samplers.Groups(3)}, "whole groups"),
        ({"sampler": samplers.Windows(101)}, "the longest has 100"),
        ({"sampler": samplers.Windows(2, offsets={"lable": 0})}, "did you mean 'label'"),
        ({"sampler": samplers.Balanced(), "partition": "pinned"}, "may read any shard"),
        ({"sampler": samplers.PK}, "must be one of feedline.samplers"),
    ],
)
def test_what_cannot_be_sampled_says_why(feed, options, message):
    with pytest.raises(UsageError, match=message):
        feed.stream("people", batch_size=16, **options)
