"""The request fuzzer, for atheris."""

import inspect
import random
import sys
import warnings

import atheris

# Atheris leaks the result of each comparison that it traces, and in these the results are large arrays.
_PLAN_MODULES = (
    "batch_samplers",
    "mixture",
    "parts",
    "permutation",
    "population",
    "rank_plan",
    "sample_orders",
    "shuffle",
    "splitting",
)
_ON_ARRAYS = [
    *(f"feedline_daemon.plan.{name}" for name in _PLAN_MODULES),
    "feedline_daemon.serve.preparation.selection",
]

with atheris.instrument_imports(include=["feedline", "feedline_daemon"], exclude=_ON_ARRAYS):
    from fuzz.request_cases import with_another_value
    from fuzz.request_checks import run_case


def trace_branches(module):
    """Coverage without the comparisons."""
    owners = [module, *filter(inspect.isclass, vars(module).values())]
    for function in (value for owner in owners for value in vars(owner).values()):
        if inspect.isfunction(function) and function.__code__.co_filename == module.__file__:
            function.__code__ = atheris.patch_code(function.__code__, trace_dataflow=False)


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
