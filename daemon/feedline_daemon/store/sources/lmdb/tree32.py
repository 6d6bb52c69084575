"""An LMDB that a 32-bit program wrote, which a 64-bit build of the library cannot open."""

import bisect
import functools
import mmap
import struct
from collections.abc import Iterator
from pathlib import Path

from feedline import DatasetError

_PAGE_HEADER = struct.Struct("<I2xHH2x")  # its number, its flags, and where its nodes' offsets end
# After the page's header: the page size, the main tree's flags, depth and root, and the transaction's number.
_META = struct.Struct("<16xI24x4xHH16xI4xI")
_NODE = struct.Struct("<IHH")  # a value's size or a child's page, flags, and the key's size
_LEAF, _ON_OWN_PAGES = 2, 1
_OTHER_KEYS = 0x02 | 0x04 | 0x08  # MDB_REVERSEKEY, MDB_DUPSORT, MDB_INTEGERKEY
_MAX_DEPTH = 32


class Tree32:
    def __init__(self, file: Path) -> None:
        self._file = file
        with file.open("rb") as opened:
            self._data = memoryview(mmap.mmap(opened.fileno(), 0, prot=mmap.PROT_READ))
        self._page_bytes = _META.unpack(self._at(_PAGE_HEADER.size, _META.size))[0]
        metas = [
            _META.unpack(self._at(page + _PAGE_HEADER.size, _META.size)) for page in (0, self._page_bytes)
        ]
        _, flags, self._depth, self._root, _ = max(metas, key=lambda meta: meta[-1])
        if flags & _OTHER_KEYS:
            raise DatasetError(
                f"{file} is a 32-bit LMDB with integer, reversed or repeated keys; read it "
                "with the code that wrote it, and write its records with feedline_daemon.DatasetWriter"
            )
        if self._depth > _MAX_DEPTH:
            raise self._damaged()
        self._nodes = functools.lru_cache(4096)(self._read_nodes)

    def _damaged(self) -> DatasetError:
        return DatasetError(f"{self._file} is a 32-bit LMDB that is truncated or damaged; copy it again")

    def _at(self, offset: int, length: int) -> memoryview:
        if offset + length > len(self._data):
            raise self._damaged()
        return self._data[offset : offset + length]

    def _read_nodes(self, page: int, depth: int) -> list[tuple[bytes, int, int]]:
        """Each one's key, its child's page or its value's size, and its value's offset."""
        start, nodes = page * self._page_bytes, []
        number, flags, end = _PAGE_HEADER.unpack(self._at(start, _PAGE_HEADER.size))
        if (
            number != page
            or bool(flags & _LEAF) != (depth == self._depth)
            or end <= _PAGE_HEADER.size
            or end % 2
        ):
            raise self._damaged()
        for place in self._at(start + _PAGE_HEADER.size, end - _PAGE_HEADER.size).cast("H"):
            size, node_flags, key_bytes = _NODE.unpack(self._at(start + place, _NODE.size))
            offset = start + place + _NODE.size + key_bytes
            key = bytes(self._at(offset - key_bytes, key_bytes))
            if flags & _LEAF and node_flags & _ON_OWN_PAGES:
                offset = int.from_bytes(self._at(offset, 4), "little") * self._page_bytes + _PAGE_HEADER.size
            nodes.append((key, size, offset))
        return nodes

    def _keys(self, page: int, depth: int) -> Iterator[bytes]:
        for key, child, _ in self._nodes(page, depth):
            yield from [key] if depth == self._depth else self._keys(child, depth + 1)

    def keys_after(self, key: bytes | None) -> Iterator[bytes]:
        last = b""
        for found in self._keys(self._root, 1) if self._depth else ():
            if found <= last:
                raise self._damaged()
            last = found
            if key is None or found > key:
                yield found

    def locate(self, key: bytes) -> tuple[memoryview, int]:
        page = self._root
        for depth in range(1, self._depth + 1):
            nodes = self._nodes(page, depth)
            # A branch's first key is not compared.
            found, page, offset = nodes[bisect.bisect_right(nodes, key, 1, key=lambda node: node[0]) - 1]
            if depth == self._depth and found == key:
                return self._at(offset, page), offset
        return memoryview(b""), 0
