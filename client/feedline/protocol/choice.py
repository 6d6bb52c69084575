"""What a stream reads: a dataset or several, whole or cut. docs/protocol.md has the wire form."""

import reprlib
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

from .checks import number, text
from .cuts import MAX_TAKEN, Cut, cut_from_wire, cut_to_wire
from .declarations import Declaration
from .errors import UsageError

# The field that gives a row's dataset by its position.
SOURCE = "source"
MAX_MEMBERS = 256
MAX_CUTS = 16
# Weights become whole shares of about this total, so that all arithmetic on them is exact.
_TOTAL_SHARES = 10**9
_MAX_NAME_LENGTH = 1024
_NAMES_SHOWN = 4


@dataclass(frozen=True)
class Choice(Declaration):
    """The dataset called `name`, or `members` joined; then `cuts`, in turn. With `weights` it is a mix."""

    name: str | None = None
    members: tuple["Choice", ...] = ()
    weights: tuple[float, ...] = ()
    cuts: tuple[Cut, ...] = ()

    def __post_init__(self) -> None:
        if self.name is not None:
            if len(text("the dataset's name", self.name)) > _MAX_NAME_LENGTH or self.members or self.weights:
                raise UsageError(f"{reprlib.repr(self.name)} cannot name a dataset")
        elif not 1 <= len(self.members) <= MAX_MEMBERS:
            raise UsageError(f"a stream reads from 1 to {MAX_MEMBERS} datasets, not {len(self.members)}")
        if any(member.members for member in self.members):
            raise UsageError(
                "joined datasets cannot be joined or mixed again; name them all in one list or mapping"
            )
        self._store(weights=tuple(number("each dataset's weight", each, 0) for each in self.weights))
        if self.weights and (len(self.weights) != len(self.members) or not any(self.weights)):
            raise UsageError("a mix needs a weight for each dataset, and one of them above 0")
        if self.weights and self.cuts:
            raise UsageError(
                "a mix has no fixed records to split or subset; cut its datasets, and mix the parts"
            )
        if len(self.cuts) > MAX_CUTS:
            raise UsageError(f"a dataset can be split or subset {MAX_CUTS} times in a row at most")
        if sum(cut.taken for each in (self, *self.members) for cut in each.cuts) > MAX_TAKEN:
            raise UsageError(f"the splits and subsets of one stream may hold {MAX_TAKEN:,} records at most")

    @property
    def label(self) -> str:
        """What messages call it."""
        if self.name is not None:
            return self.name
        names = [member.label for member in self.members]
        more = [f"{len(names) - _NAMES_SHOWN} more"] if len(names) > _NAMES_SHOWN else []
        return " + ".join(names[:_NAMES_SHOWN] + more)

    @property
    def shares(self) -> tuple[int, ...]:
        """The weights as integers. By their decimal digits, so that 7 to 3 is the same as 0.7 to 0.3."""
        exact = [Fraction(str(weight)) for weight in self.weights]
        total = sum(exact)
        return tuple(max(round(each / total * _TOTAL_SHARES), int(each > 0)) for each in exact)

    def to_wire(self) -> str | dict[str, Any]:
        """A whole dataset is its name, which is all that an older daemon accepts."""
        if self.name is not None and not self.cuts:
            return self.name
        given = {
            "name": self.name,
            "members": [member.to_wire() for member in self.members],
            "weights": list(self.weights),
            "cuts": list(map(cut_to_wire, self.cuts)),
        }
        return {key: value for key, value in given.items() if value not in (None, [])}

    @classmethod
    def from_wire(cls, given: object, *, is_member: bool = False) -> Self:
        """From untrusted input. Raises only UsageError."""
        if not isinstance(given, dict):
            return cls(text("the dataset's name", given))
        if unknown := given.keys() - (("name", "cuts") if is_member else cls.__dataclass_fields__):
            raise UsageError(
                f"this daemon does not know {reprlib.repr(unknown.pop())} in a dataset; upgrade it"
            )
        return cls(
            given.get("name"),
            tuple(cls.from_wire(each, is_member=True) for each in _listed(given, "members", MAX_MEMBERS)),
            tuple(_listed(given, "weights", MAX_MEMBERS)),
            tuple(map(cut_from_wire, _listed(given, "cuts", MAX_CUTS))),
        )


def _listed(given: dict[str, Any], key: str, most: int) -> list[Any]:
    if not isinstance(items := given.get(key, []), list) or len(items) > most:
        raise UsageError(f"a dataset's {key} must be a list of at most {most}")
    return items
