"""From a list's text to numbered rows of cells."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from feedline import DatasetError
from feedline_daemon.common.image_suffixes import IMAGE_SUFFIXES

Row = tuple[int, list[str]]

_SEPARATORS = "\t,;|"
_SAMPLE_LINES = 200
_SUFFIX = "(?:" + "|".join(map(re.escape, sorted(IMAGE_SUFFIXES))) + ")"
NAMES_IMAGE = re.compile(_SUFFIX + r"\b", re.IGNORECASE)
_UP_TO_SUFFIX = re.compile(rf"""["']?(.*?{_SUFFIX})["']?(?:\s+(.*))?""", re.IGNORECASE)
COMMENT = re.compile(r"\s*#(\s|#|$)|sep=.$")
_NUMBERS = re.compile(r"[-+.\deE]+(\s+[-+.\deE]+)+")
_NUMBERS_THEN_PATH = re.compile(r"((?:[-+.\d]+\s+){2,})(.+)")


@dataclass(frozen=True)
class Dialect:
    """What the user has said about how a list is written."""

    encoding: str
    quotes: str
    has_text_labels: bool
    keep_spaces: bool


class Trimmed(str):
    """A cell that had spaces around it."""

    whole: str


class JsonFloat(float):
    """A number with its spelling, since 1.10 and 1.1 are different names."""

    text: str


def trimmed(whole: str) -> str:
    if (stripped := whole.strip()) == whole:
        return whole
    cell = Trimmed(stripped)
    cell.whole = whole
    return cell


def _json_float(text: str) -> float:
    if repr(plain := float(text)) == text:
        return plain
    number = JsonFloat(text)
    number.text = text
    return number


def is_image_name(cell: str) -> bool:
    return cell[cell.rfind(".") :].lower() in IMAGE_SUFFIXES


def uncommented_lines(text: str) -> list[str]:
    """Comments become blank, so that lines keep their numbers."""
    return ["" if COMMENT.match(line) else line for line in text.split("\n")]


def comment_notes(file: Path, text: str) -> list[str]:
    """A record whose first cell begins with # looks like a comment."""
    lines = enumerate(text.split("\n"), 1)
    numbers = [n for n, line in lines if COMMENT.match(line) and NAMES_IMAGE.search(line)]
    others = f" (and {len(numbers) - 1:,} more)" if numbers[1:] else ""
    return [f"{file}, line {n}{others} names an image, but is left out as a comment" for n in numbers[:1]]


def json_objects(file: Path, text: str) -> list[tuple[int, Any]] | None:
    """JSON Lines, or one JSON list; None where the text is neither."""
    text = "\n".join(uncommented_lines(text))
    is_named_so = file.suffix.lower() in (".json", ".jsonl") and re.search(r"(?m)^[\[{]", text)
    if not is_named_so and not re.match(r"""\s*(\[\s*)?\{\s*["'}]""", text):
        return None
    decoder, separators = json.JSONDecoder(parse_float=_json_float), re.compile(r"[\s,\[\]]*")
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
    lines = [line.strip(" ") for line in uncommented_lines(text[: 1 << 20]) if line.strip(_SEPARATORS + " ")][
        :_SAMPLE_LINES
    ]
    naming = [line for line in lines if NAMES_IMAGE.search(line)]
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


def split_at_spaces(text: str, root: Path, dialect: Dialect, *, path_last: bool, columns: int) -> list[Row]:
    """A path may hold spaces, so it runs to its image suffix, or else to the last space."""
    rows = []
    for number, whole in enumerate(uncommented_lines(text), 1):
        if not (line := whole.strip()):
            continue
        if columns > 2 and len(line.split()) == columns:
            cells = line.split()
        elif path_last and (match := _NUMBERS_THEN_PATH.fullmatch(line)):
            cells = [*match[1].split(), match[2]]
        elif not (match := _UP_TO_SUFFIX.fullmatch(line)):
            cells = line.rsplit(None, 1)
        elif not (rest := match[2]):
            cells = [match[1]]
        elif NAMES_IMAGE.search(rest) and not (
            dialect.has_text_labels and os.path.isfile(os.path.join(root, match[1]))
        ):  # the suffix was in the middle of a name
            cells = [line] if is_image_name(line) else line.rsplit(None, 1)
        elif _NUMBERS.fullmatch(rest) and not dialect.has_text_labels:
            cells = [match[1], *rest.split()]
        else:
            cells = [match[1], *rest.split(None, max(0, columns - 2))]
        if dialect.has_text_labels and len(cells) > 1:
            # One space sets the label apart, and any others are its own.
            before = line[: -len(cells[-1])]
            cells[-1] = trimmed(whole.lstrip()[min(len(before), len(before.rstrip()) + 1) :])
        rows.append((number, cells))
    return rows
