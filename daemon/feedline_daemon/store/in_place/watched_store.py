"""An index joined to its source's files, which are found through it and watched for changes."""

import contextlib
import os
import weakref

import numpy as np

from ..io.byte_source import ByteSource, Stamp
from ..io.file_set import FILES_PER_CHECK, FileSet
from ..io.files import WatchedFile
from ..io.listed_files import ListedFiles, check_file
from ..packed.columns import Column
from ..sources.listing import Listing
from ..sources.registry import format_named
from . import file_table
from .files import HeadedFile
from .indexed_store import IndexedStore, Opened


class WatchedStore(IndexedStore):
    def __init__(self, opened: Opened, *, waits: bool = True) -> None:
        super().__init__(opened, waits=waits)
        self._format = format_named(self.indexes.source.format)
        self._cells = self._source_files()
        self._listing: Listing | None = None
        self._next_to_check = 0

    def _source_files(self) -> ByteSource:
        if self._opened.headed:
            files: list[WatchedFile] = []
            extents = self.origin.extent, *self.origin.partner_extents
            for (path, stamp, header), extent in zip(self._opened.headed, extents, strict=True):
                used = min(extent or stamp[1], stamp[1])
                files.append(HeadedFile(os.fsdecode(path), stamp, self._format.header_bytes, header, used))
            return FileSet.of(files)
        # Weakly, since a cycle would keep the index claimed until the collector runs.
        store = weakref.proxy(self)
        return ListedFiles(
            self.indexes.source.root,
            lambda numbers: store._look_up(numbers),
            has_file_per_record=self._format.has_file_per_record,
        )

    def _look_up(self, numbers: np.ndarray) -> tuple[list[bytes], list[Stamp]]:
        def column(name: str) -> Column:
            opened = self._columns  # another thread may replace it
            if ("", name) not in opened:
                opened["", name] = self._open_file(name, mapped=True)
            return opened["", name]

        return self._from_files(file_table.LOOKED_UP, lambda: file_table.look_up(column, numbers))

    def _load_listing(self) -> Listing:
        """Read and not mapped."""
        names, stamps = (
            self._open_file(name, mapped=False).whole() for name in (file_table.NAMES, file_table.STAMPS)
        )
        return Listing(self.indexes.source.root, names.tobytes(), stamps.tobytes())

    def shards_holding(self, starts: np.ndarray, stops: np.ndarray) -> list[str]:
        """All archives, without which a copy would be another dataset."""
        if self._opened.headed or not len(starts):
            partners = [os.fsdecode(path) for path, _, _ in self._opened.headed[1:] if len(starts)]
            return super().shards_holding(starts, stops) + partners
        return [] if self._format.has_file_per_record else self._load_listing().all_names()

    def files_for_every_node(self) -> list[str]:
        """An index is not copied: each machine builds its own."""
        return self._load_listing().all_names() if self._format.has_file_per_record else []

    def _details_of(self, index: int) -> list[str]:
        details = super()._details_of(index)
        with contextlib.suppress(OSError, LookupError, ValueError):
            if file := file_table.peek_file_of(self.directory, self.manifest.columns, index):
                details.append(f"file {file!r}")
        return details

    def _check_source(self) -> None:
        """The next few of its files, unless each is a single record's."""
        if isinstance(self._cells, FileSet):
            self._cells.check_some()
        elif isinstance(self._cells, ListedFiles):
            self._cells.check_root()
            if not self._format.has_file_per_record and (self._listing or self._is_intact()):
                files = self._listing = self._listing or self._load_listing()
                for _ in range(min(FILES_PER_CHECK, len(files))):
                    # A file that fails stays next, so its fault is reported for as long as it lasts.
                    check_file(bytes(files[self._next_to_check]), files.stamps[self._next_to_check].tolist())
                    self._next_to_check = (self._next_to_check + 1) % len(files)

    def check_files(self) -> None:
        self._check_source()
        super().check_files()

    def mend(self) -> None:
        if isinstance(self._cells, FileSet):
            self._cells.check_some()
        super().mend()
