"""Several stores read as one, whose records are numbered through all of them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from feedline import DatasetError

from .joined_manifest import LABEL, SOURCE_FIELD, join
from .schema import Field
from .store import Allocate, Faults, Store

# No reference of a single store begins like this.
REFERENCE_PREFIX = b"joined"
_NO_CLASS = "its label is not one of its dataset's classes, so it has no joint number"


class _Share(NamedTuple):
    """The rows of a read that fall to one member, with its own numbers for their records and faults."""

    member: int
    store: Store
    rows: np.ndarray
    indices: np.ndarray
    faults: Faults


class JoinedStore:
    """It has those of a Store's methods that readers and the selector use. `names` are for messages."""

    def __init__(self, names: Sequence[str], members: Sequence[Store]) -> None:
        self._names, self._members = list(names), members
        self.manifest, self._class_numbers, self.conflicts = join(names, [each.manifest for each in members])
        # Member n has the records from edges[n] up to edges[n + 1].
        self.edges = np.cumsum([0, *(each.manifest.records for each in members)])

    def reference(self) -> bytes:
        members = [store.reference() for store in self._members]
        return REFERENCE_PREFIX + msgspec.msgpack.encode((self._names, members))

    def locate(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each record's member, and its index there."""
        members = np.searchsorted(self.edges, indices, side="right") - 1
        return members, indices - self.edges[members]

    def _shares(self, indices: np.ndarray, faults: Faults) -> Iterator[_Share]:
        """The faults that each share gains are added to `faults`."""
        members, own = self.locate(indices)
        for member in np.unique(members).tolist():
            rows = np.flatnonzero(members == member)
            known = {n: faults[row] for n, row in enumerate(rows.tolist()) if row in faults} if faults else {}
            yield _Share(member, self._members[member], rows, own[rows], known)
            faults |= {int(rows[n]): fault for n, fault in known.items()}

    def _renumbers(self, field: Field) -> bool:
        return bool(self._class_numbers) and field.name == LABEL and field.kind == "int"

    def _joint_labels(self, member: int, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """And the places of those that name no class. A negative label marks a record that has none."""
        numbers = self._class_numbers[member]
        joint = np.where(labels < 0, labels, numbers[labels.clip(0, len(numbers) - 1)])
        return joint, np.flatnonzero(labels >= len(numbers))

    def known_faults(self, indices: np.ndarray) -> Faults:
        faults: Faults = {}
        for share in self._shares(indices, faults):
            share.faults.update(share.store.known_faults(share.indices))
        return faults

    def absent(self, field: Field, indices: np.ndarray) -> Faults:
        faults: Faults = {}
        for share in self._shares(indices, faults) if field != SOURCE_FIELD else ():
            share.faults.update(share.store.absent(_own(share.store, field), share.indices))
        return faults

    def advise(self, fields: Iterable[Field], indices: np.ndarray) -> None:
        stored = [field for field in fields if field != SOURCE_FIELD]
        for share in self._shares(indices, {}):
            share.store.advise([_own(share.store, field) for field in stored], share.indices)

    def read_array(self, field: Field, indices: np.ndarray, out: np.ndarray, faults: Faults) -> None:
        if field == SOURCE_FIELD:
            out[...] = self.locate(indices)[0]
            return
        for share in self._shares(indices, faults):
            values = np.zeros((len(share.rows), *field.row_shape), field.dtype)
            share.store.read_array(_own(share.store, field), share.indices, values, share.faults)
            if self._renumbers(field):
                values, unnamed = self._joint_labels(share.member, values)
                share.faults.update(dict.fromkeys(unnamed.tolist(), _NO_CLASS) | share.faults)
            out[share.rows] = values

    def read_list(self, field: Field, indices: np.ndarray, faults: Faults) -> Sequence[Any]:
        values: list[Any] = [None] * len(indices)
        for share in self._shares(indices, faults):
            read = share.store.read_list(_own(share.store, field), share.indices, share.faults)
            for n, (row, value) in enumerate(zip(share.rows.tolist(), read, strict=True)):
                if self._renumbers(field):
                    value, unnamed = self._joint_labels(share.member, value)
                    if len(unnamed):
                        share.faults.setdefault(n, _NO_CLASS)
                values[row] = value
        return values

    def read_images(
        self, field: Field, indices: np.ndarray, allocate: Allocate, faults: Faults
    ) -> np.ndarray:
        spans = np.empty((len(indices), 4), np.int64)
        for share in self._shares(indices, faults):
            own = _own(share.store, field)
            spans[share.rows] = share.store.read_images(own, share.indices, allocate, share.faults)
        return spans

    def load_column(self, field: Field) -> np.ndarray:
        """Of a field with one number for each record."""
        if field == SOURCE_FIELD:
            return np.arange(len(self._members)).repeat(np.diff(self.edges))
        columns = [np.asarray(store.load_column(_own(store, field))) for store in self._members]
        for member, store in enumerate(self._members) if self._renumbers(field) else ():
            columns[member], unnamed = self._joint_labels(member, columns[member])
            if len(unnamed):
                raise DatasetError(
                    f"{store.name_record(int(unnamed[0]))} of {self._names[member]!r}: {_NO_CLASS}"
                )
        return np.concatenate(columns)

    def text_blocks(self, field: Field) -> Iterator[list[str]]:
        for store in self._members:
            yield from store.text_blocks(_own(store, field))

    def sequence_edges(self) -> np.ndarray:
        """No sequence runs on into the next member."""
        inner = (store.sequence_edges() for store in self._members)
        shifted = [
            first + edges for first, edges in zip(self.edges, inner, strict=False) if edges is not None
        ]
        return np.unique(np.concatenate([self.edges, *shifted]))

    def name_record(self, index: int) -> str:
        """As its own dataset does."""
        members, own = self.locate(np.array([index]))
        return self._members[members[0]].name_record(int(own[0]))


def _own(store: Store, field: Field) -> Field:
    """A member may keep it in another way."""
    own = store.manifest.field(field.name)
    assert own is not None
    return own
