"""Running a user's own op, `fn(sample, rng) -> sample`, over a part."""

import copy
import functools
import importlib
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from feedline import UsageError

from .. import rawimage
from ..hashing import derive
from .samples import Column, Samples
from .tasks import RecordsError

Function = Callable[[dict[str, Any], np.random.Generator], Mapping[str, Any]]

_RNG_DRAWS = 1 << 34


def load(name: str, target: str, python_path: Sequence[str] = ()) -> Function:
    """`target` is "module:function". Only a daemon's owner names one; it never comes from the wire."""
    sys.path += [folder for folder in python_path if folder not in sys.path]
    module, _, attribute = target.partition(":") if ":" in target else target.rpartition(".")
    try:
        function: Any = functools.reduce(getattr, attribute.split("."), importlib.import_module(module))
    except Exception:
        raise UsageError(
            f"the op {name!r} cannot be imported from {target}:\n{traceback.format_exc()}"
        ) from None
    if not callable(function):
        raise UsageError(f"the op {name!r} is {target}, which is not a function")
    return function


def is_picture(value: np.ndarray) -> bool:
    return rawimage.is_pixels(value) and value.size > 0


class CustomOp:
    """It is called for each sample and view. Only images have views; other fields are the first view's."""

    def __init__(self, name: str, function: Function, number: int, views: int, ragged: set[str]) -> None:
        self._ragged = ragged  # fields whose values may differ in length
        self._name, self._function, self._number, self._views = name, function, number, views

    def _fault(self, problem: str, samples: Samples, sample: int) -> RecordsError:
        return RecordsError(f"the op {self._name!r} {problem}", [(samples.index[sample].flat[0], "")])

    def _call(self, given: dict[str, Any], key: int, samples: Samples, sample: int) -> dict[str, Any]:
        try:
            result = self._function(given, np.random.default_rng(key))
        except (Exception, SystemExit):
            raise self._fault(
                f"raised an exception:\n{traceback.format_exc().rstrip()}", samples, sample
            ) from None
        if not isinstance(result, Mapping) or not all(isinstance(name, str) for name in result):
            raise self._fault(
                f"must return the sample as a dict, not a {type(result).__name__}", samples, sample
            )
        return dict(result)

    def run(
        self, columns: dict[str, Column], images: set[str], samples: Samples, keys: np.ndarray
    ) -> dict[str, Column]:
        """The columns named in `images` hold pixels, and do so afterwards."""
        results: dict[int, dict[str, Any]] = {}
        keys = derive(keys.reshape(len(samples), -1)[:, 0], _RNG_DRAWS + self._number)
        for sample in samples.good_rows(len(samples)).tolist():
            for view in reversed(range(self._views)):
                rows = {
                    name: self._rows(column, sample, view, name in images) for name, column in columns.items()
                }
                given = {
                    name: _value(column, rows[name], samples.axes(name)) for name, column in columns.items()
                }
                results[sample] = result = self._call(
                    given, int(derive(keys[sample], view)[0]), samples, sample
                )
                for name in images & result.keys():
                    returned = result[name] if samples.axes(name) else [result[name]]
                    returned = (
                        list(map(np.asarray, returned)) if isinstance(returned, list | np.ndarray) else []
                    )
                    if len(returned) != len(columns[name].values[rows[name]]) or not all(
                        map(is_picture, returned)
                    ):
                        problem = (
                            f"must leave {name!r} as uint8 [height, width, 3]; other arrays need another name"
                        )
                        raise self._fault(problem, samples, sample)
                    columns[name].values[rows[name]] = returned
        return self._gather(results, columns, images, samples, keys) if results else columns

    def _rows(self, column: Column, sample: int, view: int, has_views: bool) -> slice:
        start = sample * column.width
        return (
            slice(start + view, start + column.width, self._views)
            if has_views
            else slice(start, start + column.width)
        )

    def _gather(
        self,
        results: dict[int, dict[str, Any]],
        before: dict[str, Column],
        images: set[str],
        samples: Samples,
        keys: np.ndarray,
    ) -> dict[str, Column]:
        first = next(iter(results.values()))
        for sample, result in results.items():
            if result.keys() != first.keys():
                raise self._fault(
                    f"returned the fields {list(result)}, and before {list(first)}", samples, sample
                )
        columns = {}
        for name in first:
            if name in images:
                columns[name] = before[name]
                continue
            owners = [sample if sample in results else next(iter(results)) for sample in range(len(samples))]
            column = Column([], (), samples.index.reshape(len(samples), -1)[:, 0], keys)
            is_ragged = name in self._ragged
            column = replace(before[name], values=[]) if is_ragged and name in before else column
            for sample in owners:
                try:
                    value = results[sample][name]
                    column.values += _ragged_values(value, column.axes) if is_ragged else [_plain(value)]
                    _check_alike(column.values[0], column.values[-1], same_shape=not is_ragged)
                except (ValueError, TypeError) as error:
                    raise self._fault(f"gave {name!r} a wrong value: {error}", samples, sample) from None
            if not is_ragged and isinstance(column.values[0], np.ndarray):
                column.values = np.stack(column.values)
            columns[name] = column
        return columns


def _plain(value: Any) -> Any:
    """An array of numbers, or text in any nesting of lists."""
    if isinstance(value, str) or (isinstance(value, list | tuple) and _is_text(value)):
        return value
    if (array := np.asarray(value)).dtype.kind not in "biufcU":
        raise TypeError(f"a {type(value).__name__} is neither text nor numbers")
    return array.tolist() if array.dtype.kind == "U" else array


def _is_text(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, list | tuple) and all(map(_is_text, value)))


def _ragged_values(value: Any, axes: tuple[int, ...]) -> list[Any]:
    """One for each of the sample's records: an array, or a list of them."""
    if axes and len(value) != axes[0]:
        raise ValueError(f"it needs a value for each of the sample's {axes[0]} records")

    def one(item: Any) -> Any:
        is_list_of_arrays = isinstance(item, list) and all(
            isinstance(each, np.ndarray | list) for each in item
        )
        return list(map(_plain, item)) if is_list_of_arrays else _plain(item)

    return list(map(one, value if axes else [value]))


def _check_alike(first: Any, value: Any, *, same_shape: bool) -> None:
    """Otherwise the result would depend on which samples happen to be made together."""
    kinds = [
        f"{each.dtype}{list(each.shape if same_shape else each.shape[1:])}"
        if isinstance(each, np.ndarray)
        else "text or a list"
        for each in (first, value)
    ]
    if kinds[0] != kinds[1]:
        raise ValueError(
            f"it is {kinds[1]} here and {kinds[0]} in another sample; for varying lengths, add FixLength"
        )


def _value(column: Column, rows: slice, axes: tuple[int, ...]) -> Any:
    """A copy, since the op may write into it."""
    values = copy.deepcopy(column.values[rows])
    if axes and column.axes:
        return values
    return values[0].item() if isinstance(values[0], np.generic) else values[0]
