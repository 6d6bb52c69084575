"""Running a function over an epoch, and gathering what it returns in record order."""

import sys
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from ._batch import Batch
from ._errors import UsageError

_BAR_WIDTH = 30
_REDRAW_SECONDS = 0.2


def _valid_rows(output: Any, valid: np.ndarray) -> Any:
    if isinstance(output, Mapping):
        return {name: _valid_rows(value, valid) for name, value in output.items()}
    try:
        if isinstance(output, tuple):
            raise ValueError("a tuple would pass for rows")
        array = np.asarray(output.detach().cpu() if hasattr(output, "detach") else output)
    except ValueError as error:
        raise UsageError(f"collect's function must return an array or a dict of them: {error}") from None
    if array.shape[:1] != valid.shape:
        raise UsageError(
            f"collect's function must return one row for each of the batch's {len(valid)} samples, as an "
            f"array or a dict of them, not the shape {list(array.shape)}"
        )
    return array[valid]


def _joined(parts: list[Any], order: np.ndarray) -> Any:
    try:
        if isinstance(parts[0], dict):
            return {name: _joined([part[name] for part in parts], order) for name in parts[0]}
        return np.concatenate(parts)[order]
    except (KeyError, IndexError, ValueError) as error:
        raise UsageError(
            f"collect's function must return the same names and row shapes each time: {error}"
        ) from None


def _draw(done: int, total: int, *, last: bool) -> None:
    """The client has no terminal library. Without a terminal, only the end is shown."""
    on_terminal = sys.stderr.isatty() or "ipykernel" in sys.modules
    if on_terminal or last:
        bar = "#" * (_BAR_WIDTH * done // total)
        line = f"collecting [{bar:<{_BAR_WIDTH}}] {done}/{total}"
        print("\r" * on_terminal + line, end="\n" * last, file=sys.stderr, flush=True)


def collect(
    batches: Iterable[Batch], steps: int, function: Callable[[Batch], Any], progress: bool
) -> tuple[Any, np.ndarray]:
    outputs, indices, drawn = [], [], 0.0
    for batch in batches:
        valid = batch.valid.copy()
        indices.append(batch.index[valid])
        outputs.append(_valid_rows(function(batch), valid))
        if progress and time.monotonic() - drawn > _REDRAW_SECONDS:
            drawn = time.monotonic()
            _draw(min(batch.step + 1, steps), steps, last=False)
    if progress:
        _draw(steps, steps, last=True)
    index = np.concatenate(indices)
    order = np.argsort(index if index.ndim == 1 else index[:, 0], kind="stable")
    return _joined(outputs, order), index[order]
