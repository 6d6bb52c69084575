"""A sample's values. Serving and packing both go by this."""

import contextlib
import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

from ...packed.shards import MAX_CELL_BYTES
from ...schema import Field
from ..records import Absent
from . import npy
from .members import INTEGER, Members
from .samples import Part, Sample

_MAX_TEXT_BYTES = 16 << 20


class Stored(NamedTuple):
    """A member's bytes after `skipped` of them or, with `is_parsed`, what `npy.load` gives."""

    part: Part
    skipped: int = 0
    is_parsed: bool = False


def bytes_to_read(members: Members, extension: str, size: int) -> int:
    """Of a member, for all that is not `Stored`."""
    if extension in members.arrays:
        return npy.HEAD_BYTES + 16
    return size if members.field(extension).kind in ("int", "text") and size <= _MAX_TEXT_BYTES else 0


def _text(extension: str, data: bytes) -> str | Absent:
    if extension.endswith(".gz"):
        unzipper = zlib.decompressobj(zlib.MAX_WBITS | 16)
        with contextlib.suppress(zlib.error):
            data = unzipper.decompress(data, _MAX_TEXT_BYTES)
        if not unzipper.eof or unzipper.unused_data:
            return Absent(f"its .{extension} is not one whole gzip stream of at most 16 MiB")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return Absent(f"its .{extension} is not UTF-8 text")


def _array(extension: str, field: Field, part: Part) -> Any:
    if not (header := npy.header_of(part.data, part.size)):
        return Absent(f"its .{extension} is not a whole array of numbers")
    shapes = (header.shape, (None, *header.shape[1:])) if header.shape else ()
    if field.kind != "array":
        if not header.shape and header.dtype.kind in ("f" if field.kind == "float" else "biu"):
            number = npy.load(part.data)
            if field.kind == "float" or int(number) < 2**63:
                return float(number) if field.kind == "float" else int(number)
    elif header.dtype.newbyteorder("<") == field.dtype and field.shape in shapes:
        return Stored(part, header.length) if header.is_as_stored else Stored(part, is_parsed=True)
    found = f"{header.dtype.name}{list(header.shape)}"
    return Absent(f"its .{extension} is {found}, where the first samples have {field.describe()}")


def _value(members: Members, extension: str, field: Field, part: Part) -> Any:
    is_small = field.kind in ("int", "text")
    if part.size > (_MAX_TEXT_BYTES if is_small else MAX_CELL_BYTES):
        limit = "16 MiB" if is_small else "1 GiB"
        return Absent(f"its .{extension} has {part.size:,} bytes; the limit is {limit}")
    if extension in members.arrays:
        return _array(extension, field, part)
    if field.kind == "int":
        if number := INTEGER.fullmatch(part.data):
            return int(number[1])
        return Absent(f"its .{extension} holds {part.data[:32]!r}, which is no integer")
    return _text(extension, part.data) if field.kind == "text" else Stored(part)


def values_of(members: Members, sample: Sample) -> dict[str, Any]:
    """By field. A member that cannot be what its field holds is `Absent`."""
    values = {
        field.name: _value(members, extension, field, sample.parts[extension])
        for extension, field in members.of_sample(sample)
    }
    values["key"] = sample.key
    return values


def empty_values(fields: Iterable[Field]) -> dict[str, Any]:
    """For samples that lack a member, where a value can say so by being empty."""
    return {
        field.name: "" if field.kind == "text" else Stored(Part(0, 0, b""))
        for field in fields
        if field.kind == "text" or field.is_ragged
    }
