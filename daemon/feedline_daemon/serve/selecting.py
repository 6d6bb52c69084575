"""The columns that `where` and samplers work from."""

import functools
from typing import Any

import numpy as np

from feedline import UsageError

from ..plan.population import Identities, Population
from ..store.dataset import Store
from ..store.fields import Field
from ..suggestions import unknown

# Each field's name with its wanted values, in one order, so that it can be a key.
Where = tuple[tuple[str, tuple[Any, ...]], ...]

_KEPT = 4
_VALUES_TO_SUGGEST_FROM = 10_000


def where_key(where: dict[str, list[Any]] | None) -> Where:
    return tuple(
        (name, tuple(sorted(set(values), key=repr))) for name, values in sorted((where or {}).items())
    )


class Selector:
    """Slow, so not for the event loop. The ranks of a job ask for the same, so a few results are kept."""

    def __init__(self, name: str, store: Store) -> None:
        self._name = name
        self._store = store
        self.population = functools.lru_cache(_KEPT)(self._population)
        self.identities = functools.lru_cache(_KEPT)(self._identities)

    def field(self, name: str) -> Field:
        if (field := self._store.manifest.field(name)) is None:
            names = (field.name for field in self._store.manifest.fields)
            raise UsageError(f"dataset {self._name!r}: {unknown('field', name, names)}")
        return field

    def _column(self, name: str, kinds: tuple[str, ...], where: Where = ()) -> np.ndarray:
        field = self.field(name)
        if field.kind not in kinds or field.many:
            raise UsageError(
                f"the field {name!r} of {self._name!r} is {field.describe()}; "
                f"here it must be {' or '.join(kinds)}"
            )
        column = np.asarray(self._store.load_column(field), object if field.kind == "text" else None)
        return column[self.population(where).selected] if where else column

    def _matches(self, name: str, values: tuple[Any, ...]) -> np.ndarray:
        column, classes = self._column(name, ("int", "float", "text")), self._store.manifest.classes or []
        is_text = column.dtype == object
        numbers = (
            {text: number for number, text in enumerate(classes)} if name == "label" and not is_text else {}
        )
        present, wanted = set((column if is_text else np.unique(column)).tolist()), set()
        for value in values:
            if (stored := numbers.get(value, value)) not in present:
                known = list(numbers) or sorted(present)[:_VALUES_TO_SUGGEST_FROM]
                hint = (
                    unknown("value", value, known)
                    if isinstance(known[0], str) and isinstance(value, str)
                    else (f"there is no value {value!r}; there are {known[:20]}")
                )
                raise UsageError(f"where matches no record of {self._name!r} in {name!r}: {hint}")
            wanted.add(stored)
        return (
            np.fromiter(map(wanted.__contains__, column), bool) if is_text else np.isin(column, list(wanted))
        )

    def _population(self, where: Where) -> Population:
        records = self._store.manifest.records
        if not where:
            return Population(records)
        selected = np.flatnonzero(np.logical_and.reduce([self._matches(*condition) for condition in where]))
        if not len(selected):
            raise UsageError(f"no record of {self._name!r} meets all the conditions of where at once")
        return Population(records, selected)

    def _identities(self, by: str, where: Where) -> Identities:
        return Identities.of(self._column(by, ("int", "text"), where))

    def weights(self, by: str, where: Where) -> np.ndarray:
        weights = self._column(by, ("int", "float"), where)
        if len(wrong := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
            record = self._store.name_record(int(self.population(where).records_of(wrong[:1])[0]))
            raise UsageError(
                f"a weight must be 0 or more, and {record} of {self._name!r} has {weights[wrong[0]]}"
            )
        if not weights.any():
            raise UsageError(f"every weight in {by!r} of {self._name!r} is 0")
        return weights
