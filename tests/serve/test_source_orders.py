"""What the planner makes of each kind of source, and of values that records lack."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

from feedline import UsageError, samplers
from feedline.protocol.address import Address
from feedline.protocol.choice import Choice
from feedline.protocol.cuts import Split
from feedline.protocol.spec import Spec
from feedline_daemon.serve.preparation.chosen import Chosen
from feedline_daemon.serve.preparation.planner import Planner
from feedline_daemon.serve.preparation.selection import Selection, Selector
from feedline_daemon.store.schema import Schema, make_field

IMAGENET = 1_281_167


def planner_for(shuffle, records=IMAGENET, **options):
    """Every third record lacks its label, and the others have 0 or 1."""
    manifest = SimpleNamespace(records=records, mean_record_bytes=110_000, shuffle=shuffle, classes=None)
    manifest.schema = Schema([make_field("label", "int")])
    store = SimpleNamespace(
        manifest=manifest,
        name_record="record {}".format,
        load_column=lambda _: np.arange(records) % 3 // 2,
        absent=lambda _, indices: dict.fromkeys(np.flatnonzero(indices % 3 == 0).tolist(), "missing"),
    )
    served = SimpleNamespace(name="train", manifest=manifest, store=store, selector=Selector("train", store))
    spec = Spec(**{"batch_size": 256, "shuffle": True} | options)
    return Planner(Chosen(Choice("train"), served, records), spec, reads_shards=True)


@pytest.mark.parametrize(
    ("shuffle", "options", "expected"),
    [
        ("coarse", {}, (19, 19 * 1024)),
        ("fine", {}, (4, 4 * 4096)),
        ("fine", {"chunk_bytes": 2 << 20, "shuffle_window": 1024}, (19, 19 * 1024)),
        ("full", {}, (1, IMAGENET)),
        ("full", {"shuffle_window": 100}, (4, 400)),
    ],
)
def test_each_kind_of_source_has_its_default_chunks(shuffle, options, expected):
    (planner := planner_for(shuffle, **options)).plan()
    assert (planner.order["chunk_records"], planner.order["window_records"]) == expected


def test_a_folder_is_shuffled_fully_and_nothing_of_its_length_is_built():
    tracemalloc.start()
    try:
        plan = planner_for("full", 2**34).plan()
        classes = [len(set(plan.rows(Address(0, (), step)).index * 1000 >> 34)) for step in range(40)]
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()
    assert np.mean(classes) == pytest.approx(1000 * (1 - 0.999**256), abs=3)


@pytest.mark.parametrize(("shuffle", "options"), [("full", {}), ("coarse", {"shuffle_window": 2**30})])
def test_under_a_full_shuffle_a_rank_reads_ahead_its_own_next_batches(shuffle, options):
    plan = planner_for(shuffle, 51_200, rank=3, world_size=4, nodes=2, **options).plan()
    batches = [plan.rows(Address(epoch, (), step)) for epoch in range(3) for step in range(plan.steps())]
    for now, later in zip(batches, batches[2:], strict=False):
        assert now.ahead.tolist() == later.index.tolist()


def test_a_folder_that_stays_cached_is_read_ahead_once():
    plan = planner_for("full", 1000).plan()
    assert [plan.rows(Address(epoch)).ahead is not None for epoch in range(2)] == [True, False]


def test_a_missing_value_does_not_pass_for_zero():
    rows = planner_for("fine", 30, shuffle_window=1, where={"label": 0}).plan().rows(Address(0))
    assert sorted(rows.index) == list(range(1, 30, 3))
    with pytest.raises(UsageError, match="10 records of 'train' lack, such as record 0"):
        planner_for("fine", 30, sampler=samplers.Balanced()).plan()
    selector = planner_for("fine", 30).chosen.served.selector
    for seed in range(5):
        part = selector.population(Selection((Split((15, 15), 0, "label", seed),)))
        assert np.bincount(part.selected % 3).tolist() == [5, 5, 5]
