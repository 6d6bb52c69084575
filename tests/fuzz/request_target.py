"""For atheris: no request may raise anything but FeedlineError, or plan a row outside the dataset."""

import contextlib
import inspect
import random
import sys
import warnings
from types import SimpleNamespace

import atheris

# Atheris leaks the result of each comparison that it traces, and in these the results are large arrays.
_ON_ARRAYS = [f"feedline_daemon.plan.{name}" for name in ("parts", "permutation", "shuffle", "stream")]
# Larger batches run the same code, and would take all of the time.
_MAX_PLANNED_ROWS = 16384

with atheris.instrument_imports(include=["feedline", "feedline_daemon"], exclude=_ON_ARRAYS):
    from feedline import FeedlineError, _op_wire
    from feedline._answers import Address
    from feedline_daemon.serve import recipes, requests
    from fuzz.request_cases import DATASETS, SEPARATOR, with_another_value


def trace_branches(module):
    """Coverage without the comparisons."""
    owners = [module, *filter(inspect.isclass, vars(module).values())]
    for function in (value for owner in owners for value in vars(owner).values()):
        if inspect.isfunction(function) and function.__code__.co_filename == module.__file__:
            function.__code__ = atheris.patch_code(function.__code__, trace_dataflow=False)


def run_case(case):
    records, mean_bytes = DATASETS[sum(case[:1]) % len(DATASETS)]
    served = SimpleNamespace(manifest=SimpleNamespace(records=records, mean_record_bytes=mean_bytes))
    plan, is_quick = None, False
    for data in case[1:].split(SEPARATOR):
        with contextlib.suppress(FeedlineError):
            request = requests.parse(data)
            if isinstance(request, requests.Open | requests.Measure):
                ops = _op_wire.from_wire(request.spec.transform)
                _op_wire.output_size(ops)
                _op_wire.check_color(ops, request.spec.color)
                plan, _ = recipes.plan_for(served, request.spec)
                is_quick = request.spec.batch_size <= _MAX_PLANNED_ROWS
            if plan and isinstance(request, requests.Measure | requests.Fetch):
                plan.steps(request.history)
            if plan and is_quick and isinstance(request, requests.Fetch):
                rows = plan.rows(Address(request.epoch, request.history, request.step))
                assert len(rows.index) == len(rows.keys) == len(rows.valid)
                assert 0 <= rows.index.min() <= rows.index.max() < records


def mutate(case, max_size, seed):
    rng = random.Random(seed)
    changed = with_another_value(case, rng) if rng.random() < 0.6 else None
    return changed if changed and len(changed) <= max_size else atheris.Mutate(case, max_size)


if __name__ == "__main__":
    for name in _ON_ARRAYS:
        trace_branches(sys.modules[name])
    warnings.simplefilter("error", RuntimeWarning)  # how numpy reports an overflow
    atheris.Setup(sys.argv, run_case, custom_mutator=mutate)
    atheris.Fuzz()
