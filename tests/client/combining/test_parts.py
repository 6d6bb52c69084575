"""Splits and subsets."""

import json
import pickle
from collections import Counter

import numpy as np
import pytest
import torch
from torch.utils.data import Subset, random_split

import feedline
from client.combining.data import class_of, indices, rows_of
from feedline import UsageError, samplers
from support import AUGMENT


def described(records):
    return feedline.DatasetInfo("pets", records, {"image": "image", "label": "int"}, None, None, "")


@pytest.mark.filterwarnings("ignore:Length of split")
def test_the_lengths_are_those_of_random_split():
    for records in (1, 7, 10, 101, 4097):
        fractions = ([0.8, 0.2], [0.7, 0.2, 0.1], [1 / 3] * 3, [1.0, 0.0], [1], [0.29, 0.71], [0.125] * 8)
        for lengths in (*fractions, [records - 1, 0, 1]):
            expected = list(map(len, random_split(range(records), lengths)))
            for given in (lengths, np.array(lengths), iter(lengths)):
                assert list(map(len, described(records).split(given))) == expected
    assert list(map(len, described(100).split(torch.tensor([0.75, 0.15, 0.1])))) == [75, 15, 10]


@pytest.mark.parametrize("stratify", [None, "label", "path"])
def test_parts_cover_the_dataset_once_and_keep_stored_positions(feed, stratify):
    parts = feed.dataset("pets").split([0.6, 0.2, 0.2], stratify=stratify)
    rows = [rows_of(feed.stream(part, batch_size=4), "index", "id") for part in parts]
    assert list(map(len, rows)) == list(map(len, parts)) == [18, 6, 6]
    assert sorted(row for part in rows for row in part) == [(n, n) for n in range(30)]
    assert indices(feed, parts[1], shuffle=True) != sorted(indices(feed, parts[1], shuffle=True))
    assert indices(feed, feed.dataset("pets").split([18, 6, 6], stratify=stratify, seed=1)[1]) != [
        index for index, _ in rows[1]
    ]


def test_a_stratified_split_is_frozen_and_in_proportion(feed):
    train, val = feed.dataset("pets").split([0.8, 0.2], stratify="label", seed=0)
    assert indices(feed, pickle.loads(pickle.dumps(val))) == [0, 8, 14, 15, 24, 28]
    assert Counter(class_of("pets", n) for n in indices(feed, train)) == {"cat": 14, "dog": 6, "fish": 4}
    assert feed.dataset(val) == val and val.classes == ["cat", "dog", "fish"]


def test_any_chain_of_cuts_gives_what_lists_would(feed):
    rng = np.random.default_rng(0)
    for _ in range(12):
        part, expected = feed.dataset("pets"), list(range(30))
        for _ in range(4):
            if rng.random() < 0.3 and len(part) > 1:
                parts = part.split([0.5, 0.5], stratify=rng.choice([None, "label"]))
                halves = [indices(feed, each) for each in parts]
                assert sorted(halves[0] + halves[1]) == sorted(expected)
                part, expected = parts[0], halves[0]
            else:
                places = rng.integers(-len(part), len(part), 20)
                places = range(len(part) - 1, -1, -2) if rng.random() < 0.3 else places
                subset = Subset(expected, places)
                part, expected = part.subset(places), [subset[n] for n in range(len(subset))]
        assert indices(feed, part) == expected and len(part) == len(expected)
        assert sorted(indices(feed, part, shuffle=True)) == sorted(expected)


def test_indices_in_any_form_are_one_subset():
    whole = described(30)
    for places in ([3, 1, 29, 3], [4, 6, 8], [29], [7, 7], []):
        tensor = torch.tensor(places, dtype=torch.int32)
        forms = (np.array(places, np.uint8), tensor, list(tensor), iter(places), [n - 30 for n in places])
        assert {whole.subset(form) for form in forms} == {whole.subset(places)}
    assert whole.subset(range(4, 9, 2)) == whole.subset([4, 6, 8]) == whole.subset(range(-26, -21, 2))
    assert len(described(2**27).subset(range(2**27))) == 2**27


@pytest.mark.parametrize(
    ("cut", "message"),
    [
        (lambda whole: whole.split([0.8, 0.3]), "sum to 1.1"),
        (lambda whole: whole.split([80, 20]), "sum to the 30 records"),
        (lambda whole: whole.split([1.5, -0.5]), "each length"),
        (lambda whole: whole.split(0.8), r"such as \[0.8, 0.2\]"),
        (lambda whole: whole.split([0.5, 0.5], stratify="image"), r"which has \['label'\]"),
        (lambda whole: whole.subset([0, 30]), "from -30 to 29, not 30"),
        (lambda whole: whole.subset([-31]), "not -31"),
        (lambda whole: whole.subset(range(10**15)), "from -30 to 29"),
        (lambda whole: whole.subset(np.array([2**64 - 1], np.uint64)), "from -30 to 29"),
        (lambda whole: whole.subset(torch.ones(30, dtype=bool)), "flatnonzero"),
        (lambda whole: whole.subset(np.nonzero([1, 1])), r"shape \[1, 2\]"),
        (lambda whole: whole.subset([1.0]), "of integers"),
        (lambda whole: whole.subset(5), "of integers"),
    ],
)
def test_wrong_cuts_are_refused_at_once(cut, message):
    with pytest.raises(UsageError, match=message):
        cut(described(30))


def test_parts_that_the_daemon_cannot_serve(feed):
    for part, message in [
        (feed.dataset("pets").subset([]), "has no records"),
        (["long"] * 256, "too often"),
        (described(31).split([0.5, 0.5])[0], "cut from 31 records of 'pets', and there are 30"),
        (feed.dataset("pets").subset(np.arange(2_200_000) % 7), "two million indices"),
    ]:
        with pytest.raises(UsageError, match=message):
            feed.stream(part, batch_size=1)


def test_a_million_indices_and_a_large_split_leave_the_state_small(feed):
    whole = feed.dataset("long")
    places = np.random.default_rng(0).permutation(len(whole))
    stream = feed.stream(whole.subset(places), batch_size=1 << 16)
    assert np.array_equal(np.concatenate([batch["id"] for batch in stream]), places)
    part = whole.split([0.9, 0.1])[1]
    other = feed.stream(part, batch_size=1000)
    assert len(other) == 110 and len(pickle.dumps(part)) < 1000
    assert max(len(json.dumps(each.state_dict())) for each in (stream, other)) < 500


def test_a_record_keeps_its_draws_in_a_part_and_each_repeat_has_its_own(feed):
    whole = feed.stream("pets", batch_size=30, transform=AUGMENT).peek()["image"]
    repeats = feed.stream(feed.dataset("pets").subset([9, 5, 9, 9]), batch_size=4, transform=AUGMENT).peek()
    assert np.array_equal(repeats["image"][:2], whole[[9, 5]])
    assert len({image.tobytes() for image in repeats["image"]}) == 4


def test_where_and_samplers_see_only_the_part(feed):
    places = [29, 28, 2, 3, 2, 20, 21, 0]
    part = feed.dataset("pets").subset(places)
    assert indices(feed, part, where={"label": ["cat", "fish"]}) == [29, 28, 2, 3, 2, 0]
    with pytest.raises(UsageError, match="no record of this part"):
        indices(feed, part.subset([0]), where={"label": "cat"})
    for sampler in (
        *(samplers.PK(k=2), samplers.Pairs(), samplers.Balanced(), samplers.Weighted("id")),
        *(samplers.ByGroup(), samplers.Repeated(2), samplers.ProxyWindows("label", 4)),
    ):
        stream = feed.stream(part, batch_size=4, sampler=sampler, shuffle=True, fields=["id"])
        found, ids = zip(*rows_of(stream, "index", "id"), strict=True)
        assert found == ids and set(np.ravel(found)) <= set(places)
    assert indices(feed, part.subset([2, 3]).subset([0, 1, 0, 1]), sampler=samplers.Groups(2)) == [[2, 3]] * 2
    with pytest.raises(UsageError, match="subset whole groups"):
        indices(feed, part, sampler=samplers.Groups(2))
    frames = feed.dataset("speech").subset([8, 9, 10, 0, 1, 4, 5, 6, 7])
    windows = indices(feed, frames, sampler=samplers.Windows(2), fields=["id"])
    assert windows == [[8, 9], [9, 10], [0, 1], [4, 5], [6, 7]]
