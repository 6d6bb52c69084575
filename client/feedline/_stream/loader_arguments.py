"""The way out for those who call `feed.stream` as they would call a DataLoader."""

import difflib
import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from ..protocol.errors import UsageError

P = ParamSpec("P")
R = TypeVar("R")

_WORKERS = "leave it out: the daemon has the workers, as many as local(decoders=) or `serve --decoders` says"
_PINNING = "leave it out, and move each batch with batch.to(device)"
_WAYS_OUT = {
    "drop_last": 'pass last="drop" for True, and nothing for False',
    "num_workers": _WORKERS,
    "persistent_workers": _WORKERS,
    "multiprocessing_context": _WORKERS,
    "worker_init_fn": "leave it out: seed= decides every random draw",
    "generator": "pass seed=",
    "prefetch_factor": "pass prefetch=, the number of batches kept on order",
    "pin_memory": _PINNING,
    "pin_memory_device": _PINNING,
    "collate_fn": "a batch comes collated, so call your function on it in the loop",
    "batch_sampler": "pass batch_size=, and sampler= with one of feedline.samplers",
    "timeout": "pass it to feedline.connect()",
    "in_order": "leave it out: batches always come in order",
    "dataset": "pass the name that it is served under as the first argument",
    "num_replicas": "pass world_size=, or leave the ranks to the launcher",
    "target_transform": "change the labels in the loop",
}


class ArgumentError(UsageError, TypeError):
    """A call that Python itself would refuse with a TypeError."""


def explains_unknown_arguments(function: Callable[P, R]) -> Callable[P, R]:
    known = inspect.signature(function).parameters.keys() - {"self"}

    def way_out(name: str) -> str:
        close = difflib.get_close_matches(name, known, 1)
        return _WAYS_OUT.get(name) or (f"did you mean {close[0]}=?" if close else "see docs/client.md")

    @functools.wraps(function)
    def checked(*arguments: P.args, **options: P.kwargs) -> R:
        if unknown := [name for name in options if name not in known]:
            lines = (f"{function.__name__}() takes no {name}=; {way_out(name)}" for name in unknown)
            raise ArgumentError("\n".join(lines))
        return function(*arguments, **options)

    return checked
