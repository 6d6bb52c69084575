"""From a client's choice of datasets to what the daemon serves for it."""

import threading
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import xxhash

from feedline import UsageError
from feedline.protocol import answers
from feedline.protocol.choice import Choice
from feedline.protocol.cuts import MAX_TAKEN, Cut
from feedline.protocol.encoding import Message
from feedline_daemon.plan.population import Population
from feedline_daemon.store.joined import JoinedStore
from feedline_daemon.store.schema import Field

from ..catalog import Catalog, ServedDataset
from .selection import Selection, Selector

_SHOWN_CHARACTERS = 200


def shortened(shown: str) -> str:
    """For a saved state, which stays small."""
    return shown if len(shown) <= _SHOWN_CHARACTERS else xxhash.xxh3_64_hexdigest(shown.encode())


def _length(name: str, records: int, cuts: Sequence[Cut]) -> int:
    for cut in cuts:
        if cut.given != records:
            raise UsageError(
                f"this part was cut from {cut.given:,} records of {name!r}, and there are {records:,}; "
                "has the dataset changed? Make it again from feed.dataset()"
            )
        records = cut.taken
    return records


class JoinedDataset:
    """Served datasets end to end, each after its own cuts. It lives as long as streams read it."""

    def __init__(
        self, name: str, members: tuple[ServedDataset, ...], cuts: tuple[tuple[Cut, ...], ...]
    ) -> None:
        self.name, self.members = name, members
        self.store = store = JoinedStore([each.name for each in members], [each.store for each in members])
        self.manifest = store.manifest
        self.records = sum(
            _length(each.name, each.manifest.records, own) for each, own in zip(members, cuts, strict=True)
        )
        # Selecting from a join reads a dataset's columns once for each time that it is named.
        if store.manifest.records - sum(each.manifest.records for each in set(members)) > MAX_TAKEN:
            raise UsageError(f"{name!r} names the same large dataset too often; mix with weights instead")
        if any(cuts) and self.records > MAX_TAKEN:
            raise UsageError(
                f"with a split or subset among them, joined datasets may hold {MAX_TAKEN:,} records"
            )

        def population() -> Population:  # without `self`, whose memory a cycle would keep
            if not any(cuts):
                return Population(store.manifest.records)
            parts = (
                each.selector.population(Selection(own)) for each, own in zip(members, cuts, strict=True)
            )
            return Population.joined(list(parts))

        self.selector = Selector(name, store, population)


Served = ServedDataset | JoinedDataset

# So that the ranks of a job share one selector, and equal streams one decode.
_joined: weakref.WeakValueDictionary[object, JoinedDataset] = weakref.WeakValueDictionary()
_joining = threading.Lock()


@dataclass(frozen=True)
class Chosen:
    """`choice.cuts` are still to be applied to `served`."""

    choice: Choice
    served: Served
    records: int

    @property
    def datasets(self) -> tuple[ServedDataset, ...]:
        return self.served.members if isinstance(self.served, JoinedDataset) else (self.served,)

    @property
    def edges(self) -> np.ndarray:
        """Dataset n has the records from edges[n] up to edges[n + 1]."""
        return np.cumsum([0, *(each.manifest.records for each in self.datasets)])

    def dataset_of(self, record: int) -> tuple[ServedDataset, int]:
        """And the record's index there."""
        if not isinstance(self.served, JoinedDataset):
            return self.served, record
        members, own = self.served.store.locate(np.array([record]))
        return self.datasets[members[0]], int(own[0])

    def check_fields(self, names: Iterable[str] | None) -> None:
        """None stands for all."""
        conflicts = self.served.store.conflicts if isinstance(self.served, JoinedDataset) else {}
        if wanted := [name for name in (conflicts if names is None else names) if name in conflicts]:
            common = [field.name for field in self.served.manifest.fields]
            raise UsageError(
                f"the datasets {self.served.name!r} do not agree: {conflicts[wanted[0]]}. Use only "
                f"what they share, as with fields={common}, or pack them alike"
            )

    def check_orientation(self, fields: Iterable[Field], *, exif: bool) -> None:
        """Without EXIF, points that describe the upright image are turned back, in all datasets or none."""
        names = [field.name for field in fields if field.role in ("boxes", "keypoints")]
        by_kind = {each.manifest.annotated_upright: each.name for each in self.datasets}
        if names and not exif and len(by_kind) > 1:
            raise UsageError(
                f"{names[0]!r} describes the upright image in {by_kind[True]!r} and the image as delivered "
                f"in {by_kind[False]!r}, so they cannot be joined with exif=False; leave that out"
            )

    @property
    def order(self) -> Message:
        """What a saved state must match, besides the fingerprint. Names may change."""
        shares, members = self.choice.shares, self.choice.members
        parts = [".".join(map(str, member.cuts)) or "all" for member in members]
        shown = {
            "part": ".".join(map(str, self.choice.cuts)),
            "parts": ", ".join(parts) if any(member.cuts for member in members) else "",
            "weights": ", ".join(f"{share / sum(shares):.10g}" for share in shares),
        }
        return {name: shortened(text) for name, text in shown.items() if text}

    def describe(self) -> answers.Described:
        described = self.served.manifest
        fields = {field.name: field.describe() for field in described.fields}
        roles: dict[str, str] = {field.name: field.role for field in described.fields if field.role}
        return answers.Described(
            self.records, fields, described.classes, described.vocabulary, described.fingerprint, roles
        )


def choose(catalog: Catalog, given: object) -> Chosen:
    """It may be slow, and reads no records."""
    choice = Choice.from_wire(given)
    served: Served
    if choice.name is not None:
        served = catalog[choice.name]
        records = served.manifest.records
    else:
        key = (
            tuple(catalog[each.label] for each in choice.members),
            tuple(each.cuts for each in choice.members),
        )
        if (known := _joined.get(key)) is None:
            known = JoinedDataset(choice.label, *key)
            with _joining:
                known = _joined.setdefault(key, known)
        served, records = known, known.records
    return Chosen(choice, served, _length(served.name, records, choice.cuts))
