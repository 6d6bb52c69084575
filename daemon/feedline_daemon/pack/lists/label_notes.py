"""Notes on labels that may not have been meant as they were taken."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from feedline_daemon.common.class_names import class_notes

from . import cells
from .labels import LabelOptions, Labels, is_bracketed
from .splitting import Trimmed
from .table import Line

_FEW_RECORDS = 8
_SPELLED_ODDLY = re.compile(r"(?<!\S)(\+\d|-?0\d)|[^\0-\x7f\s]")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,(0+|\d{3})")


def label_notes(
    labels: Labels, lines: Sequence[Line], columns: Sequence[str], options: LabelOptions
) -> Iterator[str]:
    sound = [line for line in lines if not line.fault]

    def note(applies: Callable[[Any], object], remark: str) -> Iterator[str]:
        found = (
            (line, line.cells.get(name))
            for line in sound
            for name in columns
            if applies(line.cells.get(name))
        )
        if first := next(found, None):
            line, cell = first
            others = f" (and {count:,} more)" if (count := sum(1 for _ in found)) else ""
            yield f"{line}: {cell.whole if isinstance(cell, Trimmed) else cell!r}{others} {remark}"

    if labels.kind == "text":
        if not options.keep_spaces:
            yield from note(
                lambda c: isinstance(c, Trimmed), "loses its outer spaces; --keep-spaces keeps them"
            )
        if options.missing is None:
            yield from note(lambda c: not getattr(c, "whole", c) and c != 0, "is taken as an empty label")
        yield from note(lambda c: isinstance(c, list | dict), "is stored as its JSON text")
        if len(columns) > 1:
            yield f"the label is the columns {', '.join(columns)}, joined by spaces"
        return
    if labels.kind == "class":
        yield from _name_notes(labels.classes or [], len(lines))
        yield from note(
            lambda c: any(isinstance(item, list | dict) for item in (c if isinstance(c, list) else [c])),
            "is taken as class names, not as values; for such a column, name another with --label",
        )
        if not all(is_bracketed(line.cells.get(columns[0])) for line in sound):
            yield from note(is_bracketed, "is taken as a list of labels, so every record gets a list")
        if list(columns) == ["labels"] and not options.separator:
            yield from note(
                lambda c: isinstance(c, str) and not is_bracketed(c) and re.search("[,;|]", c),
                "is split into several labels; --label-separator says where to split",
            )
    else:
        yield from note(
            lambda c: isinstance(c, str) and _SPELLED_ODDLY.search(c),
            "is taken as a number; --label-type text keeps it",
        )
        if not options.separator and list(columns) != ["labels"]:
            yield from note(
                lambda c: isinstance(c, str) and _DECIMAL_COMMA.fullmatch(c),
                "is taken as one number with a decimal comma; --label-separator , makes it several",
            )
        for name in columns:
            yield from cells.point_notes(name, sound)
        if labels.field.many and not options.separator and list(columns) != ["labels"]:
            yield from _count_notes(lines, labels.values, columns[0])
    if labels.kind == "float":
        yield from note(cells.is_rounded, "is rounded to fit a float; --label-type text keeps it")
        if options.missing is None and not labels.field.many:
            yield from note(cells.is_missing, "is stored as NaN; --missing-label gives another value")
    if labels.classes:
        values = (value for line, value in zip(lines, labels.values, strict=True) if not line.fault)
        used = {item for value in values for item in (value if isinstance(value, list) else [value])}
        yield from class_notes(labels.classes, used)


def _count_notes(lines: Sequence[Line], values: Sequence[Any], column: str) -> Iterator[str]:
    """A stray space or a gap changes the count of one line, and with it the type of all."""
    counted = [(line, len(value)) for line, value in zip(lines, values, strict=True) if not line.fault]
    for usual, records in Counter(count for _, count in counted).most_common(1):
        line, count = next((each for each in counted if each[1] != usual), counted[0])
        cell = line.cells.get(column)
        if count != usual and records * 2 > len(counted) and isinstance(cell, str) and not is_bracketed(cell):
            yield f"{line} has {count} label(s) where most have {usual}, so every record gets a list"


def _name_notes(classes: Sequence[str], records: int) -> Iterator[str]:
    if records >= _FEW_RECORDS and records >= len(classes) > 0.8 * records:
        yield "nearly every record is a class of its own; for text, as in OCR, pass --label-type text"
    known = set(classes)
    for mark in ",;| ":
        joined = (n for n in classes if mark in n and known.issuperset(map(str.strip, n.split(mark))))
        if first := next(joined, None):
            yield f"{first!r} is taken as one class; --label-separator {mark!r} makes it several"
    for name in filter(cells.is_missing, classes):
        yield f"{name!r} is taken as a class, not as a missing label"
