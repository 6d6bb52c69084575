"""The label column: integers as they are, class names by number, text, or several of them a record."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from feedline import DatasetError

from ...store.fields import Field, make_field
from . import cells
from .table import Line

LABEL_NAMES = ("label", "labels", "class", "class_id", "class_name", "classname", "category", "target")
_WITH_COMMAS = re.compile(r"-?\d+([,;] ?-?\d+)+")
_FEW_RECORDS = 8


@dataclass(frozen=True)
class Labels:
    field: Field
    # None where the line is bad.
    values: list[Any]
    classes: list[str] | None


def _is_bracketed(cell: Any) -> bool:
    return isinstance(cell, str) and cell.startswith("[") and cell.endswith("]")


def _items(cell: Any, separator: str | None) -> list[Any]:
    if isinstance(cell, list) or cell is None:
        return cell or []
    if not isinstance(cell, str):
        return [cell]
    if _is_bracketed(cell):  # a list, as JSON or pandas writes it
        return [item for part in cell[1:-1].split(",") for item in _items(part.strip(" '\""), None) if item]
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
    return unicodedata.normalize("NFC", cells.as_text(item))


def read_labels(
    lines: Sequence[Line],
    columns: Sequence[str],
    *,
    kind: str,
    separator: str | None,
    classes: list[str] | None,
) -> Labels:
    """`kind` is "auto", "int", "float", "class" or "text". Marks the lines whose labels do not fit."""
    if kind == "text":
        texts = [" ".join(cells.as_text(line.cells.get(name)) for name in columns) for line in lines]
        return Labels(make_field("label", "text"), texts, None)
    pattern = (
        re.escape(separator)
        if separator
        else r"[,;|]|(?<=\d)\s+(?=\d)"
        if list(columns) == ["labels"]
        else None
    )
    rows = [[item for name in columns for item in _items(line.cells.get(name), pattern)] for line in lines]
    is_list = bool(separator) or (bool(pattern) and any(len(row) != 1 for row in rows))
    firsts = (line.cells.get(columns[0]) for line in lines)
    is_list = is_list or any(isinstance(cell, list) or _is_bracketed(cell) for cell in firsts)
    sound = [row for line, row in zip(lines, rows, strict=True) if not line.fault]
    if kind == "auto":
        kind = _kind_of(sound, classes)
        if not classes:
            _refuse_commas(lines, rows)
    if kind == "class" and not is_list and len(columns) == 1:
        rows = [[line.cells[columns[0]]] if row else [] for line, row in zip(lines, rows, strict=True)]
    convert: Callable[[Any], Any] = cells.as_float if kind == "float" else cells.as_integer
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
            line.fault = line.fault or f"the label {row[converted.index(None)]!r} {problem}"
        elif not is_list and len(row) < len(columns):
            line.fault = line.fault or "it has no label, where other lines have one"
    number_kind = "float" if kind == "float" else "int"
    sound = [row for line, row in zip(lines, values, strict=True) if not line.fault]
    if not is_list and all(len(row) == 1 for row in sound):
        return Labels(make_field("label", number_kind), [row[0] if row else None for row in values], classes)  # type: ignore[arg-type]
    return Labels(cells.numbers_field("label", number_kind, sound)[0], values, classes)


def doubts(labels: Labels, lines: Sequence[Line], column: str) -> Iterator[str]:
    """Notes on labels that may not have been meant as they were taken."""
    classes = labels.classes or []
    if labels.field.kind == "int" and not classes:
        for line in lines:
            if re.fullmatch(r"0\d+", str(line.cells.get(column))):
                yield f"{line}: {line.cells[column]!r} is taken as a number; --label-type text keeps it"
                break
    if len(lines) >= _FEW_RECORDS and len(lines) >= len(classes) > 0.8 * len(lines):
        yield "nearly every record is a class of its own; for text, as in OCR, pass --label-type text"
    yield from (
        f"{name!r} is taken as a class, not as a missing label" for name in classes if cells.is_missing(name)
    )
    spellings: dict[str, list[str]] = {}
    for name in classes:
        plain = " ".join(unicodedata.normalize("NFKC", name).casefold().rstrip(".").split())
        spellings.setdefault(plain, []).append(name)
    for names in [names for names in spellings.values() if len(names) > 1][:10]:
        yield f"{' and '.join(map(repr, names))} are different classes; is that meant?"


def _refuse_commas(lines: Sequence[Line], rows: list[list[Any]]) -> None:
    for line, row in zip(lines, rows, strict=True):
        if any(_WITH_COMMAS.fullmatch(str(item)) and cells.as_integer(item) is None for item in row):
            raise DatasetError(
                f"{line}: the label {row[0]!r} could be one number or several labels; pass "
                "--label-type float, or --label-separator ,"
            )
