"""A store whose columns lie in the cache, and are built again when they are lost."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from feedline import DatasetError

from ..io.byte_source import Pending, Stamp
from ..manifest import Manifest
from ..packed import columns
from ..packed.columns import Column
from ..schema import Field
from ..sources.format import Found
from ..sources.registry import format_named
from ..store import Store, StoreStamps
from .cache import Indexes
from .claims import claim
from .files import IndexFault, IndexFile, header_checksum
from .mending import Repair
from .soundness import open_index

T = TypeVar("T")

_SECONDS_BETWEEN_REPAIRS = 5.0
_REPAIRS_FOR_ONE_READ = 10


class Opened(msgspec.Struct, frozen=True):
    """A source as it was when it was opened, which is all that another process needs."""

    indexes: Indexes
    described: Manifest
    # Where the format has a header, each file's path, stamp and header's checksum. Others are in the index.
    headed: list[tuple[bytes, Stamp, int]]


def first_opened(indexes: Indexes, found: Found) -> Opened:
    """The first time, this indexes the source."""
    headed = []
    if header_bytes := format_named(indexes.source.format).header_bytes:
        for path, stamp in zip(map(bytes, found.files), found.files.stamps.tolist(), strict=True):
            headed.append((path, stamp, header_checksum(path, header_bytes)))
    _claim_while_building = claim(indexes.folder, indexes.state)
    index = open_index(indexes.keys)
    return Opened(indexes, index.manifest if index else indexes.build_keys(found.files), headed)


class IndexedStore(Store):
    """Unless it `waits` for a lost index, a read raises Pending while a thread builds that."""

    def __init__(self, opened: Opened, *, waits: bool = True) -> None:
        assert opened.described.origin
        self.indexes, self.origin = opened.indexes, opened.described.origin
        self.key_manifest = replace(opened.described, origin=replace(self.origin, source=self.indexes.source))
        self._opened, self._waits = opened, waits
        self._repair = Repair(_SECONDS_BETWEEN_REPAIRS)
        self._repairs_since_a_read = 0
        no_columns = replace(self.key_manifest, columns={})
        super().__init__(self.indexes.keys, no_columns, StoreStamps({}, []))
        self.manifest = self.key_manifest
        self._use_current_files()

    def _use_current_files(self) -> None:
        self._claim = claim(self.indexes.folder, self.indexes.state)
        self._column_files = {
            name: IndexFile(str(self.directory / name), columns.file_size(info))
            for name, info in self.key_manifest.columns.items()
        }
        self._columns = {}

    def reference(self) -> bytes:
        return msgspec.msgpack.encode(self._opened)

    def mend(self) -> None:
        """Read the index through, and build it again unless it is sound."""
        self._claim = claim(self.indexes.folder, self.indexes.state)
        if not self.indexes.build_keys(expected=self._opened.described).has_columns_of(self.key_manifest):
            raise DatasetError(
                f"the index of {self.indexes.subject} has changed; reload or restart the daemon"
            )
        self._use_current_files()

    def _mended(self, read: Callable[[], T]) -> T:
        while True:
            try:
                result = read()
            except IndexFault as fault:
                if self._repairs_since_a_read >= _REPAIRS_FOR_ONE_READ:
                    self._repairs_since_a_read = 0
                    raise DatasetError(f"{fault}, however often it is built; check its disk") from None
                if self._waits:
                    self._mend_for_a_read()
                elif self._repair.start(self._mend_for_a_read):
                    raise Pending(str(fault)) from None
                else:
                    raise DatasetError(self._repair.failure) from None
            else:
                self._repairs_since_a_read = 0
                return result

    def _mend_for_a_read(self) -> None:
        self.mend()
        self._repairs_since_a_read += 1

    def _from_columns(self, field: Field, roles: Iterable[str], read: Callable[[], T]) -> T:
        return self._from_files([self.manifest.column_name(field, role) for role in roles], read)

    def _from_files(self, names: Iterable[str], read: Callable[[], T]) -> T:
        """A block's checksum is tested once, so a write that overtakes this read must show afterwards."""

        def checked() -> T:
            files = self._column_files
            result = read()
            for name in names:
                files[name].check()
            return result

        return self._mended(checked)

    def _open_file(self, name: str, *, mapped: bool) -> Column:
        def whole() -> Column:
            column = Store._open_file(self, name, mapped=False)
            column.whole()
            return column

        return super()._open_file(name, mapped=True) if mapped else self._mended(whole)

    def _is_intact(self) -> bool:
        try:
            held = [file.check() == file.look() for file in self._column_files.values()]
        except DatasetError:
            return False
        return all(held) and open_index(self.directory) is not None

    @property
    def is_mending(self) -> bool:
        return self._repair.is_running

    def check_files(self) -> None:
        """A lost index is no fault, unless it cannot be built again."""
        if self._is_intact():
            self._claim = claim(self.indexes.folder, self.indexes.state)
            return
        self._repair.start(self.mend)
        if self._repair.failure:
            raise DatasetError(self._repair.failure)
