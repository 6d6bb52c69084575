"""What a format provides in order to be served in place."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from ..manifest import Shuffle
from ..schema import Field
from .listing import Listing
from .options import SourceOptions
from .records import Records

# A record's fields by name. An image is `Encoded`.
Values = dict[str, Any]
# For a listing that may be slow. It takes a function that yields the keys after one (or after None), and
# returns them all; after a kill it goes on where it was.
KeyLister = Callable[[Callable[[bytes | None], Iterator[bytes]]], list[bytes]]
Item = TypeVar("Item")

# With more records that are bad in every field, a source is not what it was taken for.
MAX_UNREADABLE = 1000


class UnreadableError(ValueError):
    """One record is not what its format says."""


class Found(NamedTuple):
    """A source's real path or pattern, from which `find` finds it again, and every file that it rests on."""

    path: Path
    files: Listing
    # What `find` takes in place of `path`, where that is a folder and this a list of some files.
    list_file: Path | None = None


class Scan:
    """A source, open to be indexed. Its records are those of each part in turn."""

    parts = 1
    # With whatever the user left open filled in.
    options = SourceOptions()
    # Fields whose order and type are known beforehand. Others follow as they appear, and numbers widen.
    fields: Sequence[Field] = ()
    # Likewise, where they are only judged from a sample. None stands for a list that was empty.
    likely_fields: Mapping[str, Field | None] = {}
    classes: list[str] | None = None
    # What the user should know, though it is no error.
    notes: Sequence[str] = ()
    # How many records there are, if that is known beforehand.
    total: int | None = None

    def records(self, part: int, start: int) -> Records:
        """`start` is 0 or a `resume_at`. The answer must not depend on what was asked before."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class SourceFormat:
    # None for a path that is not of this format. One that is, and cannot be served, is a DatasetError.
    find: Callable[[Path], Found | None]
    # Runs in the indexer's process, so it may be slow, and may crash on a damaged file.
    scan: Callable[[Found, SourceOptions, KeyLister], AbstractContextManager[Scan]]
    # From the scan's options, the function by which a reader takes images and large arrays out of a cell.
    parser: Callable[[SourceOptions], Callable[[memoryview], Values]] | None = None
    shuffle: Shuffle = "fine"
    # Whether layout, pixel_order and resolution apply.
    takes_options: bool = False
    # If it takes masks and targets from other sources of its format: what such a source is, in words.
    partners: str = ""
    # Whether each record is a file. Then the listing is all that is indexed, and a change spoils one record.
    has_file_per_record: bool = False
    # For a source of one file, and one for each partner: how many of its first bytes show every write,
    # whatever its size and time say.
    header_bytes: int = 0


def spread(items: Sequence[Item], count: int) -> Sequence[Item]:
    """At most this many, from all over. Several records decide each question, so that a bad one does not."""
    return items[:: -(-len(items) // count) or 1]
