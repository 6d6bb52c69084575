"""Reading a file that should be text."""

import codecs
import io
import re
from pathlib import Path

from feedline import DatasetError
from feedline_daemon.common.file_kinds import HEAD_BYTES, refuse_known_kind

_MAX_FILE_BYTES = 8 << 30
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x19]")


def read_text(file: Path, wanted: str, encoding: str | None = None) -> str:
    """`wanted` is what it should be, as in "a list". `encoding` is given where --encoding can set it."""
    try:
        with file.open("rb") as opened:
            refuse_known_kind(file, head := opened.read(HEAD_BYTES), wanted)
            if file.stat().st_size > _MAX_FILE_BYTES:
                raise DatasetError(f"{file} is larger than the limit of 8 GiB for {wanted}; split it")
            data = head + opened.read()
    except IsADirectoryError:
        raise DatasetError(f"{file} is a folder, not {wanted}; see `feedline pack folder`") from None
    except OSError as error:
        raise DatasetError(f"cannot read {file}: {error.strerror}") from None
    where = str(file)
    try:
        if "\0" not in (text := io.TextIOWrapper(io.BytesIO(data), encoding or "utf-8-sig").read()):
            return text.replace("\ufeff", "")
        if text.count("\0") * 4 < len(text) and not _CONTROL.search(head):  # UTF-16 has more
            line = text.count("\n", 0, text.index("\0")) + 1
            raise DatasetError(f"{file}, line {line}: it holds a NUL character; remove it")
    except LookupError:
        raise DatasetError(f"--encoding {encoding} names no known encoding of text") from None
    except UnicodeError as error:
        where += f", line {data.count(10, 0, getattr(error, 'start', 0)) + 1}"
    if _CONTROL.search(head) and not head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise DatasetError(
            f"{file} is a binary file, not {wanted}; feedline_daemon.DatasetWriter takes any data"
        )
    name = "UTF-8" if encoding in (None, "utf-8-sig") else encoding
    other = ", or name its encoding, as in --encoding utf-16 or --encoding cp1252" if encoding else ""
    raise DatasetError(f"{where}: this is not {name} text; save the file as UTF-8{other}")
