"""What a served dataset holds, its parts, and the things that stand for datasets in `feed.stream`."""

import itertools
import math
import numbers
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..protocol.checks import integer, number, text
from ..protocol.choice import Choice
from ..protocol.cuts import MAX_PARTS, Cut, Listed, Run, Split, run_of, subset_of
from ..protocol.errors import UsageError


@dataclass(frozen=True)
class DatasetInfo:
    """A served dataset, several joined, or a part of either. `feed.stream` takes it in place of a name.

    `fields` maps each name to its type, such as "image" or "int", and `roles` to its role, if it has one.
    """

    name: str
    records: int
    fields: dict[str, str] = field(hash=False)
    classes: list[str] | None = field(repr=False, hash=False)
    vocabulary: list[str] | None = field(repr=False, hash=False)
    fingerprint: str
    roles: dict[str, str] = field(default_factory=dict, repr=False, hash=False)
    # None for the whole dataset of this name.
    _choice: Choice | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return self.records

    def decode(self, labels: Any) -> Any:
        """The class names of labels, in the same shape: a name, or lists of them."""
        return _look_up(labels, self.classes, f"dataset {self.name!r} has no such class name")

    def sentence(self, tokens: Any) -> str:
        """The words of one caption, up to its end token."""
        words = _look_up(tokens, self.vocabulary, f"dataset {self.name!r} has no such word")
        return " ".join(
            word for word in itertools.takewhile("<end>".__ne__, words) if word not in ("<pad>", "<start>")
        )

    def split(
        self, lengths: Iterable[float], *, stratify: str | None = None, seed: int = 0
    ) -> list["DatasetInfo"]:
        """Random parts that are disjoint and cover everything. They are the same on any machine or release.

        `lengths` are fractions that sum to 1, or counts that sum to `len(self)`, as in torch's random_split.
        `stratify` names an integer or text field, whose values each part then has in proportion.
        """
        if stratify is not None and self.fields.get(text("stratify", stratify)) not in ("int", "text"):
            fitting = [name for name, kind in self.fields.items() if kind in ("int", "text")]
            raise UsageError(
                f"stratify must name an integer or text field of {self.name!r}, which has {fitting}, "
                f"not {stratify!r}"
            )
        sizes, earlier = _sizes(lengths, self.records), choice_of(self).cuts
        return [self._cut(*earlier, Split(sizes, part, stratify, seed)) for part in range(len(sizes))]

    def subset(self, indices: Any) -> "DatasetInfo":
        """The records at these places, in this order. As in torch's Subset, they may repeat or be below 0."""
        cut, earlier = _subset(indices, self.records), choice_of(self).cuts
        if earlier and isinstance(last := earlier[-1], Listed):  # so that only one list is sent
            return self._cut(*earlier[:-1], subset_of(last.places()[cut.places()], last.given))
        return self._cut(*earlier, cut)

    def _cut(self, *cuts: Cut) -> "DatasetInfo":
        return replace(self, records=cuts[-1].taken, _choice=replace(choice_of(self), cuts=cuts))


OneDataset = str | DatasetInfo
Datasets = OneDataset | Sequence[OneDataset] | Mapping[Any, float]


def choice_of(given: object) -> Choice:
    if isinstance(given, DatasetInfo):
        return given._choice or Choice(given.name)
    if isinstance(given, Mapping):
        return Choice(members=tuple(map(choice_of, given)), weights=tuple(map(_plain, given.values())))
    if isinstance(given, list | tuple):
        return Choice(members=tuple(map(choice_of, given)))
    if not isinstance(given, str):
        raise UsageError(
            "the dataset's name must be text, or else a part from feed.dataset(), a list of those to join, "
            f"or a mapping of them to weights; not {reprlib.repr(given)}"
        )
    return Choice(str(given))


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _look_up(numbers: Any, names: list[str] | None, problem: str) -> Any:
    numbers = _plain(numbers)
    if isinstance(numbers, list | tuple):
        return [_look_up(each, names, problem) for each in numbers]
    if not names or not isinstance(numbers, int) or not 0 <= numbers < len(names):
        raise UsageError(f"{problem}: {numbers!r} is not one of its {len(names or ())}")
    return names[numbers]


def _sizes(lengths: Any, records: int) -> tuple[int, ...]:
    """Fractions are rounded down, and the first parts then get one more each."""
    lengths = _plain(lengths)
    given = (
        list(map(_plain, itertools.islice(lengths, MAX_PARTS + 1))) if isinstance(lengths, Iterable) else []
    )
    if not 1 <= len(given) <= MAX_PARTS:
        raise UsageError(
            f"split takes from 1 to {MAX_PARTS} lengths, such as [0.8, 0.2], not {reprlib.repr(lengths)}"
        )
    total = math.fsum(number("each length of a split", each, 0) for each in given)
    if total == records and all(isinstance(each, numbers.Integral) for each in given):
        return tuple(given)
    if not math.isclose(total, 1, abs_tol=1e-6):  # as far off as float32 may be
        raise UsageError(
            f"a split's lengths must be fractions that sum to 1, or integers that sum to the {records:,} "
            f"records, and {reprlib.repr(given)} sum to {total:.10g}"
        )
    scale = 1 if math.isclose(total, 1) else total
    sizes = [math.floor(records * (each / scale)) for each in given]
    each_more, longer = divmod(records - sum(sizes), len(sizes))
    return tuple(size + each_more + (part < longer) for part, size in enumerate(sizes))


def _subset(indices: Any, records: int) -> Run | Listed:
    if isinstance(indices, range) and all(0 <= end < records for end in (*indices[:1], *indices[-1:])):
        return run_of(indices, records)
    if isinstance(indices, range):
        _check_ends(indices[0], indices[-1], records)
    places = _integers(indices)
    if len(places):
        _check_ends(places.min(), places.max(), records)
    return subset_of(places.astype(np.int64) % max(records, 1), records)


def _check_ends(first: int, last: int, records: int) -> None:
    for end in (first, last):
        integer(f"each index of a subset of {records:,} records", int(end), -records, records - 1)


def _integers(indices: Any) -> np.ndarray:
    given = indices.cpu() if hasattr(indices, "cpu") else indices
    is_array = hasattr(given, "__array__") or not isinstance(given, Iterable)
    try:
        places = np.asarray(given if is_array else list(given))
    except (ValueError, TypeError, RuntimeError):
        places = np.array(None)
    if places.dtype == bool:
        raise UsageError("subset takes indices, and these are booleans; pass np.flatnonzero(mask)")
    if places.ndim != 1 or (len(places) and places.dtype.kind not in "iu"):
        found = f"the shape {list(places.shape)}" if places.ndim > 1 else reprlib.repr(indices)
        raise UsageError(f"subset takes a flat list, range or array of integers, not {found}")
    return places
