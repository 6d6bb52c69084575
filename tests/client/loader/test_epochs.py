"""Samplers, ranks, epochs and resuming."""

import copy
import itertools
import os
import pickle
import random
import subprocess
import sys
from collections import Counter

import pytest
import torch
from torch.utils import data
from torchvision.datasets import ImageFolder

import feedline
from client.loader.folders import RANDOM, RECORDS, content, flat, labels, numbered, saved
from feedline._torch import progress
from feedline.torch import DataLoader
from stand_in_cuda import cuda  # noqa: F401
from support import wait_until

EVERY = list(range(RECORDS))


class Reversed(data.DistributedSampler):
    def __iter__(self):
        return reversed(list(super().__iter__()))


class Pairs:
    def __iter__(self):
        return iter(torch.randperm(20).view(-1, 2).tolist())

    def __len__(self):
        return 10


def ranks_of(
    folder, world_size, batch_size, *, kind=DataLoader, drop_last=False, sampler_drops=False, **options
):
    samplers = (
        data.DistributedSampler(folder, world_size, rank, drop_last=sampler_drops, **options)
        for rank in range(world_size)
    )
    return [kind(folder, batch_size, sampler=sampler, drop_last=drop_last) for sampler in samplers]


ORDERS = {
    "sequential": lambda folder: {"batch_size": 4},
    "shuffle": lambda folder: {"batch_size": 4, "shuffle": True, "drop_last": True},
    "subset": lambda folder: {"batch_size": 2, "sampler": data.SubsetRandomSampler(range(3, 12))},
    "replacement": lambda folder: {"batch_size": 7, "sampler": data.RandomSampler(folder, True, 30)},
    "fewer": lambda folder: {"batch_size": 3, "sampler": data.RandomSampler(folder, num_samples=10)},
    "weighted": lambda folder: {
        "batch_size": 4,
        "sampler": data.WeightedRandomSampler([0, 1, 3], 14, generator=torch.Generator().manual_seed(1)),
    },
    "batches": lambda folder: {"batch_sampler": data.BatchSampler(data.RandomSampler(folder), 5, False)},
    "own batches": lambda folder: {"batch_sampler": Pairs()},
    "distributed": lambda folder: {"batch_size": 3, "sampler": data.DistributedSampler(folder, 2, 1)},
    "own distributed": lambda folder: {"batch_size": 3, "sampler": Reversed(folder, 2, 1)},
}


@pytest.mark.parametrize("order", ORDERS)
def test_each_loop_is_new_and_resuming_equals_the_unbroken_run(root, order):
    folder = numbered(root)
    theirs = labels(data.DataLoader(folder, **ORDERS[order](folder)))
    torch.manual_seed(0)
    loader, batches, states = DataLoader(folder, **ORDERS[order](folder)), [], []
    for _ in range(3):
        for batch in loader:
            batches += content([batch])
            states.append(saved(loader))
    steps = len(theirs)
    assert len(loader) == steps
    assert [len(numbers) for _, numbers in batches] == list(map(len, theirs)) * 3
    assert len({images for images, _ in batches}) == len(batches)
    first, second = ([numbers for _, numbers in batches[start : start + steps]] for start in (0, steps))
    assert (first == second) == (order == "sequential")
    for taken in (steps, steps + 2):
        torch.manual_seed(taken)
        resumed = DataLoader(folder, **ORDERS[order](folder))
        resumed.load_state_dict(states[taken - 1])
        assert saved(resumed) == states[taken - 1]
        assert content(resumed) + content(resumed) == batches[taken:]


def test_samplers_give_their_own_records(root):
    folder = numbered(root)
    assert sorted(flat(DataLoader(folder, 4, True))) == EVERY
    part = data.Subset(folder, EVERY[::-1])
    assert sorted(flat(DataLoader(part, 4, sampler=data.SubsetRandomSampler([0, 5, 5])))) == [17, 17, 22]
    sampler = data.WeightedRandomSampler([0, 1, 3], 400, generator=torch.Generator().manual_seed(0))
    counts = Counter(flat(DataLoader(part, 100, sampler=sampler)))
    assert set(counts) == {21, 20}
    assert 270 < counts[20] < 330


def test_the_seed_is_the_generators_or_torchs(root):
    def first(torchs, generators=None):
        generator = generators and torch.Generator().manual_seed(generators)
        torch.manual_seed(torchs)
        before = torch.get_rng_state()
        loader = DataLoader(numbered(root), 8, True, generator=generator)
        assert torch.equal(before, torch.get_rng_state())
        return content(loader)

    assert first(1) == first(1) != first(2)
    assert first(1, 5) == first(2, 5) != first(1, 6)


@pytest.mark.parametrize(("world_size", "batch_size"), [(2, 11), (2, 4), (3, 2)])
@pytest.mark.parametrize("sampler_drops", [False, True])
@pytest.mark.parametrize("drop_last", [False, True])
def test_ranks_get_torchs_steps_and_rows(root, world_size, batch_size, sampler_drops, drop_last):
    folder, options = numbered(root), {"drop_last": drop_last, "sampler_drops": sampler_drops}
    for shuffle in (False, True):
        ours, theirs = (
            list(map(labels, ranks_of(folder, world_size, batch_size, kind=kind, shuffle=shuffle, **options)))
            for kind in (DataLoader, data.DataLoader)
        )
        assert shuffle or ours == theirs
        assert [list(map(len, rank)) for rank in ours] == [list(map(len, rank)) for rank in theirs]
        seen = [label for rank in ours for batch in rank for label in batch]
        assert len(set(seen)) == min(len(seen), RECORDS)


def test_fillers_show_in_valid(root):
    folder = numbered(root)
    loaders = [
        DataLoader(folder, 4, sampler=data.DistributedSampler(folder, 5, rank), fields=["label", "valid"])
        for rank in range(5)
    ]
    assert (
        sorted(label for each in loaders for numbers, valid in each for label in numbers[valid].tolist())
        == EVERY
    )


def test_set_epoch_decides_and_a_look_on_one_rank_leaves_them_in_step(root):
    first, second = loaders = ranks_of(numbered(root), 2, 4)

    def epoch(number=None):
        for loader in loaders if number is not None else ():
            loader.sampler.set_epoch(number)
        seen = flat(first) + flat(second)
        assert sorted(set(seen)) == EVERY
        return seen

    next(iter(first))
    unset = epoch()
    list(itertools.islice(first, 2))
    assert epoch(0) == unset
    following = epoch()
    assert epoch(7) == epoch(7) != epoch(1) == following != unset
    loop = iter(first)
    first.sampler.set_epoch(0)
    assert flat(loop) == unset[:12]


@pytest.mark.parametrize("shuffle", [False, True])
def test_one_ranks_state_serves_all(root, shuffle):
    loaders, resumed = (ranks_of(numbered(root), 2, 4, shuffle=shuffle) for _ in range(2))
    for loader in loaders:
        loader.sampler.set_epoch(3)
    loops = list(map(iter, loaders))
    for loop in loops:
        next(loop)
    state = saved(loaders[0])
    for loader, loop in zip(resumed, loops, strict=True):
        loader.load_state_dict(state)
        loader.sampler.set_epoch(3)
        assert content(loader) == content(loop)


@pytest.mark.parametrize(("before", "after"), [(2, 3), (1, 2), (2, 1)])
def test_a_shuffle_resumes_on_other_ranks(root, before, after):
    loaders, resumed = ranks_of(numbered(root), before, 3), ranks_of(numbered(root), after, 2)
    seen = [label for loader in loaders for label in flat(itertools.islice(loader, 2))]
    for loader in resumed:
        loader.load_state_dict(saved(loaders[0]))
    rest = list(map(flat, resumed))
    assert len(set(map(len, rest))) == 1
    assert sorted(seen + list(set(itertools.chain(*rest)))) == EVERY


def test_unsharded_ranks_get_every_record_and_keep_their_own_seeds(root, monkeypatch, caplog):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    first, second = (
        DataLoader(numbered(root), 4, True, generator=torch.Generator().manual_seed(seed)) for seed in (0, 1)
    )
    assert sorted(flat(first)) == EVERY
    next(loop := iter(first))
    state = saved(first)
    monkeypatch.setattr(progress, "process_group", lambda: (1, 2))
    second.load_state_dict(state)
    rest = flat(second)
    assert len(rest) == RECORDS - 4
    assert rest != flat(loop)
    assert "keeps its own seed" in caplog.text


def test_a_state_that_does_not_fit_is_refused(root):
    class Unseeded(list):
        def __iter__(self):
            return iter(random.sample(EVERY, RECORDS))

    folder = numbered(root)
    loader = DataLoader(folder, 4, sampler=Unseeded(EVERY))
    next(iter(loader))
    state = saved(loader)
    for other in (loader, DataLoader(folder, 4, True), DataLoader(data.Subset(folder, range(20)), 4)):
        other.load_state_dict(state)
        with pytest.raises(feedline.StateError, match="another order"):
            next(iter(other))
        other.set_epoch(other.epoch + 1)
        assert len(labels(other)) == len(other)
    for wrong in (None, {}, state | {"step": -1}, state | {"stream": None}, state | {"loader": 2}):
        with pytest.raises(feedline.StateError):
            loader.load_state_dict(wrong)


def test_set_epoch_within_a_loop_leaves_its_state_alone(root):
    loader = ranks_of(numbered(root), 2, 2)[0]
    for step, _ in enumerate(itertools.islice(loader, 3), start=1):
        loader.sampler.set_epoch(step)
        assert (loader.state_dict()["epoch"], loader.state_dict()["step"]) == (0, step)
    assert loader.epoch == 3


@pytest.mark.parametrize("over_stream", [False, True])
def test_the_state_does_not_count_a_batch_on_its_way_to_the_gpu(root, feed, cuda, over_stream):  # noqa: F811
    def made(**options):
        dataset = feed.stream("n101", batch_size=8, shuffle=True) if over_stream else numbered(root)
        return DataLoader(dataset, 8, True, generator=torch.Generator().manual_seed(0), **options)

    expected, loader = content(made()), made(device="cuda")
    assert content([map(cuda.read, next(iter(loader)))]) == expected[:1]
    loader.load_state_dict(saved(loader))
    assert content(map(cuda.read, batch) for batch in loader) == expected[1:]


SCRIPT = """
import pathlib, sys, torch
from torchvision import datasets, transforms
from feedline.torch import DataLoader

transform = transforms.Compose([transforms.RandomResizedCrop(16), transforms.PILToTensor()])
train, _ = torch.utils.data.random_split(
    datasets.ImageFolder(sys.argv[1], transform), [20, 3], torch.Generator().manual_seed(0)
)
loader = DataLoader(train, batch_size=4, shuffle=True, num_workers=2, pin_memory=True)
loader.load_state_dict(torch.load(sys.argv[2]))
torch.save([batch for _ in range(loader.epoch, 2) for batch in loader], sys.argv[2])
"""


def test_a_script_resumes_in_a_new_process(root, tmp_path):
    train, _ = data.random_split(ImageFolder(root, RANDOM), [20, 3], torch.Generator().manual_seed(0))
    loop = iter(loader := DataLoader(train, 4, True))
    next(loop)
    torch.save(loader.state_dict(), file := tmp_path / "saved.pt")
    subprocess.run([sys.executable, "-c", SCRIPT, root, file], check=True, timeout=120)
    assert content(torch.load(file)) == content(loop) + content(loader)


def test_loops_nest_and_a_break_ends_the_epoch(root):
    loader, unbroken = (
        DataLoader(numbered(root), 6, generator=torch.Generator().manual_seed(0)) for _ in range(2)
    )
    epochs = [content(unbroken) for _ in range(3)]
    assert content([next(iter(loader))]) == epochs[0][:1]
    outer, inner = zip(*zip(loader, loader, strict=True), strict=True)
    assert [content(outer), content(inner)] == epochs[1:]


@pytest.mark.parametrize("as_path", [False, True])
def test_copies_and_forks_go_on_from_the_same_epoch(root, as_path):
    dataset = DataLoader(root).dataset if as_path else numbered(root)
    loader = DataLoader(dataset, 4, sampler=data.DistributedSampler(dataset, 2, 0))
    content(loader)
    copies = [copy.deepcopy(loader), pickle.loads(pickle.dumps(loader))]
    expected = content(copies[0])
    assert content(copies[1]) == expected
    if not (child := os.fork()):
        try:
            os._exit(int(content(loader) != expected))
        finally:
            os._exit(2)
    assert wait_until(lambda: os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG)).si_status == 0
    assert content(loader) == expected


def test_loaders_share_a_daemon_and_few_idle_ones_keep_a_stream(root):
    loaders = [DataLoader(numbered(root), size) for size in range(10, 15)]
    for loader in loaders:
        assert flat(loader) == EVERY
    (feed,) = {loader._streams._hold.feed for loader in loaders}
    wait_until(lambda: len(feed.status()["streams"]) == 2)
    assert flat(loaders[0]) == EVERY


def test_a_look_at_a_batch_loses_nothing_of_an_epoch_that_is_saved_or_resumed(root):
    loader, resumed = (DataLoader(numbered(root), 4, True) for _ in range(2))
    next(loop := iter(loader))
    next(iter(loader))
    next(loop)
    resumed.load_state_dict(saved(loader))
    next(iter(resumed))
    assert resumed.epoch == 0
    assert content(resumed) == content(loop)
    assert saved(loader)["epoch"] == loader.epoch == 2


def test_many_looks_at_one_batch_of_a_sharded_loader_are_warned_of(root, caplog):
    loader = ranks_of(numbered(root), 2, 4)[0]
    for epoch in range(6):
        loader.set_epoch(epoch)
        next(iter(loader))
    assert "the same batch" not in caplog.text
    assert len({tuple(flat([next(iter(loader))])) for _ in range(6)}) == 1
    assert "the same batch" in caplog.text
