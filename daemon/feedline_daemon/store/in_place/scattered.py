"""Many small reads from all over a few files, at little cost whether or not they are in the page cache."""

import contextlib
import os
from collections.abc import Sequence

_BLOCK_BYTES = 256 << 10
_WHOLE_FILE_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 8


def read_scattered(files: Sequence[int], offsets: Sequence[int], pieces: Sequence[memoryview]) -> None:
    """Fill each piece from its descriptor and offset. A fault raises nothing, so check what comes."""
    done, read = 0, os.preadv
    # conda's Python is built for a libc that cannot read without waiting.
    if no_wait := getattr(os, "RWF_NOWAIT", 0):
        with contextlib.suppress(OSError):
            for file, offset, piece in zip(files, offsets, pieces, strict=True):
                if read(file, (piece,), offset, no_wait) != len(piece):
                    break
                done += 1
    if rest := list(zip(files[done:], offsets[done:], pieces[done:], strict=True)):
        with contextlib.suppress(OSError):
            _ask_for(rest)
            for file, offset, piece in rest:
                if read(file, (piece,), offset) != len(piece):
                    piece[:] = bytes(len(piece))


def _ask_for(reads: list[tuple[int, int, memoryview]]) -> None:
    """All at once. A file that fits in memory comes in large blocks, so that it soon needs no more seeks."""
    fits = {file: os.fstat(file).st_size <= _WHOLE_FILE_BYTES for file in {file for file, _, _ in reads}}
    ranges = {
        (file, offset - offset % _BLOCK_BYTES, _BLOCK_BYTES) if fits[file] else (file, offset, len(piece))
        for file, offset, piece in reads
    }
    for file, offset, length in sorted(ranges):
        os.posix_fadvise(file, offset, length, os.POSIX_FADV_WILLNEED)
