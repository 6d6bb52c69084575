"""Running a user's own op, `fn(sample, rng) -> sample`, over a part."""

import copy
import time
import traceback
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from feedline import ops
from feedline.protocol.code import Code
from feedline_daemon.common import raw_image
from feedline_daemon.common.hashing import derive

from ..samples import FieldValues, RecordsError, Samples
from ..user_code import call_seeded
from .registry import implements

_RNG_DRAWS = 1 << 34


def is_picture(value: np.ndarray) -> bool:
    return raw_image.is_pixels(value) and value.size > 0


@implements(ops.Custom)
class CustomStep:
    """It is called for each sample and view. Only images have views; other fields are the first view's."""

    def __init__(
        self, name: str, code: Code, number: int, views: int, ragged: set[str], annotations: set[str]
    ) -> None:
        self._ragged = ragged  # fields whose values may differ in length
        self._annotations = annotations  # of any size and type, since they are checked against their images
        self._name, self._code, self._number, self._views = name, code, number, views

    def _fault(self, problem: str, samples: Samples, sample: int) -> RecordsError:
        return RecordsError(f"the op {self._name!r} {problem}", [(samples.index[sample].flat[0], "")])

    def _call(self, given: dict[str, Any], key: int, samples: Samples, sample: int) -> dict[str, Any]:
        def call() -> Any:
            # A copy, since the op may write into it.
            return self._code.function(copy.deepcopy(given), np.random.default_rng(key))

        began = time.perf_counter()
        try:
            result = call_seeded(call, key, self._code.generators)
        except (Exception, SystemExit):
            raise self._fault(
                f"raised an exception:\n{traceback.format_exc().rstrip()}", samples, sample
            ) from None
        samples.python_seconds[self._name] += time.perf_counter() - began
        if not isinstance(result, Mapping) or not all(isinstance(name, str) for name in result):
            raise self._fault(
                f"must return the sample as a dict, not a {type(result).__name__}", samples, sample
            )
        return dict(result)

    def run(
        self, fields: dict[str, FieldValues], images: set[str], samples: Samples, keys: np.ndarray
    ) -> dict[str, FieldValues]:
        """The fields named in `images` hold pixels, and do so afterwards."""
        results: dict[int, dict[str, Any]] = {}
        keys = derive(keys.reshape(len(samples), -1)[:, 0], _RNG_DRAWS + self._number)
        for sample in samples.good_rows(len(samples)).tolist():
            for view in reversed(range(self._views)):
                rows = {
                    name: self._rows(field, sample, view, name in images) for name, field in fields.items()
                }
                given = {
                    name: _value(field, rows[name], samples.axes(name)) for name, field in fields.items()
                }
                given_bytes = _array_bytes(given)
                results[sample] = result = self._call(
                    given, int(derive(keys[sample], view)[0]), samples, sample
                )
                # What it was given has been counted; what it has grown by has not.
                samples.hold(max(0, _array_bytes(result) - given_bytes))
                for name in images & result.keys():
                    returned = result[name] if samples.axes(name) else [result[name]]
                    returned = (
                        list(map(np.asarray, returned)) if isinstance(returned, list | np.ndarray) else []
                    )
                    if len(returned) != len(fields[name].values[rows[name]]) or not all(
                        map(is_picture, returned)
                    ):
                        problem = (
                            f"must leave {name!r} as uint8 [height, width, 3]; other arrays need another name"
                        )
                        raise self._fault(problem, samples, sample)
                    fields[name].values[rows[name]] = returned
        return self._gather(results, fields, images, samples, keys) if results else fields

    def _rows(self, field: FieldValues, sample: int, view: int, has_views: bool) -> slice:
        start = sample * field.width
        return (
            slice(start + view, start + field.width, self._views)
            if has_views
            else slice(start, start + field.width)
        )

    def _gather(
        self,
        results: dict[int, dict[str, Any]],
        before: dict[str, FieldValues],
        images: set[str],
        samples: Samples,
        keys: np.ndarray,
    ) -> dict[str, FieldValues]:
        first = next(iter(results.values()))
        for sample, result in results.items():
            if result.keys() != first.keys():
                raise self._fault(
                    f"returned the fields {list(result)}, and before {list(first)}", samples, sample
                )
        fields: dict[str, FieldValues] = {}
        for name in first:
            if name in images:
                fields[name] = before[name]
                continue
            owners = [sample if sample in results else next(iter(results)) for sample in range(len(samples))]
            field: FieldValues[list] = FieldValues(
                [], (), samples.index.reshape(len(samples), -1)[:, 0], keys
            )
            is_ragged = name in self._ragged
            field = replace(before[name], values=[]) if is_ragged and name in before else field
            for sample in owners:
                try:
                    value = results[sample][name]
                    field.values.extend(_ragged_values(value, field.axes) if is_ragged else [_plain(value)])
                    if name not in self._annotations:
                        _check_alike(field.values[0], field.values[-1], same_shape=not is_ragged)
                except (ValueError, TypeError) as error:
                    raise self._fault(f"gave {name!r} a wrong value: {error}", samples, sample) from None
            stacks = not is_ragged and isinstance(field.values[0], np.ndarray)
            fields[name] = field.holding(np.stack(field.values)) if stacks else field
        return fields


def _array_bytes(sample: Mapping[str, Any]) -> int:
    values = (each for value in sample.values() for each in (value if isinstance(value, list) else [value]))
    return sum(value.nbytes for value in values if isinstance(value, np.ndarray))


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


def _value(field: FieldValues, rows: slice, axes: tuple[int, ...]) -> Any:
    values = field.values[rows]
    if axes and field.axes:
        return values
    return values[0].item() if isinstance(values[0], np.generic) else values[0]
