"""The regular files and links of one tar archive, read from front to back."""

import bz2
import contextlib
import gzip
import io
import lzma
import re
import tarfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from feedline import DatasetError
from feedline_daemon.common.file_kinds import refuse_known_kind

from ..file_sets import head_of, refuse_gaps
from ..patterns import files_named

_SUFFIXES = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst")

_BLOCK = tarfile.BLOCKSIZE
_END = bytes(_BLOCK)
_COMPRESSIONS: dict[str, tuple[bytes, Callable[[IO[bytes]], Any]]] = {
    "gzip": (rb"\x1f\x8b\x08", gzip.open),
    "bzip2": (rb"BZh\d1AY", bz2.open),
    "xz": (rb"\xfd7zXZ\0", lzma.open),
}
_ZSTD = b"\x28\xb5\x2f\xfd"
# Headers that say more of the member that follows: PAX's and GNU's long names.
_EXTENDING = b"xXgLK"
_MAX_EXTENDED_BYTES = 64 << 10
_MAX_PADDING = 4 << 20
_MAX_SIZE = 1 << 48
_ONLY_TIMES = re.compile(rb"(?:\d\d [acm]time=[\d.]+\n)+\0*")
_SIZE_TO_TYPE = re.compile(rb"([0-7]{11})[\0 ].{12}([0-7]{6})[\0 ]{2}(.)", re.DOTALL)
_BLANK_CHECKSUM = 8 * ord(" ")


class Member(NamedTuple):
    name: str
    # Where its first header begins, and where its data does.
    start: int
    offset: int
    size: int
    is_link: bool = False


class _Damaged(Exception):
    pass


def archives_of(path: Path) -> list[Path]:
    files = files_named(path, _SUFFIXES)
    if path.is_dir():
        refuse_gaps(files)
    return files


def compression_of(file: Path) -> str | None:
    """By content, since names mislead."""
    if (head := head_of(file)).startswith(_ZSTD):
        raise DatasetError(f"{file} is compressed with zstd; decompress it first, with `zstd -d`")
    return next((name for name, (magic, _) in _COMPRESSIONS.items() if re.match(magic, head)), None)


def _size_and_type(block: bytes) -> tuple[int, bytes]:
    """Of one header, whose checksum must hold."""
    # Adler-32 begins with the sum of the bytes, which it gives several times faster than `sum`.
    if (plain := _SIZE_TO_TYPE.match(block, 124)) and int(plain[2], 8) == (
        (zlib.adler32(block, 0) & 0xFFFF) - sum(block[148:156]) + _BLANK_CHECKSUM
    ):
        return int(plain[1], 8), plain[3]
    try:
        header = tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
    except tarfile.HeaderError as error:
        raise _Damaged(error) from None
    return header.size, header.type


def _parsed(headers: bytes) -> tarfile.TarInfo:
    try:
        with tarfile.TarFile(fileobj=io.BytesIO(headers), encoding="utf-8") as archive:
            header = archive.next()
    except (tarfile.TarError, ValueError, IndexError, RecursionError) as error:
        raise _Damaged(error) from None
    if header is None:
        raise _Damaged("an invalid header")
    return header


class Archive:
    """tarfile parses each header that has more than a name, a size and times. It costs ten times as much.

    The walk is ours, since tarfile takes a damaged header or a missing end for the end, and bounds no size.
    """

    def __init__(self, file: Path, stream: IO[bytes]) -> None:
        self._file, self._stream = file, stream
        self._last: str | None = None

    def members(self, start: int = 0) -> Iterator[Member]:
        while True:
            self._stream.seek(start)
            if (block := self._stream.read(_BLOCK)) == _END:
                return self._check_end()
            if not start and block[257:262] != b"ustar":
                refuse_known_kind(self._file, block, "a tar archive")
            name, offset, size, is_link = self._header(block, start)
            if not 0 <= size < _MAX_SIZE:
                raise _Damaged(f"a member of {size:,} bytes")
            if name is not None:
                self._last = name
                yield Member(name, start, offset, size, is_link)
            start = offset + size + -size % _BLOCK

    def read(self, count: int) -> bytes:
        """The first bytes of the member that was given last."""
        if len(data := self._stream.read(count)) < count:
            raise EOFError
        return data

    def _header(self, block: bytes, start: int) -> tuple[str | None, int, int, bool]:
        """The name, if it is a regular file or a link; the data's offset and size; and which it is."""
        if len(block) < _BLOCK:
            raise EOFError
        size, kind = _size_and_type(block)
        before, is_plain = b"", True
        while kind in _EXTENDING:
            if not 0 <= size <= _MAX_EXTENDED_BYTES - len(before):
                raise _Damaged("a header that is larger than the limit of 64 KiB")
            extension = self.read(size + -size % _BLOCK)
            is_plain = is_plain and kind == tarfile.XHDTYPE and _ONLY_TIMES.fullmatch(extension) is not None
            before += block + extension
            size, kind = _size_and_type(block := self.read(_BLOCK))
        offset = start + len(before) + _BLOCK
        if is_plain and kind == tarfile.REGTYPE and not block[345]:  # which would begin the name's prefix
            return block[:100].partition(b"\0")[0].decode(errors="surrogateescape"), offset, size, False
        if kind == tarfile.GNUTYPE_SPARSE or b" GNU.sparse." in before:
            raise DatasetError(f"{self._file} has a sparse member{self._place}; write it without --sparse")
        header = _parsed(before + block)
        has_data = header.isreg() or header.type not in tarfile.SUPPORTED_TYPES
        is_link = header.islnk() or header.issym()
        name = header.name if header.isreg() or is_link else None
        return name, offset, header.size if has_data else 0, is_link

    def _check_end(self) -> None:
        rest = self._stream.read(_MAX_PADDING)
        if len(rest) == _MAX_PADDING or rest.count(0) < len(rest):
            raise _Damaged("the archive ends, and the file goes on, as after `cat` or an unfinished download")

    @property
    def _place(self) -> str:
        return "" if self._last is None else f" at or after {self._last!r}"

    def explained(self, error: Exception) -> DatasetError:
        if isinstance(error, EOFError):
            return DatasetError(f"{self._file} is cut off{self._place}; copy or download it again")
        if isinstance(error, OSError) and error.strerror:
            return DatasetError(f"cannot read {self._file}: {error.strerror}")
        what = "is damaged" if self._last else "is damaged, or is no tar archive"
        return DatasetError(f"{self._file} {what}{self._place}: {error}")


@contextlib.contextmanager
def open_archive(file: Path) -> Iterator[Archive]:
    """Whatever is wrong with the file leaves the block as a DatasetError."""
    compression = compression_of(file)
    with file.open("rb") as stream:
        archive = Archive(file, _COMPRESSIONS[compression][1](stream) if compression else stream)
        try:
            yield archive
        except (_Damaged, EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            raise archive.explained(error) from None
