"""Writing cells into LMDB shards, and noting where in the file each one lands."""

import ctypes
from pathlib import Path

import lmdb
import numpy as np
import xxhash

from ..io.byte_source import LOCATION, pack_location
from ..io.files import sync
from ..manifest import Shard
from .columns import ColumnWriter

DEFAULT_SHARD_BYTES = 1 << 30
MAX_CELL_BYTES = 1 << 30
# Neighbouring cells share an LMDB value, which otherwise wastes up to a page for each.
_BLOCK_BYTES = 256 << 10
_COMMIT_BYTES = 64 << 20
_PAGE_HEADER_BYTES = 16


class Block:
    """The cells of one field that wait for their place in a shard."""

    def __init__(self, field_name: str) -> None:
        self.field_name = field_name
        self.data = bytearray()
        self.cells: list[tuple[ColumnWriter, int, int, int]] = []
        self.first_record = 0


class ShardWriter:
    def __init__(self, directory: Path, shard_bytes: int) -> None:
        self.shards: list[Shard] = []
        self._directory = directory
        self._shard_bytes = shard_bytes
        self._blocks: dict[str, Block] = {}
        self._environment: lmdb.Environment | None = None
        self._transaction: lmdb.Transaction | None = None
        self._first_record = self._records = 0
        self._bytes = self._uncommitted = 0

    def add(self, field_name: str, locations: ColumnWriter, cell: bytes) -> int:
        """Returns the cell's checksum. Its location is written once its block is placed."""
        if field_name not in self._blocks:
            self._blocks[field_name] = Block(field_name)
        block = self._blocks[field_name]
        if not block.cells:
            block.first_record = self._records
        checksum = xxhash.xxh3_64_intdigest(cell)
        block.cells.append((locations, len(block.data), len(cell), checksum))
        block.data += cell
        self._bytes += len(cell) + LOCATION.itemsize
        return checksum

    def end_record(self) -> None:
        self._records += 1
        for block in self._blocks.values():
            if len(block.data) + len(block.cells) >= _BLOCK_BYTES:
                self._place(block)
        if self._bytes >= self._shard_bytes:
            self.end_shard()

    def _path(self) -> Path:
        return self._directory / f"shard-{len(self.shards):05d}.mdb"

    def _place(self, block: Block) -> None:
        if self._environment is None:
            # Engine 0 writes the file format that every LMDB tool opens.
            map_size = 2 * (self._shard_bytes + MAX_CELL_BYTES * len(self._blocks))
            self._environment = lmdb.open(
                str(self._path()), map_size, subdir=False, lock=False, sync=False, mode=0o666, lib_version=0
            )
            self._page_bytes = self._environment.stat()["psize"]
        if self._transaction is None:
            self._transaction = self._environment.begin(write=True, buffers=True)
        key = f"{block.first_record:012d}/{block.field_name}".encode()
        # A value of a page or more has pages of its own, which never move, and the first tells its number.
        self._transaction.put(key, block.data.ljust(self._page_bytes, b"\0"))
        address = np.frombuffer(self._transaction.get(key), np.uint8).ctypes.data
        page = ctypes.c_size_t.from_address(address - _PAGE_HEADER_BYTES).value
        start = page * self._page_bytes + _PAGE_HEADER_BYTES
        for locations, offset, length, checksum in block.cells:
            locations.write(pack_location(len(self.shards), length, start + offset, checksum))
        self._uncommitted += len(block.data)
        block.data, block.cells = bytearray(), []
        if self._uncommitted >= _COMMIT_BYTES:
            self._commit()

    def _commit(self) -> None:
        transaction, self._transaction, self._uncommitted = self._transaction, None, 0
        if transaction is not None:
            transaction.commit()

    def end_shard(self) -> None:
        for block in self._blocks.values():
            if block.cells:
                self._place(block)
        if self._environment is None:
            return
        self._commit()
        self.close()
        path = self._path()
        sync(path)
        records = self._records - self._first_record
        self.shards.append(Shard(path.name, self._first_record, records, path.stat().st_size))
        self._first_record, self._bytes = self._records, 0

    def close(self) -> None:
        if self._environment is not None:
            self._environment.close()
        self._environment = self._transaction = None
