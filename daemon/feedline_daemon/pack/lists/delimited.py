"""Rows of cells between commas, tabs or the like, and what their quotation marks mean."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from feedline import DatasetError

from .splitting import COMMENT, NAMES_IMAGE, Dialect, Row, is_image_name, trimmed, uncommented_lines

_WHOLLY_QUOTED = re.compile(r' *"((?:[^"]|"")*)" *')
_KEEP = "--quotes keep takes them as text"


def split_at_separator(
    file: Path, text: str, separator: str, dialect: Dialect, notes: list[str]
) -> list[Row]:
    doubts: list[tuple[int, str]] = []
    if dialect.quotes == "keep":
        found = _split_plainly(text, separator)
    elif dialect.quotes == "csv" or separator != "\t":
        found = _split_as_csv(file, text, separator, doubts)
    else:
        found = _split_at_tabs(text, dialect, doubts)
    rows = []
    for number, whole in found:
        cells = list(map(trimmed, whole))
        while cells and not (whole[len(cells) - 1] if dialect.keep_spaces else cells[-1]):
            cells.pop()
        if any(cells):
            rows.append((number, cells))
    first_lines = {doubt: number for number, doubt in reversed(doubts)}
    notes += [f"{file}, line {number}: {doubt}" for doubt, number in first_lines.items()]
    return rows


def _split_plainly(text: str, separator: str) -> Iterator[Row]:
    return enumerate((line.split(separator) for line in uncommented_lines(text)), 1)


def _split_at_tabs(text: str, dialect: Dialect, doubts: list[tuple[int, str]]) -> Iterator[Row]:
    """Tab-separated text is seldom quoted, and may hold quotation marks of its own."""
    is_csv = not dialect.has_text_labels and all(
        map(_WHOLLY_QUOTED.fullmatch, re.findall(r'(?m)(?:^|\t)( *"[^\t\n]*)', text))
    )
    for number, cells in _split_plainly(text, "\t"):
        quoted = {
            n: m[1] for n, cell in enumerate(cells) if '"' in cell and (m := _WHOLLY_QUOTED.fullmatch(cell))
        }
        # A program that quotes everything quotes the path too, and only a program doubles the marks.
        quotes_all = len(quoted) == len(cells) or any(map(is_image_name, quoted.values()))
        for place, inner in quoted.items():
            if is_csv or quotes_all or '""' in inner:
                cells[place] = inner.replace('""', '"')
                if not quotes_all:
                    doubts.append((number, f"quotation marks around a cell are removed, as in CSV; {_KEEP}"))
            else:
                doubts.append((number, "quotation marks around a cell are kept; --quotes csv removes them"))
        yield number, cells


def _split_as_csv(file: Path, text: str, separator: str, doubts: list[tuple[int, str]]) -> Iterator[Row]:
    lines, start = text.split("\n"), 1
    mark = re.escape(separator)
    cell_pattern = rf'(?: *+"(?:[^"]|"")*+"[ \xa0]*+| *+(?!")[^{mark}]*+)'
    well_quoted = re.compile(rf"{cell_pattern}(?:{mark}{cell_pattern})*+")
    # Within a quoted cell, # begins no comment.
    fed = ("\n" if n == start and COMMENT.match(line) else f"{line}\n" for n, line in enumerate(lines, 1))
    reader = csv.reader(fed, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            written = "\n".join(lines[start - 1 : reader.line_num]).rstrip()
            if cells and '"' in written:
                is_sound = well_quoted.fullmatch(written)
                if "\n" in written and (
                    not is_sound or any("\n" in c and NAMES_IMAGE.search(c) for c in cells)
                ):
                    raise csv.Error(f"a quotation mark is opened and not closed; {_KEEP}")
                if not is_sound:
                    doubts.append((start, f"quotation marks that enclose no whole cell are dropped; {_KEEP}"))
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise DatasetError(f"{file}, line {start}: {error}") from None
