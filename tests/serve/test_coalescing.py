"""Small batches that are made together are just those that are made one by one."""

import numpy as np
import pytest

from faults.rigs import flawed_workers
from feedline import BadRecordError, ops, samplers
from feedline_daemon import DatasetWriter
from support import Daemon, digests, flip_a_bit

RECORDS, DAMAGED = 1003, range(800, 812)
NOTE_COALESCING = """
from feedline_daemon.workers.part_writer import PartWriter
finish = PartWriter.finish
def noting(self, lists):
    print(end="coalesced" * (len(self._batches) > 1), file=sys.stderr, flush=True)
    return finish(self, lists)
PartWriter.finish = noting
"""


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("coalescing")
    images = np.random.default_rng(0).integers(256, size=(RECORDS, 6, 6, 3), dtype=np.uint8)
    with DatasetWriter(folder / "data") as writer:
        writer.write_many(image=list(images), label=np.arange(RECORDS), note=list(map(str, range(RECORDS))))
    for record in DAMAGED:
        flip_a_bit(folder / "data", images[record].tobytes())
    environment = flawed_workers(folder, "feedline_daemon.workers", NOTE_COALESCING)
    with Daemon({"data": folder / "data"}, "--decoders", 1, env=environment) as daemon:
        yield daemon


@pytest.mark.parametrize(
    "options",
    [
        {"transform": [ops.RandomCrop(6, padding=2), ops.RandomHorizontalFlip()]},
        {"transform": [ops.RandomCrop(4)], "views": 2, "shuffle": True, "last": "pad"},
        {"transform": [ops.CenterCrop(4)], "sampler": samplers.Pairs(positive=0), "shuffle": True},
        # Large enough to be rendered into each slot: in one pass, and in two for some rows.
        {"transform": [ops.RandomCrop(128, padding=64)], "shuffle": True},
        {"transform": [ops.RandomGrayscale(0.1), ops.RandomCrop(96, padding=48)], "views": 2},
        {"fields": ["note", "label"], "shuffle": True},
        {"fields": ["note"]},
    ],
)
def test_coalescing_changes_no_byte(daemon, options):
    options = options | {"batch_size": 8, "on_error": "skip"}
    with daemon.connect() as feed:
        with_none = digests(feed.stream("data", prefetch=1, **options), 2)
    before = daemon.log.count("coalesced")
    with daemon.connect() as feed:
        assert digests(feed.stream("data", prefetch=32, **options), 2) == with_none
    assert daemon.log.count("coalesced") > before


def test_a_bad_record_raises_at_its_own_step(daemon):
    steps = []
    with daemon.connect() as feed, pytest.raises(BadRecordError, match="record 800"):
        for batch in feed.stream("data", batch_size=8, transform=[ops.CenterCrop(4)]):
            steps.append(batch.step)
    assert steps == list(range(100))
