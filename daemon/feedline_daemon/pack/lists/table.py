"""One list file as a table: its header found or supplied, and each row a mapping of column to cell."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from feedline import DatasetError

from . import splitting
from .splitting import Row, is_image_name

PATH_NAMES = (
    *("path", "filename", "file_name", "file", "filepath", "file_path", "fname"),
    *("image", "image_path", "image_file", "image_name", "img", "img_path"),
)
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")


@dataclass
class Line:
    file: Path
    number: int
    cells: dict[str, Any]
    fault: str | None = None

    def __str__(self) -> str:
        return f"{self.file}, line {self.number}"


@dataclass
class Table:
    columns: list[str]
    lines: list[Line]
    # JSON's values have types of their own; other cells are text, whose type is to be found.
    is_typed: bool = False
    notes: list[str] = field(default_factory=list)


def column_name(text: str) -> str:
    """One spelling for a header, however it was typed."""
    return re.sub(r"[\s-]+", "_", text.strip("#\"' \t\xa0").lower())


def read_table(
    file: Path, root: Path, encoding: str, columns: Sequence[str] | None, wanted: Sequence[str]
) -> Table:
    """`wanted` names columns that the user has spoken of, by which a header can be known."""
    text = splitting.read_text(file, encoding)
    if (objects := splitting.json_objects(file, text)) is not None:
        return _from_objects(file, objects)
    separator, is_mxnet = splitting.find_separator(text), file.suffix.lower() == ".lst"
    if separator:
        rows = splitting.split_at_separator(file, text, separator)
    else:
        rows = splitting.split_at_spaces(text, path_last=is_mxnet, columns=len(columns or ()))
    if not rows:
        raise DatasetError(f"{file} lists no images")
    header, start = _find_header(
        rows, root, {*PATH_NAMES, *wanted, *(columns or ())}, has_separator=bool(separator)
    )
    if header and not separator and len(words := " ".join(header).split()) > 2:
        header, rows = words, splitting.split_at_spaces(text, path_last=False, columns=len(words))
    notes = [f"{file}, line {number}: ignored above the list" for number, _ in rows[: start - bool(header)]]
    # Lists that were joined together repeat their header.
    rows = [row for row in rows[start:] if row[1] != header]
    if not rows:
        raise DatasetError(f"{file} lists no images")
    if columns or header:
        table = _named(file, rows, list(columns or map(column_name, header or ())))
    else:
        table = _unnamed(file, rows, is_mxnet=is_mxnet or separator == "\t")
    table.notes = notes
    return table


def _find_header(
    rows: list[Row], root: Path, known: set[str], *, has_separator: bool
) -> tuple[list[str] | None, int]:
    """The header, if there is one, and the position of the first row of data. Titles may stand above both."""

    def is_data(cells: list[str]) -> bool:
        return any(map(is_image_name, cells)) or os.path.isfile(os.path.join(root, cells[0]))

    top = [cells for _, cells in rows[:20]]
    first_data = next((place for place, cells in enumerate(top) if is_data(cells)), None)
    for place in reversed(range(len(top) if first_data is None else first_data)):
        words = top[place] if has_separator else " ".join(top[place]).split()
        below = top[min(place + 1, len(top) - 1)]
        # Without a separator, a title that merely mentions "image" must not pass for a header.
        fits = has_separator or len(words) in (len(below), len(" ".join(below).split()))
        if fits and len(words) >= min(len(below), 2) and not known.isdisjoint(map(column_name, words)):
            return top[place], place + 1
    if not first_data:
        return None, 0
    above, width = top[first_data - 1], Counter(map(len, top[first_data:])).most_common(1)[0][0]
    has_number = len(above) >= width > 1 and all(
        _NUMBER.fullmatch(row[-1]) for row in (above, top[first_data])
    )
    if has_number or (len(above) == width and re.fullmatch(r"\S+\.\w{2,4}", above[0])):
        return None, 0  # not a title but a record, whose file will be missed by name
    is_header = (
        has_separator and len(above) >= max(width, 2) and rows[first_data - 1][0] + 1 == rows[first_data][0]
    )
    return (above if is_header else None), first_data


def _named(file: Path, rows: list[Row], names: list[str]) -> Table:
    """A column without a name, such as the index that pandas writes, is left out."""
    columns = [name for name in names if name not in ("", "_", "unnamed:_0")]
    if twice := [name for name, count in Counter(columns).items() if count > 1]:
        raise DatasetError(f"{file} has two columns named {twice[0]!r}; rename one, or pass --columns")
    lines = []
    for number, cells in rows:
        named = dict.fromkeys(columns, "") | {
            n: cell for n, cell in zip(names, cells, strict=False) if n in columns
        }
        fault = f"it has {len(cells)} cells for the {len(names)} columns {','.join(names)}"
        lines.append(Line(file, number, named, fault if len(cells) > len(names) else None))
    return Table(columns, lines)


def _unnamed(file: Path, rows: list[Row], *, is_mxnet: bool) -> Table:
    """The shapes that need no header: a path and then labels, or MXNet's index, labels and path."""
    number, first = rows[0]
    while all(cells[0] == "" for _, cells in rows):
        rows = [(number, cells[1:]) for number, cells in rows]
        first = rows[0][1]
    if is_mxnet and len(first) > 2 and all(map(_NUMBER.fullmatch, first[:-1])):
        rows = [(number, [cells[-1], *cells[1:-1]]) for number, cells in rows]
    elif any(map(is_image_name, first[1:])) or (
        len(first) > 2 and not all(map(_NUMBER.fullmatch, first[1:]))
    ):
        raise DatasetError(
            f"{file} has no header, and line {number} ({', '.join(first)[:200]}) is not a path and its "
            "labels; name the columns, as in --columns dir,file,label --path '{dir}/{file}'"
        )
    if all(len(cells) == 1 for _, cells in rows):
        return Table(["path"], [Line(file, number, {"path": cells[0]}) for number, cells in rows])
    lines = []
    for number, (path, *labels) in rows:
        sound = len(labels) < 2 or all(map(_NUMBER.fullmatch, labels))
        fault = None if sound else "it has more cells than a path and its label"
        lines.append(Line(file, number, {"path": path, "label": " ".join(labels)}, fault))
    return Table(["path", "label"], lines)


def _from_objects(file: Path, objects: list[tuple[int, Any]]) -> Table:
    lines = []
    for number, value in objects:
        if isinstance(value, dict):
            lines.append(Line(file, number, {column_name(name): cell for name, cell in value.items()}))
        else:
            lines.append(Line(file, number, {}, "it is not a JSON object"))
    columns = list(dict.fromkeys(name for line in lines for name in line.cells))
    return Table(columns, lines, is_typed=True)
