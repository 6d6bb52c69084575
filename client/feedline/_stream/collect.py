"""Running a function over an epoch, and gathering what it returns in record order."""

import sys
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from ..protocol.choice import SOURCE
from ..protocol.errors import UsageError
from .batch import Batch

_BAR_WIDTH = 30
_REDRAW_SECONDS = 0.2


def _from_tensors(output: Any) -> Any:
    """Tensors as arrays, also in lists. A dtype that numpy lacks is widened, which loses nothing."""
    if isinstance(output, list):
        return [_from_tensors(item) for item in output]
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(output, torch.Tensor):
        return output.detach().cpu() if hasattr(output, "detach") else output
    tensor = output.detach().cpu()
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    if tensor.is_floating_point() and tensor.dtype not in (torch.float16, torch.float64):
        tensor = tensor.float()
    elif tensor.dtype == torch.complex32:
        tensor = tensor.to(torch.complex64)
    return tensor.numpy(force=True)


def _valid_rows(output: Any, valid: np.ndarray) -> Any:
    if isinstance(output, Mapping):
        return {name: _valid_rows(value, valid) for name, value in output.items()}
    try:
        if isinstance(output, tuple):
            raise ValueError("a tuple would pass for rows")
        array = np.asarray(_from_tensors(output))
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


def _leading(values: np.ndarray) -> np.ndarray:
    """Those of each sample's first record."""
    return values if values.ndim == 1 else values[:, 0]


def collect(
    batches: Iterable[Batch], steps: int, function: Callable[[Batch], Any], progress: bool, *, is_joined: bool
) -> tuple[Any, np.ndarray]:
    outputs, indices, sources, drawn = [], [], [], 0.0
    for batch in batches:
        valid = batch.valid.copy()
        indices.append(batch.index[valid])
        sources.append(_leading(batch[SOURCE][valid] if is_joined else np.zeros_like(indices[-1])))
        outputs.append(_valid_rows(function(batch), valid))
        if progress and time.monotonic() - drawn > _REDRAW_SECONDS:
            drawn = time.monotonic()
            _draw(min(batch.step + 1, steps), steps, last=False)
    if progress:
        _draw(steps, steps, last=True)
    index = np.concatenate(indices)
    order = np.lexsort((_leading(index), np.concatenate(sources)))
    return _joined(outputs, order), index[order]
