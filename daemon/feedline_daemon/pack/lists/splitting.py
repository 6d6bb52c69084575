"""From a list's text to numbered rows of cells."""

import csv
import io
import json
import re
from pathlib import Path
from typing import Any

from feedline import DatasetError

from ..suffixes import IMAGE_SUFFIXES

Row = tuple[int, list[str]]

_MAX_FILE_BYTES = 8 << 30
_SEPARATORS = "\t,;|"
_SAMPLE_LINES = 200
_SUFFIX = "(?:" + "|".join(map(re.escape, sorted(IMAGE_SUFFIXES))) + ")"
_NAMES_IMAGE = re.compile(_SUFFIX + r"\b", re.IGNORECASE)
_UP_TO_SUFFIX = re.compile(rf"""["']?(.*?{_SUFFIX})["']?(?:\s+(.*))?""", re.IGNORECASE)
_COMMENT = re.compile(r"\s*#(\s|#|$)|sep=.$")
_WHOLLY_QUOTED = re.compile(r'"([^"]|"")*" *')
_NUMBERS = re.compile(r"[-+.\deE]+(\s+[-+.\deE]+)+")
_NUMBERS_THEN_PATH = re.compile(r"((?:[-+.\d]+\s+){2,})(.+)")


def read_text(file: Path, encoding: str) -> str:
    try:
        if file.stat().st_size > _MAX_FILE_BYTES:
            raise DatasetError(f"{file} is larger than the limit of 8 GiB for a list; split it")
        text = file.read_text(encoding)
    except OSError as error:
        raise DatasetError(f"cannot read {file}: {error.strerror}") from None
    except (UnicodeError, LookupError) as error:
        text = "\0" + str(error)
    if "\0" in text:
        raise DatasetError(
            f"{file} is not {encoding.removesuffix('-sig')} text; save it as UTF-8 (a spreadsheet as CSV), "
            "or name its encoding, as in --encoding utf-16 or --encoding cp1252"
        )
    return text.replace("\ufeff", "")


def is_image_name(cell: str) -> bool:
    return cell[cell.rfind(".") :].lower() in IMAGE_SUFFIXES


def _lines(text: str) -> list[str]:
    """Comments become blank, so that lines keep their numbers."""
    return ["" if _COMMENT.match(line) else line for line in text.split("\n")]


def json_objects(file: Path, text: str) -> list[tuple[int, Any]] | None:
    """JSON Lines, or one JSON list; None where the text is neither."""
    text = "\n".join(_lines(text))
    if not re.match(r"""\s*(\[\s*)?\{\s*["'}]""", text):
        return None
    decoder, separators = json.JSONDecoder(), re.compile(r"[\s,\[\]]*")
    objects, position, line = [], 0, 1
    while (start := separators.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", position, start)
        try:
            value, position = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise DatasetError(
                f"{file}, line {line}: it is not JSON ({getattr(error, 'msg', error)})"
            ) from None
        objects.append((line, value))
        line += text.count("\n", start, position)
    return objects


def find_separator(text: str) -> str | None:
    """The one that sets image names apart in most lines. None stands for spaces."""
    lines = [line.strip(" ") for line in _lines(text[: 1 << 20]) if line.strip(_SEPARATORS + " ")][
        :_SAMPLE_LINES
    ]
    naming = [line for line in lines if _NAMES_IMAGE.search(line)]
    has_names = len(naming) * 4 >= len(lines)
    cell_counts = {}
    for separator in _SEPARATORS:
        rows = [line.split(separator) for line in (naming if has_names else lines)]
        fitting = [row for row in rows if len(row) > 1 and (not has_names or _has_image_name(row))]
        if len(fitting) * 2 > len(rows):
            cell_counts[separator] = sum(map(len, fitting))
    if has_names or "\t" in cell_counts:
        return next(iter(cell_counts), None)
    return max(cell_counts, key=cell_counts.__getitem__, default=None)


def _has_image_name(cells: list[str]) -> bool:
    return any(is_image_name(cell.strip(" \t\"'\xa0")) for cell in cells)


def split_at_separator(file: Path, text: str, separator: str) -> list[Row]:
    lines = _lines(text)
    # Tab-separated text is seldom quoted, and may hold quotation marks of its own.
    quoted = separator != "\t" or all(
        map(_WHOLLY_QUOTED.fullmatch, re.findall(r'(?m)(?:^|\t)("[^\t\n]*)', text))
    )
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(
        io.StringIO("\n".join(lines)), delimiter=separator, quoting=quoting, skipinitialspace=True
    )
    rows, start = [], 1
    try:
        for cells in reader:
            if any("\n" in cell and _NAMES_IMAGE.search(cell) for cell in cells):
                raise csv.Error("a quotation mark is opened and not closed")
            cells = [cell.strip() for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append((start, cells))
            start = reader.line_num + 1
    except csv.Error as error:
        raise DatasetError(f"{file}, line {start}: {error}") from None
    return rows


def split_at_spaces(text: str, *, path_last: bool, columns: int | None) -> list[Row]:
    """A path may hold spaces, so it runs to its image suffix, or else to the last space."""
    rows = []
    for number, line in enumerate(map(str.strip, _lines(text)), 1):
        if not line:
            continue
        if columns and columns > 2 and len(line.split()) == columns:
            cells = line.split()
        elif path_last and (match := _NUMBERS_THEN_PATH.fullmatch(line)):
            cells = [*match[1].split(), match[2]]
        elif match := _UP_TO_SUFFIX.fullmatch(line):
            path, rest = match.groups()
            if rest and _NAMES_IMAGE.search(rest):  # the suffix was in the middle of a name
                cells = [line] if is_image_name(line) else line.rsplit(None, 1)
            else:
                cells = (
                    [path]
                    if not rest
                    else [path, *rest.split()]
                    if _NUMBERS.fullmatch(rest)
                    else [path, rest]
                )
        else:
            cells = line.rsplit(None, 1)
        rows.append((number, cells))
    return rows
