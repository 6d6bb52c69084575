"""One case of the request fuzzer: nothing but FeedlineError may come out, and no row outside the dataset."""

import contextlib
import functools
from types import SimpleNamespace

import numpy as np

from feedline import FeedlineError, _op_wire
from feedline._answers import Address
from feedline_daemon.serve import requests
from feedline_daemon.serve.planning import Planner
from feedline_daemon.serve.selecting import Selector
from feedline_daemon.store.fields import make_field
from fuzz.request_cases import DATASETS, SEPARATOR

# Larger batches run the same code, and would take all of the time.
_MAX_PLANNED_ROWS = 16384
_MAX_COLUMN_ROWS = 5000


@functools.cache
def _served(records, mean_bytes):
    """Only what planning looks at. The large datasets have no columns."""
    fields = {"label": make_field("label", "int")} if records <= _MAX_COLUMN_ROWS else {}
    manifest = SimpleNamespace(records=records, mean_record_bytes=mean_bytes, classes=None)
    manifest.field, manifest.fields = fields.get, list(fields.values())
    store = SimpleNamespace(manifest=manifest, name_record=str, load_column=lambda _: np.arange(records) % 50)
    store.sequence_edges = lambda: np.unique([0, records // 3, records])
    return SimpleNamespace(name="train", manifest=manifest, store=store, selector=Selector("train", store))


def run_case(case):
    """Returns the number of batches that were planned."""
    records, mean_bytes = DATASETS[sum(case[:1]) % len(DATASETS)]
    plan, is_quick, planned = None, False, 0
    for data in case[1:].split(SEPARATOR):
        with contextlib.suppress(FeedlineError):
            request = requests.parse(data)
            if isinstance(request, requests.Open | requests.Measure):
                ops = _op_wire.from_wire(request.spec.transform)
                _op_wire.output_size(ops)
                _op_wire.check_color(ops, request.spec.color)
                planner = Planner(_served(records, mean_bytes), request.spec, reads_shards=True)
                plan = planner.plan()
                is_quick = planner.batch_samples * planner.width <= _MAX_PLANNED_ROWS
            if plan and isinstance(request, requests.Measure | requests.Fetch):
                plan.steps(request.history)
            if plan and is_quick and isinstance(request, requests.Fetch):
                rows = plan.rows(Address(request.epoch, request.history, request.step))
                assert len(rows.index) == len(rows.keys()) == len(rows.valid)
                assert 0 <= rows.index.min() <= rows.index.max() < records
                planned += 1
    return planned
