"""From a column's cells to a field and its values. A cell that does not fit marks its line as bad."""

import json
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline import DatasetError
from feedline_daemon.store.schema import Field, make_field

from .splitting import JsonFloat
from .table import Line

_INTEGER = re.compile(r"[-+]?\d{1,19}([.,]0+|\.)?")
_FLOAT = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?|[-+]?inf", re.ASCII)
_LEADING_ZERO = re.compile(r"0\d+|\d{19,}")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_POINT_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}


def as_integer(cell: Any) -> int | None:
    if isinstance(cell, str) and _INTEGER.fullmatch(cell) and not _GROUPED.fullmatch(cell):
        cell = int(re.split("[.,]", cell)[0])
    whole = isinstance(cell, int) or (isinstance(cell, float) and cell.is_integer())
    return int(cell) if whole and -(2**63) <= cell < 2**63 else None


def as_float(cell: Any) -> float | None:
    if isinstance(cell, str) and _FLOAT.fullmatch(cell):
        return float(cell.replace(",", "."))
    return float(cell) if isinstance(cell, float) or (isinstance(cell, int) and abs(cell) < 1e300) else None


def is_missing(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and cell.lower() in _MISSING)


def is_rounded(cell: Any) -> bool:
    """Whether it is an integer that no float holds, or a number that overflows one."""
    if (number := as_float(cell)) is None or abs(number) < 2**53:
        return False
    text = as_text(cell)
    return (
        "inf" not in text.lower()
        if math.isinf(number)
        else text.lstrip("+-").isdigit() and number != int(text)
    )


def as_text(cell: Any) -> str:
    if isinstance(cell, JsonFloat):
        return cell.text
    text = cell if isinstance(cell, str) else "" if cell is None else json.dumps(cell, ensure_ascii=False)
    return text.encode(errors="backslashreplace").decode()  # JSON can spell half a character


def refuse_grouped(name: str, lines: Sequence[Line], cells: Sequence[Any]) -> None:
    """1,234 is a thousand or so in one country, and a little over one in the next."""
    for line, cell in zip(lines, cells, strict=True):
        if isinstance(cell, str) and _GROUPED.fullmatch(cell):
            raise DatasetError(
                f"{line}: {cell!r} in the column {name!r} could have a decimal comma or a thousands "
                "separator; write numbers as 1234.5"
            )


def point_notes(name: str, lines: Sequence[Line]) -> list[str]:
    """Among integers, 1.200 may be a thousand and two hundred."""
    written = [(line, cell) for line in lines if isinstance(cell := line.cells.get(name), str) and cell]
    pointed = [each for each in written if "." in each[1]]
    if not 0 < len(pointed) < len(written) or not all(_POINT_GROUPED.fullmatch(c) for _, c in pointed):
        return []
    line, text = pointed[0]
    return [f"{line}: {text!r} in {name!r} is taken as {float(text):g}; write thousands without a point"]


def numbers_field(name: str, kind: Any, rows: list[list[Any]]) -> tuple[Field, list[Any]]:
    """Lists that all have one length stack into an array."""
    lengths = set(map(len, rows))
    if len(lengths) == 1 and 0 not in lengths:
        return make_field(name, "array", dtype=make_field(name, kind).dtype, shape=tuple(lengths)), rows
    return make_field(name, kind, many=True), rows


def plain_column(name: str, lines: Sequence[Line], *, is_typed: bool) -> tuple[Field, list[Any]]:
    """Integers, else floats (where NaN stands for a missing one), else text. 007 is text."""
    cells = [line.cells.get(name) for line in lines]
    present = [cell for cell in cells if not is_missing(cell)]
    if present and all(isinstance(cell, list) for cell in present):
        return _list_column(name, [cell if isinstance(cell, list) else [] for cell in cells])
    texts = [cell for cell in present if isinstance(cell, str)]
    if present and not (texts and is_typed) and not any(map(_LEADING_ZERO.fullmatch, texts)):
        # A column that is written 1.0, 2.0 is one of floats.
        plain = all(as_integer(cell) is not None and not re.search("[.,]", str(cell)) for cell in cells)
        if plain:
            return make_field(name, "int"), list(map(as_integer, cells))
        if all(as_float(cell) is not None or _GROUPED.fullmatch(str(cell)) for cell in present):
            refuse_grouped(name, lines, cells)
            return make_field(name, "float"), [
                math.nan if is_missing(cell) else as_float(cell) for cell in cells
            ]
    return make_field(name, "text"), list(map(as_text, cells))


def column_notes(field: Field, lines: Sequence[Line]) -> list[str]:
    """On a column whose values are not quite what its cells say."""
    if field.kind == "text":
        return [] if field.many else _why_text(field.name, lines)
    if np.dtype(field.dtype).kind != "f":
        return []
    notes: dict[str, str] = {}
    for line in lines:
        cell = line.cells.get(field.name)
        if any(map(is_rounded, cell if isinstance(cell, list) else [cell])):
            notes.setdefault("is rounded, since the column is one of floats", f"{line}: {cell!r}")
        elif cell and is_missing(cell) and cell.lower() != "nan" and not field.many:
            notes.setdefault("is stored as NaN", f"{line}: {cell!r}")
    changed = [f"{where} in {field.name!r} {remark}" for remark, where in notes.items()]
    return changed + point_notes(field.name, lines)


def _why_text(name: str, lines: Sequence[Line]) -> list[str]:
    """A note for a text column that is mostly numbers."""
    odd = [line for line in lines if as_float(cell := line.cells.get(name)) is None and not is_missing(cell)]
    if not 0 < len(odd) * 2 < sum(not is_missing(line.cells.get(name)) for line in lines):
        return []
    return [f"{odd[0]}: {odd[0].cells[name]!r} is not a number, so the whole column {name!r} is text"]


def _list_column(name: str, rows: list[list[Any]]) -> tuple[Field, list[Any]]:
    items = [item for row in rows for item in row]
    if all(isinstance(item, int) and as_integer(item) is not None for item in items):
        return numbers_field(name, "int", rows)
    if all(not isinstance(item, str) and as_float(item) is not None for item in items):
        return numbers_field(name, "float", rows)
    return make_field(name, "text", many=True), [list(map(as_text, row)) for row in rows]
