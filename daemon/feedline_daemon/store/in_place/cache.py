"""Where a source's indexes are kept, and building the first of them."""

import os
from pathlib import Path
from typing import Self

import msgspec
import xxhash

from feedline import DatasetError

from ..manifest import Manifest, SourceFiles
from ..sources.format import Found
from ..sources.listing import Listing
from ..sources.options import SourceOptions
from ..sources.partners import with_partners
from ..sources.registry import format_named
from . import file_table
from .building import Site, build_once
from .cache_entries import folder_name
from .claims import PAIRED, remove_outdated
from .indexer_process import IndexingOrders, run_indexer


def cache_directory() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("FEEDLINE_CACHE") or os.path.join(base, "feedline")).absolute()


def _state_of(format_name: str, files: Listing) -> str:
    if not (header_bytes := format_named(format_name).header_bytes):
        return files.digest(file_table.VERSION)
    state = xxhash.xxh3_64()
    for file, stamp in zip(files, files.stamps, strict=True):
        try:
            with file.open("rb") as opened:
                state.update(b"%d %d %s" % (stamp["size"], stamp["time"], opened.read(header_bytes)))
        except OSError as error:
            raise DatasetError(f"cannot read {file}: {error.strerror}") from None
    return state.hexdigest()


class Indexes(msgspec.Struct, frozen=True):
    """Each is named for the state of the source's files, so a source that has changed has none."""

    source: SourceFiles
    options: SourceOptions
    cache: bytes
    state: str
    list_file: bytes = b""

    @classmethod
    def of(cls, format_name: str, found: Found, options: SourceOptions) -> Self:
        path, files, list_file = found
        source = SourceFiles(
            format_name, bytes(path), files.root, len(files), format_named(format_name).shuffle
        )
        return cls(
            source,
            options,
            bytes(cache_directory()),
            _state_of(format_name, files),
            os.fsencode(list_file or ""),
        )

    @property
    def subject(self) -> str:
        return os.fsdecode(self.source.path)

    @property
    def folder(self) -> Path:
        return Path(os.fsdecode(self.cache), folder_name(self.source.path))

    @property
    def keys(self) -> Path:
        options = xxhash.xxh3_64_hexdigest(msgspec.json.encode(self.options))
        return self.folder / f"{self.state}-{PAIRED if self.options.partners else 'keys'}-{options}"

    def _files_now(self) -> Listing:
        path = os.fsdecode(self.list_file) or self.subject
        if not (found := format_named(self.source.format).find(Path(path))):
            raise DatasetError(f"{path} is missing; copy it to this machine")
        return with_partners(self.source.format, found, self.options).files

    def _check_unchanged(self, state: str) -> None:
        if format_named(self.source.format).has_file_per_record:
            return  # each is checked when it is read, and listing them again would double the time
        if state != _state_of(self.source.format, self._files_now()):
            raise DatasetError(f"{self.subject} changed while it was indexed; wait until its writer is done")

    def build_keys(self, files: Listing | None = None, expected: Manifest | None = None) -> Manifest:
        """Of the `files` that this state was made from or, for a store that is open, as it is `expected`."""

        def write(site: Site) -> None:
            listed = self._files_now() if files is None else files
            before = _state_of(self.source.format, listed) if files is None else self.state
            journal = bytes(site.journals / before)
            orders = IndexingOrders(
                self.source, listed, self.options, bytes(site.directory), journal, expected, os.getpid()
            )
            try:
                run_indexer(orders, site.note)
            except DatasetError:
                self._check_unchanged(before)  # under a writer, a sound file looks damaged
                raise
            if expected is None:
                self._check_unchanged(before)

        described = build_once(self.keys, self.subject, write)
        remove_outdated(self.keys, described.fingerprint)
        return described
