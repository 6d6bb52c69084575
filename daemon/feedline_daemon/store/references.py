"""Another process's store, from its reference."""

import os
from pathlib import Path

import msgspec

from .in_place.indexed_store import Opened
from .in_place.store import InPlaceStore
from .joined import REFERENCE_PREFIX, JoinedStore
from .manifest import Manifest
from .remote import store as remote
from .store import Store, StoreStamps


def reopen(reference: bytes, *, waits: bool = True) -> Store | JoinedStore:
    """Unless it `waits`, a read raises Pending for what has first to be indexed or downloaded."""
    if not reference.startswith(REFERENCE_PREFIX):
        return _reopen_one(reference, waits)
    encoded = reference.removeprefix(REFERENCE_PREFIX)
    names, members = msgspec.msgpack.decode(encoded, type=tuple[list[str], list[bytes]])
    stores = {member: _reopen_one(member, waits) for member in set(members)}
    return JoinedStore(names, [stores[member] for member in members])


def _reopen_one(reference: bytes, waits: bool) -> Store:
    if reference.startswith(remote.REFERENCE_PREFIX):
        encoded = reference.removeprefix(remote.REFERENCE_PREFIX)
        return remote.RemoteStore(msgspec.msgpack.decode(encoded, type=remote.Reference), waits=waits)
    found = msgspec.msgpack.decode(reference, type=Opened | tuple[bytes, Manifest, StoreStamps])
    if isinstance(found, Opened):
        return InPlaceStore(found, waits=waits)
    directory, described, stamps = found
    return Store(Path(os.fsdecode(directory)), described, stamps)
