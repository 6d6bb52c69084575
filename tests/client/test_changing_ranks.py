"""Streams that were opened before their ranks were known, or that outlive them."""

import contextlib
import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch.distributed
from torch.testing._internal.distributed.fake_pg import FakeStore

from feedline import UsageError
from support import digest, digests

OPTIONS = {"batch_size": 8, "shuffle": True, "fields": ["label"]}


@contextlib.contextmanager
def group(rank, world_size):
    """A real process group, whose backend needs no peers."""
    torch.distributed.init_process_group("fake", store=FakeStore(), rank=rank, world_size=world_size)
    try:
        yield
    finally:
        torch.distributed.destroy_process_group()


@pytest.fixture
def opened(feed):
    return lambda *place: feed.stream(
        "n101", **OPTIONS, **dict(zip(("rank", "world_size"), place, strict=False))
    )


@pytest.mark.parametrize(
    "use",
    [
        len,
        digests,
        lambda stream: digest(stream.peek()),
        lambda stream: stream.state_dict(),
        lambda stream: stream.collect(lambda batch: batch["label"], progress=False)[1].tolist(),
    ],
)
def test_detected_ranks_follow_the_process_group_and_given_ones_stay(opened, use):
    early, given = opened(), opened(0, 1)
    with group(1, 2):
        late = opened()
        assert use(early) == use(opened(1, 2))
        assert use(given) == use(opened(0, 1))
    assert use(late) == use(opened(0, 1))


def test_a_state_loaded_early_resumes_as_the_unbroken_run(opened):
    unbroken, early = opened(1, 2), opened()
    loop = iter(unbroken)
    next(loop), next(loop)
    state = unbroken.state_dict()
    early.load_state_dict(state)
    early.set_epoch(0)
    with group(1, 2):
        assert early.state_dict() == state
        assert digests(early) == list(map(digest, loop))


def test_a_loop_stops_when_a_group_contradicts_it(opened):
    stream = opened()
    loop = iter(stream)
    next(loop)
    state = stream.state_dict()
    with group(1, 2):
        with pytest.raises(UsageError, match="ranks have changed"):
            next(loop)
        assert stream.state_dict() == state
        assert digests(stream) == digests(opened(1, 2), 2)[len(stream) :]


def test_a_loop_and_its_state_outlast_their_group(opened):
    stream, reference = opened(), opened(1, 2)
    with group(1, 2):
        loop, expected = iter(stream), iter(reference)
        next(loop), next(expected)
    assert (len(stream), stream.state_dict()) == (len(reference), reference.state_dict())
    assert list(map(digest, loop)) == list(map(digest, expected))


def test_workers_that_would_repeat_each_other_are_warned(opened, monkeypatch, caplog):
    monkeypatch.setattr(torch.utils.data, "get_worker_info", lambda: SimpleNamespace(num_workers=2))
    next(iter(opened()))
    assert "2 workers gets the same batches" in caplog.text


def test_a_given_rank_that_the_group_contradicts_is_warned(opened, caplog):
    with group(1, 2):
        next(iter(opened(1, 2))), next(iter(opened(0, 1)))
        assert not caplog.messages
        next(iter(opened(0, 2)))
    assert "is rank 1 of its group" in caplog.text


FIT = """
import json, pathlib, sys, feedline, lightning, torch
endpoint, folder = sys.argv[1:]

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.seen = torch.nn.Linear(1, 1), []

    def training_step(self, batch):
        self.seen += batch.index[batch.valid].tolist()
        pathlib.Path(folder, f"{self.global_rank}.json").write_text(json.dumps(self.seen))
        return self.layer(batch["label"][:, None].float()).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)

stream = feedline.connect(endpoint).stream("n101", batch_size=16, shuffle=True, fields=["label"])
next(iter(stream))
trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp_fork", max_epochs=1, barebones=True)
trainer.fit(Model(), stream)
"""


def test_lightning_ranks_share_a_stream_opened_before_fit(daemon, tmp_path):
    (tmp_path / "fit.py").write_text(FIT)
    command = [sys.executable, tmp_path / "fit.py", daemon.endpoint, tmp_path]
    subprocess.run(command, check=True, timeout=110)
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1))
    assert sorted(first + second) == list(range(101))
