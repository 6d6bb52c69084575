"""The label column: integers as they are, class names by number, text, or several of them a record."""

import contextlib
import json
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from feedline import DatasetError
from feedline_daemon.common.class_names import class_name
from feedline_daemon.store.schema import Field, make_field

from . import cells
from .table import Line

_WITH_COMMAS = re.compile(r"-?\d+([,;] ?-?\d+)+")
_LIST_ITEM = re.compile(r"""\s*(?:'([^']*)'(?!\w)|("(?:[^"\\]|\\.)*")|([^,]+))""")
# As numpy's savetxt and spreadsheets write numbers. 1e5 may be a name.
_SCIENTIFIC = re.compile(r"-?\d(\.\d+)?[eE]\+(0\d|1[0-4])")


@dataclass(frozen=True)
class LabelOptions:
    # "auto", "int", "float", "class" or "text".
    kind: str
    separator: str | None
    # What an empty cell stands for.
    missing: str | None
    keep_spaces: bool


@dataclass(frozen=True)
class Labels:
    field: Field
    # None where the line is bad.
    values: list[Any]
    classes: list[str] | None
    kind: str


def is_bracketed(cell: Any) -> bool:
    return isinstance(cell, str) and cell.startswith("[") and cell.endswith("]")


def _unquoted(item: re.Match[str]) -> str:
    with contextlib.suppress(ValueError):
        if item[2]:
            return str(json.loads(item[2])).strip()
    return item[1].strip() if item[1] is not None else item[0].strip(" '\"")


def _items(cell: Any, separator: str | None) -> list[Any]:
    if isinstance(cell, list) or cell is None:
        return cell or []
    if not isinstance(cell, str):
        return [cell]
    if is_bracketed(cell):  # a list, as JSON or pandas writes it
        return [item for match in _LIST_ITEM.finditer(cell[1:-1]) for item in _items(_unquoted(match), None)]
    if separator:
        return [item for part in re.split(separator, cell) if (item := part.strip())]
    words = cell.split()
    return words if all(cells.as_float(word) is not None for word in words) else [cell]


def _kind_of(rows: list[list[Any]], classes: list[str] | None) -> str:
    items = [item for row in rows for item in row]
    if classes and set(map(cells.as_text, items)) <= set(classes):
        return "class"
    numbers = [item for item in items if cells.as_float(item) is not None]
    # Among numbers, a few words are mistakes, and must not turn every label into a class name.
    if len(numbers) * 2 < len(items):
        return "class"
    return "float" if any(not (cells.as_float(item) or 0.0).is_integer() for item in numbers) else "int"


def _class_name(item: Any) -> str:
    return class_name(cells.as_text(item))


def _as_integer(item: Any) -> int | None:
    return cells.as_integer(float(item) if isinstance(item, str) and _SCIENTIFIC.fullmatch(item) else item)


def _as_float(item: Any) -> float | None:
    return math.nan if cells.is_missing(item) else cells.as_float(item)


def _cells_of(line: Line, columns: Sequence[str], options: LabelOptions) -> list[Any]:
    row = [line.cells.get(name) for name in columns]
    if options.keep_spaces:
        row = [getattr(cell, "whole", cell) for cell in row]
    return (
        row if options.missing is None else [options.missing if cell in (None, "") else cell for cell in row]
    )


def read_labels(
    lines: Sequence[Line], columns: Sequence[str], options: LabelOptions, classes: list[str] | None
) -> Labels:
    """Marks the lines whose labels do not fit."""
    kind, separator = options.kind, options.separator
    table = [_cells_of(line, columns, options) for line in lines]
    if kind == "text":
        return Labels(
            make_field("label", "text"), [" ".join(map(cells.as_text, row)) for row in table], None, kind
        )
    pattern = (
        re.escape(separator)
        if separator
        else r"[,;|]|(?<=\d)\s+(?=\d)"
        if list(columns) == ["labels"]
        else None
    )
    rows = [[item for cell in row for item in _items(cell, pattern)] for row in table]
    is_list = bool(separator) or (bool(pattern) and any(len(row) != 1 for row in rows))
    is_list = is_list or any(isinstance(row[0], list) or is_bracketed(row[0]) for row in table)
    # Columns of numbers may have gaps, as may one that is said to hold floats.
    allows_gaps = kind == "float" or (kind == "auto" and len(columns) > 1 and not is_list and not classes)
    if kind == "auto":
        sound = [row for line, row in zip(lines, rows, strict=True) if not line.fault]
        kind = _kind_of(
            [[i for i in row if not (allows_gaps and cells.is_missing(i))] for row in sound], classes
        )
        if kind == "int" and allows_gaps and any(cells.is_missing(cell) for row in table for cell in row):
            kind = "float"
        if not classes:
            _refuse_commas(lines, rows)
    allows_gaps = allows_gaps and kind == "float"
    if allows_gaps and not is_list:
        rows = [[item for cell in row for item in _items(cell, pattern) or [None]] for row in table]
    elif not is_list:
        _mark_gaps(lines, columns, table)
    if kind == "class" and not is_list:
        rows = [[cell for cell in row if cell not in (None, "")] for row in table]
    convert: Callable[[Any], Any] = (
        _as_float if allows_gaps else cells.as_float if kind == "float" else _as_integer
    )
    problem = (
        f"is not {'a number' if kind == 'float' else 'a 64-bit integer'}; for names, pass --label-type class"
    )
    if kind == "class":
        named = (row for line, row in zip(lines, rows, strict=True) if not line.fault)
        classes = classes or sorted({_class_name(item) for row in named for item in row})
        numbers = {_class_name(name): number for number, name in enumerate(classes)}
        convert, problem = (lambda item: numbers.get(_class_name(item))), "is not a class of --classes-from"
    values = []
    for line, row in zip(lines, rows, strict=True):
        values.append(converted := list(map(convert, row)))
        if None in converted:
            item = row[converted.index(None)]
            why = problem
            if kind != "class" and cells.is_missing(item):
                why = "is not a number; --label-type float stores it as NaN"
            elif kind == "int" and not (cells.as_float(item) or 0.0).is_integer():
                why = "is not an integer; pass --label-type float"
            elif (
                kind != "class" and cells.as_float(item) is None and re.fullmatch(r"\W*\d[\d\W]*", str(item))
            ):
                why = "is not a plain number; write it as in -1234.5, or pass --label-type class"
            line.fault = line.fault or f"the label {item!r} {why}"
    number_kind: Any = "float" if kind == "float" else "int"
    sound = [row for line, row in zip(lines, values, strict=True) if not line.fault]
    if not is_list and all(len(row) == 1 for row in sound):
        return Labels(
            make_field("label", number_kind), [row[0] if row else None for row in values], classes, kind
        )
    return Labels(cells.numbers_field("label", number_kind, sound)[0], values, classes, kind)


def _mark_gaps(lines: Sequence[Line], columns: Sequence[str], table: list[list[Any]]) -> None:
    for line, row in zip(lines, table, strict=True):
        if empty := [name for name, cell in zip(columns, row, strict=True) if not _items(cell, None)]:
            line.fault = line.fault or (
                f"it has no label in the column {empty[0]!r} (--missing-label VALUE gives it one)"
            )


def _refuse_commas(lines: Sequence[Line], rows: list[list[Any]]) -> None:
    for line, row in zip(lines, rows, strict=True):
        if any(_WITH_COMMAS.fullmatch(str(item)) and cells.as_integer(item) is None for item in row):
            raise DatasetError(
                f"{line}: the label {row[0]!r} could be one number or several labels; pass "
                "--label-type float, or --label-separator ,"
            )
