"""One case of the request fuzzer: nothing but FeedlineError may come out, and no row outside the dataset."""

import contextlib
import functools
from types import SimpleNamespace

import numpy as np

from feedline import FeedlineError
from feedline.protocol.address import Address
from feedline.protocol.spec import Spec
from feedline_daemon.serve.catalog import Catalog
from feedline_daemon.serve.frontend import requests
from feedline_daemon.serve.preparation.chosen import choose
from feedline_daemon.serve.preparation.planner import Planner
from feedline_daemon.serve.preparation.selection import Selector
from feedline_daemon.store.manifest import FORMAT, Manifest
from feedline_daemon.store.schema import Schema, make_field
from feedline_daemon.transform.program import compile, recompile
from fuzz.request_cases import DATASETS, SEPARATOR

# Larger batches run the same code, and would take all of the time.
_MAX_PLANNED_ROWS = 16384
_MAX_COLUMN_ROWS = 5000
_SCHEMA = Schema([make_field("image", "image"), make_field("label", "int")])


class _Served:
    """Only what planning looks at. The large datasets have no columns."""

    def __init__(self, name, records, mean_bytes):
        self.name = name
        fields = [make_field("label", "int")] if records <= _MAX_COLUMN_ROWS else []
        self.manifest = Manifest(FORMAT, "", records, fields, {"image": records * mean_bytes}, [], {})
        self.store = SimpleNamespace(
            manifest=self.manifest,
            name_record=str,
            absent=lambda *_: {},
            load_column=lambda _: np.arange(records) % 50,
            sequence_edges=lambda: np.unique([0, records // 3, records]),
        )
        self.selector = Selector(name, self.store)


@functools.cache
def _catalog(records, mean_bytes):
    catalog = Catalog()
    catalog.datasets = {"train": _Served("train", records, mean_bytes), "other": _Served("other", 7, 3000)}
    return catalog


def _is_quick_to_list(chosen, spec):
    """Cuts list their records, and so may the field `source` of a join."""
    choice = chosen.choice
    lists = any(each.cuts for each in (choice, *choice.members)) or (
        choice.members and (spec.where or spec.sampler)
    )
    return not lists or chosen.edges[-1] <= 4 * _MAX_COLUMN_ROWS


def _compile(spec):
    """What the supervisor accepts, a worker must accept too."""
    with contextlib.suppress(FeedlineError):
        program = compile(spec, _SCHEMA, dataset="train", max_pixels=1 << 27)
        sizes = [output.sample_bytes for output in program.outputs]
        try:
            assert [output.sample_bytes for output in recompile(program.reference).outputs] == sizes
        except FeedlineError as error:
            raise AssertionError from error


def run_case(case):
    """Returns the number of batches that were planned."""
    records, mean_bytes = DATASETS[sum(case[:1]) % len(DATASETS)]
    plan, is_quick, planned = None, False, 0
    for data in case[1:].split(SEPARATOR):
        with contextlib.suppress(FeedlineError):
            request = requests.parse(data)
            if isinstance(request, requests.Open | requests.Measure):
                spec = Spec.from_wire(request.spec)
                _compile(spec)
                chosen = choose(_catalog(records, mean_bytes), request.dataset)
                if not _is_quick_to_list(chosen, spec):
                    break
                planner = Planner(chosen, spec, reads_shards=True)
                plan, planned_records = planner.plan(), chosen.edges[-1]
                is_quick = planner.batch_samples * planner.width <= _MAX_PLANNED_ROWS
            if plan and isinstance(request, requests.Measure | requests.Fetch):
                plan.steps(request.history)
            if plan and is_quick and isinstance(request, requests.Fetch):
                rows = plan.rows(Address(request.epoch, request.history, request.step))
                assert len(rows.index) == len(rows.keys()) == len(rows.valid)
                assert 0 <= rows.index.min() <= rows.index.max() < planned_records
                planned += 1
    return planned
