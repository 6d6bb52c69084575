"""The columns that splits, `where` and samplers work from."""

import bisect
import dataclasses
import threading
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

import numpy as np

from feedline import UsageError
from feedline.protocol.cuts import Cut, Listed, Split
from feedline_daemon.common.suggestions import unknown
from feedline_daemon.plan import splitting
from feedline_daemon.plan.population import Identities, Population
from feedline_daemon.store.joined import JoinedStore
from feedline_daemon.store.schema import Field
from feedline_daemon.store.store import Store

from .text_numbers import number_texts

# Each field's name with its wanted values, in one order, so that it can be a key.
Where = tuple[tuple[str, tuple[Any, ...]], ...]

T = TypeVar("T")

_KEPT = 16
# A loader may send a list of indices for each epoch, as long as the dataset and never used again.
_KEPT_OF_LISTS = 3
_ROWS_AT_ONCE = 1 << 14
_WAITING_SECONDS = 3600
_VALUES_TO_SUGGEST_FROM = 10_000


def where_key(where: Mapping[str, list[Any]] | None) -> Where:
    return tuple(
        (name, tuple(sorted(set(values), key=repr))) for name, values in sorted((where or {}).items())
    )


class Selection(NamedTuple):
    """What the cuts leave, in their order, as far as it meets `where`."""

    cuts: tuple[Cut, ...] = ()
    where: Where = ()


def _has_list(key: Hashable) -> bool:
    selections = [part for part in key if isinstance(part, Selection)] if isinstance(key, tuple) else []
    return any(isinstance(cut, Listed) for selection in selections for cut in selection.cuts)


class Selector:
    """Slow, so not for the event loop. The ranks of a job ask for the same at once, and share one result."""

    def __init__(
        self, name: str, store: Store | JoinedStore, whole: Callable[[], Population] | None = None
    ) -> None:
        """`whole` gives the records to select from, where those are not all of the store's."""
        self._name = name
        self._store = store
        self._whole = whole or (lambda: Population(store.manifest.records))
        self._results: dict[Hashable, Future[Any]] = {}  # the least recently used first
        self._of_lists: dict[Hashable, Future[Any]] = {}
        self._lock = threading.Lock()

    def once(self, key: Hashable, work: Callable[[], T]) -> T:
        results, kept = (self._of_lists, _KEPT_OF_LISTS) if _has_list(key) else (self._results, _KEPT)
        with self._lock:
            is_new = key not in results
            result = results[key] = Future() if is_new else results.pop(key)
            if len(results) > kept:
                del results[next(iter(results))]
        if is_new:
            try:
                result.set_result(work())
            except Exception as error:
                result.set_exception(error)
                with self._lock:
                    results.pop(key, None)  # a disk's fault may pass
        return result.result(_WAITING_SECONDS)

    def population(self, selection: Selection) -> Population:
        return self.once(("population", selection), lambda: self._population(selection))

    def identities(self, by: str, selection: Selection) -> Identities:
        return self.once(("identities", by, selection), lambda: self._identities(by, selection))

    def weight_totals(self, by: str, selection: Selection) -> np.ndarray:
        """The running sums of the weights."""
        return self.once(("weights", by, selection), lambda: self._weight_totals(by, selection))

    def field(self, name: str) -> Field:
        return self._store.manifest.schema.field(name, self._name)

    def _column(
        self, name: str, kinds: tuple[str, ...], selection: Selection | None = None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Numbers. For a text field, they are places in the sorted texts that come with them."""
        field = self.field(name)
        if field.kind not in kinds or field.many:
            raise UsageError(
                f"the field {name!r} of {self._name!r} is {field.describe()}; "
                f"here it must be {' or '.join(kinds)}"
            )
        listed = None if selection is None else self.population(selection).selected
        selected = slice(None) if listed is None else listed
        if field.kind == "text":
            numbers, texts = number_texts(self._store.text_blocks(field))
            return numbers[selected], texts
        return np.asarray(self._store.load_column(field))[selected], None

    def _lacking(self, name: str, population: Population) -> np.ndarray:
        """The members that have no value in this field. Its column holds a blank for them."""
        field, lacking = self.field(name), list[int]()
        for first in range(0, len(population), _ROWS_AT_ONCE):
            records = population.records_of(np.arange(first, min(first + _ROWS_AT_ONCE, len(population))))
            lacking += [first + row for row in self._store.absent(field, records)]
        return np.array(lacking, np.int64)

    def _matches(self, name: str, values: tuple[Any, ...]) -> np.ndarray:
        column, texts = self._column(name, ("int", "float", "text"))
        present = np.unique(column) if texts is None else texts
        classes = self._store.manifest.classes if name == "label" and texts is None else None
        numbers = {text: number for number, text in enumerate(classes or ())}
        places = []
        for value in values:
            stored = numbers.get(value, value)
            is_comparable = isinstance(stored, str) == (texts is not None)
            places.append(place := bisect.bisect_left(present, stored) if is_comparable else len(present))
            if place == len(present) or present[place] != stored:
                known = list(numbers) or present[:_VALUES_TO_SUGGEST_FROM].tolist()
                hint = (
                    unknown("value", value, known)
                    if isinstance(known[0], str) and isinstance(value, str)
                    else (f"there is no value {value!r}; there are {known[:20]}")
                )
                raise UsageError(f"where matches no record of {self._name!r} in {name!r}: {hint}")
        matches = np.isin(column, present[places] if texts is None else places)
        matches[self._lacking(name, Population(len(column)))] = False
        return matches

    def _population(self, selection: Selection) -> Population:
        cuts, where = selection
        if not where:
            return self._cut(Selection(cuts[:-1]), cuts[-1]) if cuts else self._whole()
        given = self.population(Selection(cuts))
        matches = np.logical_and.reduce([self._matches(*condition) for condition in where])
        members = np.flatnonzero(matches if given.selected is None else matches[given.selected])
        if not len(members):
            whole = repr(self._name) if given.selected is None else f"this part of {self._name!r}"
            raise UsageError(f"no record of {whole} meets all the conditions of where at once")
        return given.taking(members)

    def _cut(self, earlier: Selection, cut: Cut) -> Population:
        given = self.population(earlier)
        if not isinstance(cut, Split):
            return given.taking(cut.places(), may_repeat=isinstance(cut, Listed))
        if cut.stratify is None or not cut.taken:
            return given.taking(splitting.random_part(cut))
        column = self._column(cut.stratify, ("int", "text"), earlier)[0]
        if len(lacking := self._lacking(cut.stratify, given)):  # they are a stratum of their own
            column = np.unique(column, return_inverse=True)[1]
            column[lacking] = -1
        return given.taking(splitting.stratified_part(cut, column))

    def _identities(self, by: str, selection: Selection) -> Identities:
        column, texts = self._column(by, ("int", "text"), selection)
        if len(lacking := self._lacking(by, population := self.population(selection))):
            record = self._store.name_record(int(population.records_of(lacking[:1])[0]))
            raise UsageError(
                f"the sampler needs {by!r}, which {len(lacking):,} records of {self._name!r} lack, such as "
                f"{record}; leave them out with where= or a subset"
            )
        identities = Identities.of(column)
        return (
            identities if texts is None else dataclasses.replace(identities, values=texts[identities.values])
        )

    def _weight_totals(self, by: str, selection: Selection) -> np.ndarray:
        weights, _ = self._column(by, ("int", "float"), selection)
        if len(wrong := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
            record = self._store.name_record(int(self.population(selection).records_of(wrong[:1])[0]))
            raise UsageError(
                f"a weight must be 0 or more, and {record} of {self._name!r} has {weights[wrong[0]]}"
            )
        if not weights.any():
            raise UsageError(f"every weight in {by!r} of {self._name!r} is 0")
        return np.cumsum(weights / weights.max(), dtype=np.float64)
