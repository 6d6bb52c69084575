"""Joined and mixed datasets."""

from collections import Counter

import numpy as np
import pytest

import feedline
from client.combining.data import SIZES, class_of, image_of, indices, rows_of
from feedline import BadRecordError, UsageError, ops, samplers
from support import AUGMENT, decoded

BOTH = ["pets", "farm"]


def every_record(names):
    return [(source, n) for source, name in enumerate(names) for n in range(SIZES[name])]


def test_a_join_has_each_record_once_with_its_source_and_its_class_by_name(feed):
    joined = feed.dataset(BOTH)
    assert (len(joined), joined.classes) == (42, ["cat", "dog", "fish", "cow", "hen"])
    assert rows_of(feed.stream(BOTH, batch_size=8), "source", "index") == every_record(BOTH)
    rows = rows_of(feed.stream(joined, batch_size=8, shuffle=True), "source", "index", "label", "path")
    assert sorted(row[:2] for row in rows) == every_record(BOTH)
    for source, index, label, path in rows:
        assert (joined.decode(label), path) == (class_of(BOTH[source], index), f"{BOTH[source]}/{index}.jpg")


def test_lists_of_labels_are_renumbered_and_namesakes_stay_apart(feed):
    assert feed.dataset(["tags", "tags2"]).classes == ["u", "v", "u", "w"]
    labels = rows_of(feed.stream(["tags", "tags2"], batch_size=4), "label")
    assert labels == [([0, 2],), ([1],), ([1, 3, 0],), ([-1],)]


@pytest.mark.parametrize("fields", [["image"], ["source", "image"]])
def test_packed_and_in_place_members_give_their_own_pixels(feed, fields):
    names = ["database", "farm", "database"]
    stream = feed.stream(names, batch_size=9, shuffle=True, fields=fields, layout="nhwc")
    rows = rows_of(stream, "source", "index", "image")
    assert sorted(row[:2] for row in rows) == every_record(names)
    for source, index, image in rows:
        assert np.array_equal(image, decoded(image_of(names[source], index)))


def test_a_folder_shares_its_classes_with_a_packed_dataset(feed):
    names = ["pets", "folder"]
    stream = feed.stream(names, batch_size=9, shuffle=True, fields=["image", "label"], layout="nhwc")
    for _ in range(2):  # the second time with the seek indexes that the first has made
        rows = rows_of(stream, "source", "index", "label", "image")
        assert sorted(row[:2] for row in rows) == every_record(names)
        for source, index, label, image in rows:
            assert ["cat", "dog", "fish", "ant"][label] == class_of(names[source], index)
            assert np.array_equal(image, decoded(image_of(names[source], index)))


def test_a_dataset_that_comes_twice_or_in_several_passes_has_other_draws(feed):
    one = feed.dataset("farm").subset([3])
    for datasets in ([one, one, one.subset([0, 0])], {one: 9, feed.dataset("farm").subset([3, 3, 3]): 1}):
        batch = feed.stream(datasets, batch_size=4, transform=AUGMENT).peek()
        assert batch.index.tolist() == [3] * 4 and len({image.tobytes() for image in batch["image"]}) == 4


def test_where_samplers_and_cuts_work_across_members(feed):
    def rows(datasets, *names, **options):
        return rows_of(feed.stream(datasets, batch_size=6, **options), *names)

    cats = [(source, n) for source, n in every_record(BOTH) if class_of(BOTH[source], n) == "cat"]
    assert rows(BOTH, "source", "index", where={"label": "cat"}) == cats
    assert indices(feed, BOTH, where={"source": 1}) == list(range(12))
    assert Counter(rows(BOTH, "source", sampler=samplers.Balanced("source"))) == {(0,): 21, (1,): 21}
    for fields in (["label"], ["label", "source"]):
        pairs = rows(BOTH, "source", "index", "same", sampler=samplers.Pairs(positive=1), fields=fields)
        for sources, records, same in pairs:
            assert same == (len({class_of(BOTH[s], n) for s, n in zip(sources, records, strict=True)}) == 1)
    parts = feed.dataset(BOTH).split([0.5, 0.5], stratify="source")
    halves = [rows(part, "source", "index") for part in parts]
    assert sorted(halves[0] + halves[1]) == every_record(BOTH) and sum(s for s, _ in halves[0]) == 6
    parts = [
        feed.dataset(name).subset(places) for name, places in [("pets", []), ("farm", [5, 1]), ("pets", [7])]
    ]
    assert rows(parts, "source", "index") == [(1, 5), (1, 1), (2, 7)]


def test_no_window_or_group_spans_two_members(feed):
    options = {"fields": ["id"], "sampler": samplers.Windows(4)}
    alone = indices(feed, "speech", **options)
    assert indices(feed, ["speech", "unnamed", "speech"], **options) == [*alone, [0, 1, 2, 3], *alone]
    mixed = rows_of(feed.stream({"speech": 1, "unnamed": 4}, batch_size=5, **options), "source", "index")
    assert sorted(mixed) == [([0] * 4, alone[0]), *[([1] * 4, [0, 1, 2, 3])] * 4]
    first_four = feed.dataset("pets").subset(range(4))
    assert (
        indices(feed, [first_four, first_four], fields=["id"], sampler=samplers.Groups(4))
        == [[0, 1, 2, 3]] * 2
    )
    with pytest.raises(UsageError, match="records 0 to 29 of 'pets'"):
        indices(feed, ["farm", "pets", "pets"], sampler=samplers.Groups(4))


@pytest.mark.parametrize(
    "options", [{}, {"last": "drop"}, {"steps": 2}, {"world_size": 4, "nodes": 2}], ids=str
)
def test_a_mix_has_its_weights_and_completes_each_pass(feed, options):
    part = feed.dataset("pets").split([0.6, 0.4])[0]
    members = [indices(feed, part), [], list(range(12))]
    common = {"batch_size": 4, "shuffle": True, "fields": ["id"]} | options
    streams = [
        feed.stream({part: 0.3, "damaged": 0, "farm": 0.7}, rank=rank, **{"world_size": 1} | common)
        for rank in range(options.get("world_size", 1))
    ]
    batches = (batch for _ in range(8) for step in zip(*streams, strict=True) for batch in step)
    rows = rows_of(batches, "source", "id")
    assert abs(sum(source == 0 for source, _ in rows) - 0.3 * len(rows)) < 2
    for member in (0, 2):
        own, size = [n for source, n in rows if source == member], len(members[member])
        passes = [own[start : start + size] for start in range(0, len(own) - size + 1, size)]
        assert passes and all(sorted(each) == members[member] != each for each in passes)


def test_where_narrows_each_member_of_a_mix(feed):
    stream = feed.stream({"pets": 1, "farm": 1}, batch_size=20, where={"label": "cat"})
    assert [Counter(batch["source"].tolist()) for batch in stream] == [{0: 10, 1: 10}]
    assert set(stream.peek()["label"]) == {0}


@pytest.mark.parametrize(
    ("datasets", "options", "message"),
    [
        (
            ["pets", "unnamed"],
            {},
            r"'pets' has the field 'image' and 'unnamed' has not.*fields=\['label', 'id'",
        ),
        (["pets", "odd"], {"fields": ["id"]}, "'id' is int in 'pets' and text in 'odd'"),
        (
            ["pets", "odd"],
            {"fields": ["label"], "where": {"source": 7}},
            "'odd' has a field 'source' of its own",
        ),
        (["pets", "odd"], {"fields": ["label"], "sampler": samplers.Balanced("id")}, "'id' is int"),
        ([*BOTH, "unnamed"], {"fields": ["label"]}, "'unnamed' has no class names"),
        (["pets", "frm"], {}, "did you mean 'farm'"),
        ([], {}, "from 1 to 256 datasets"),
        (["pets"] * 257, {}, "from 1 to 256 datasets"),
        ([BOTH, "pets"], {}, "in one list"),
        ({"pets", "farm"}, {}, "a list of those"),
        ({"pets": 0}, {}, "above 0"),
        ({"pets": -1, "farm": 2}, {}, "weight"),
        ({"pets": float("nan")}, {}, "weight"),
        (
            {"pets": 1, "farm": 1},
            {"where": {"label": "hen"}},
            "'pets', at position 0 of the mix, has no sample",
        ),
        ({"pets": 1}, {"sampler": samplers.Balanced()}, "join the datasets with a list"),
        ({"pets": 1}, {"replacement": True}, "cannot go with weights"),
        ({"pets": 1}, {"partition": "pinned"}, "pinned"),
    ],
)
def test_what_cannot_be_joined_is_refused_with_the_way_out(feed, datasets, options, message):
    with pytest.raises(UsageError, match=message):
        feed.stream(datasets, batch_size=4, **options)


def test_a_mix_cannot_be_split(feed):
    with pytest.raises(UsageError, match="mix the parts"):
        feed.dataset({"pets": 1, "farm": 1}).split([0.5, 0.5])


def test_a_member_without_class_names_keeps_its_numbers_with_one_note(feed, caplog):
    for _ in range(2):
        rows = rows_of(feed.stream(["unnamed", "pets"], batch_size=8, fields=["label"]), "label")
        assert rows[:4] == [(0,), (1,), (0,), (1,)]
    assert caplog.text.count("'unnamed' has no class names") == 1


def test_a_bad_record_is_named_with_its_dataset(feed):
    names = ["farm", "damaged"]
    with pytest.raises(BadRecordError, match=r"record 4 \(path 'damaged/4.jpg'\) of dataset 'damaged' at "):
        list(feed.stream(names, batch_size=18, shuffle=True))
    rows = rows_of(feed.stream(names, batch_size=5, on_error="skip"), "source", "index")
    assert rows == [row for row in every_record(names) if row != (1, 4)]


def test_an_op_sees_the_source_and_its_fault_names_the_dataset(paths):
    def tag(sample, rng):
        if (sample["source"], sample["id"]) == (1, 11):
            raise ValueError
        return {"seen": sample["source"]}

    with feedline.local({name: paths[name] for name in BOTH}, decoders=1) as feed:
        batches = iter(feed.stream(BOTH, batch_size=40, transform=[ops.Custom(tag)]))
        batch = next(batches)
        assert batch["seen"].tolist() == batch["source"].tolist() == [0] * 30 + [1] * 10
        with pytest.raises(UsageError, match=r"At record 11 \(path 'farm/11.jpg'\) of 'farm'"):
            next(batches)


def test_collect_gives_the_members_in_turn(feed):
    stream = feed.stream(BOTH, batch_size=8, shuffle=True, last="pad", fields=["id"])
    outputs, index = stream.collect(lambda batch: batch["source"], progress=False)
    assert list(zip(outputs, index, strict=True)) == every_record(BOTH)


def test_a_preview_has_the_joint_class_names_and_each_rows_dataset(feed, tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr("feedline.contact_sheet.write", lambda path, tiles, heading: drawn.extend(tiles))
    feed.stream(["pets", feed.dataset("farm").subset([11])], batch_size=31).preview(tmp_path / "sheet.png")
    assert drawn[-1].lines == ["hen", "record 11", "of farm"]
