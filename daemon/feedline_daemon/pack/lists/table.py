"""One list file as a table: its header found or supplied, and each row a mapping of column to cell."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from feedline import DatasetError

from ..text_files import read_text
from . import splitting
from .delimited import split_at_separator
from .splitting import Dialect, Row, is_image_name

PATH_NAMES = (
    *("path", "filename", "file_name", "file", "filepath", "file_path", "fname"),
    *("image", "image_path", "image_file", "image_name", "img", "img_path"),
)
LABEL_NAMES = ("label", "labels", "class", "class_id", "class_name", "classname", "category", "target")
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
    file: Path, root: Path, dialect: Dialect, columns: Sequence[str] | None, wanted: Sequence[str]
) -> Table:
    """`wanted` names columns that the user has spoken of, by which a header can be known."""
    text = read_text(file, "a list", dialect.encoding)
    if (objects := splitting.json_objects(file, text)) is not None:
        return _from_objects(file, objects)
    separator, is_mxnet = splitting.find_separator(text), file.suffix.lower() == ".lst"
    notes = splitting.comment_notes(file, text)
    if separator:
        rows = split_at_separator(file, text, separator, dialect, notes)
    else:
        rows = splitting.split_at_spaces(text, root, dialect, path_last=is_mxnet, columns=len(columns or ()))
    if not rows:
        raise DatasetError(f"{file} lists no images")
    header, start = _find_header(
        rows, root, {*PATH_NAMES, *wanted, *(columns or ())}, has_separator=bool(separator)
    )
    if not (header or start or columns or wanted):
        header, start = _header_above_ids(rows, root)
    if header and not separator and len(words := " ".join(header).split()) > 2:
        header, rows = (
            words,
            splitting.split_at_spaces(text, root, dialect, path_last=False, columns=len(words)),
        )
    notes += [f"{file}, line {number}: ignored above the list" for number, _ in rows[: start - bool(header)]]
    # Lists that were joined together repeat their header.
    rows = [row for row in rows[start:] if row[1] != header]
    if not rows:
        raise DatasetError(f"{file} lists no images")
    if columns or header:
        table = _named(file, rows, list(columns or map(column_name, header or ())))
    else:
        if separator and dialect.has_text_labels:
            rows = _with_whole_numbers(rows, text.split("\n"), separator)
        table = _unnamed(file, rows, is_mxnet=is_mxnet or separator == "\t")
    table.notes = notes
    return table


def _is_data(cells: list[str], root: Path) -> bool:
    return any(map(is_image_name, cells)) or os.path.isfile(os.path.join(root, cells[0]))


def _header_above_ids(rows: list[Row], root: Path) -> tuple[list[str] | None, int]:
    """For a table such as `id,label`, in which no cell names a file."""
    top = [cells for _, cells in rows[:20]]
    if not any(_is_data(cells, root) for cells in top):
        for place, names in enumerate(list(map(column_name, cells)) for cells in top):
            if len(names) > 1 and any(
                name in LABEL_NAMES or re.fullmatch(r"(\w*_|image)?id", name) for name in names
            ):
                return top[place], place + 1
    return None, 0


def _with_whole_numbers(rows: list[Row], lines: list[str], separator: str) -> list[Row]:
    """A text label such as 1,000 runs to the end of its line."""
    return [
        (
            number,
            [cells[0], splitting.trimmed(lines[number - 1].split(cells[0], 1)[-1].split(separator, 1)[-1])],
        )
        if len(cells) > 2 and is_image_name(cells[0]) and all(map(_NUMBER.fullmatch, cells[1:]))
        else (number, cells)
        for number, cells in rows
    ]


def _find_header(
    rows: list[Row], root: Path, known: set[str], *, has_separator: bool
) -> tuple[list[str] | None, int]:
    """The header, if there is one, and the position of the first row of data. Titles may stand above both."""
    top = [cells for _, cells in rows[:20]]
    first_data = next((place for place, cells in enumerate(top) if _is_data(cells, root)), None)
    for place in reversed(range(len(top) if first_data is None else first_data)):
        words = top[place] if has_separator else " ".join(top[place]).split()
        below = top[min(place + 1, len(top) - 1)]
        # Without a separator, a title that merely mentions "image" must not pass for a header.
        fits = has_separator or len(words) in (len(below), len(" ".join(below).split()))
        names = set(map(column_name, words))
        # Among ids, a record whose label is "file" must not pass for one either.
        if first_data is None and any(len(cells) == len(words) for cells in top[:place]):
            fits = fits and (
                len(names & {*known, *LABEL_NAMES}) > 1 or not names.isdisjoint(known - {*PATH_NAMES})
            )
        if fits and len(words) >= min(len(below), 2) and not known.isdisjoint(names):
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
        len(first) > 2 and not all(map(_NUMBER.fullmatch, filter(None, first[1:])))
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
        if not sound and "" in labels:
            fault = "a cell among its labels is empty; name them, as in --columns path,a,b --label a,b"
        lines.append(
            Line(
                file,
                number,
                {"path": path, "label": labels[0] if len(labels) == 1 else " ".join(labels)},
                fault,
            )
        )
    return Table(["path", "label"], lines)


def _from_objects(file: Path, objects: list[tuple[int, Any]]) -> Table:
    if (
        len(objects) == 1
        and isinstance(objects[0][1], dict)
        and isinstance(objects[0][1].get("images"), list)
    ):
        raise DatasetError(
            f"{file} is one JSON object with a list of images, as in COCO, not a record on each line; "
            "for captions, use `feedline pack captions`"
        )
    lines = []
    for number, value in objects:
        if isinstance(value, dict):
            cells = {column_name(name): cell for name, cell in value.items()}
            fault = "two of its keys differ only in case or spacing" if len(cells) < len(value) else None
            lines.append(Line(file, number, cells, fault))
        else:
            lines.append(Line(file, number, {}, "it is not a JSON object"))
    columns = list(dict.fromkeys(name for line in lines for name in line.cells))
    if all(map(is_image_name, columns)):
        raise DatasetError(
            f'{file} is JSON, but not a list of records; write each as {{"path": "a.jpg", "label": 3}}'
        )
    return Table(columns, lines, is_typed=True)
