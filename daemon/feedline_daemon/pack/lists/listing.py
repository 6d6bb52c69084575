"""One or several list files as a source to pack."""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from feedline import DatasetError, UsageError
from feedline_daemon.store.schema import make_field

from ..source import Entry, Source
from . import cells
from .label_notes import label_notes
from .labels import LabelOptions, read_labels
from .splitting import Dialect, is_image_name
from .table import LABEL_NAMES, PATH_NAMES, Line, Table, column_name, read_table

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_OWN_FIELDS = ("image", "label", "path", "source_index")


@dataclass(frozen=True)
class ListOptions:
    root: Path | None = None
    encoding: str = "utf-8-sig"
    columns: str | None = None
    path: str | None = None
    label: str | None = None
    label_type: str = "auto"
    label_separator: str | None = None
    missing_label: str | None = None
    keep_spaces: bool = False
    quotes: str = "auto"


def _names(text: str | None) -> list[str]:
    return list(map(column_name, text.split(","))) if text else []


def _path_template(table: Table, given: str | None) -> str:
    if given:
        return _PLACEHOLDER.sub(
            lambda m: f"{{{column_name(m[1])}}}", given if "{" in given else f"{{{given}}}"
        )
    first = next((line.cells for line in table.lines if not line.fault), {})
    with_suffix = [name for name in table.columns if is_image_name(str(first.get(name)))]
    named = [name for name in PATH_NAMES if name in table.columns]
    candidates = [name for name in named if name in with_suffix][:1] or with_suffix or named[:1]
    if len(candidates) != 1:
        example = next((name for name in candidates or table.columns if name not in LABEL_NAMES), "id")
        raise DatasetError(
            f"{table.lines[0].file}: which of the columns {', '.join(table.columns)[:500]} is the image's "
            f"path? Say so with --path, as in --path {example} or --path 'images/{{{example}}}.jpg'"
        )
    return f"{{{candidates[0]}}}"


def _find_file(root: Path, text: str) -> tuple[str, str | None]:
    """The path as it is kept, and the file, if there is one."""
    path = re.sub(r"^(\./)+", "", text.replace("\\", "/"))
    # A list from macOS spells accents another way. Caffe's lists begin with a slash, and mean below the root.
    for spelling in dict.fromkeys(
        [path, *(unicodedata.normalize(form, path) for form in ("NFC", "NFD")), text]
    ):
        for file in dict.fromkeys([os.path.join(root, spelling), os.path.join(root, spelling.lstrip("/"))]):
            if os.path.exists(file):
                return spelling, file
    return path, None


def _locate(line: Line, template: str, root: Path) -> tuple[str, str]:
    if any(line.cells.get(name) in (None, "") for name in _PLACEHOLDER.findall(template)):
        line.fault = line.fault or "it has no path"
    path, file = _find_file(
        root, _PLACEHOLDER.sub(lambda m: cells.as_text(line.cells.get(m[1])).strip(), template)
    )
    if file is None and re.match(r"\w+://", path):
        line.fault = line.fault or f"{path} is a URL; download the images, and list their files"
    elif file is None:
        suffix = "" if is_image_name(path) else f", and --path '{template}.jpg' adds a suffix"
        line.fault = (
            line.fault or f"{os.path.join(root, path)} does not exist (--root says where paths start{suffix})"
        )
    return path, file or path


def _joined(tables: list[Table]) -> Table:
    first = tables[0]
    for table in tables[1:]:
        if set(table.columns) != set(first.columns):
            raise DatasetError(
                f"{table.lines[0].file} has the columns {', '.join(table.columns)}, and "
                f"{first.lines[0].file} has {', '.join(first.columns)}; lists packed together need the same"
            )
    lines, notes = (
        [line for table in tables for line in table.lines],
        [n for table in tables for n in table.notes],
    )
    return Table(first.columns, lines, all(table.is_typed for table in tables), notes)


def read_lists(files: Sequence[Path], options: ListOptions, classes: list[str] | None) -> Source:
    label_columns = _names(options.label)
    spoken_of = [
        *label_columns,
        *map(column_name, _PLACEHOLDER.findall(options.path or "") or _names(options.path)),
    ]
    columns = _names(options.columns) or None
    is_text = options.label_type == "text"
    if options.keep_spaces and not is_text:
        raise UsageError("--keep-spaces is for text labels; pass --label-type text as well")
    if classes and is_text:
        raise UsageError("--label-type text makes no classes, so --classes-from has no meaning beside it")
    dialect = Dialect(options.encoding, options.quotes, is_text, options.keep_spaces)
    table = _joined([read_table(f, options.root or f.parent, dialect, columns, spoken_of) for f in files])
    if missing := [name for name in spoken_of if name not in table.columns]:
        raise UsageError(
            f"{files[0]} has no column {missing[0]!r}; it has {', '.join(table.columns)}. "
            "Without a header, name them with --columns"
        )
    template = _path_template(table, options.path)
    in_path = _PLACEHOLDER.findall(template)
    if not label_columns:
        candidates = [name for name in LABEL_NAMES if name in table.columns]
        label_columns = candidates[:1]
        if len(candidates) > 1:
            table.notes.append(
                f"the label is {candidates[0]!r}, not {candidates[1]!r}; --label names another"
            )
    located = [_locate(line, template, options.root or line.file.parent) for line in table.lines]

    fields = [make_field("image", "image")]
    values: dict[str, Any] = {}
    if label_columns:
        how = LabelOptions(
            options.label_type, options.label_separator, options.missing_label, options.keep_spaces
        )
        labels = read_labels(table.lines, label_columns, how, classes)
        fields.append(labels.field)
        values["label"], classes = labels.values, labels.classes
        table.notes += label_notes(labels, table.lines, label_columns, how)
    elif classes:
        raise UsageError(f"{files[0]} has no label column for --classes-from; name one with --label")
    elif len(table.columns) > len(in_path):
        table.notes.append("no column was taken as the label; --label names one")
    fields.append(make_field("path", "text"))
    values["path"] = [path for path, _ in located]

    sound = [place for place, line in enumerate(table.lines) if not line.fault]
    for name in sorted(set(table.columns) - set(label_columns) - set(in_path if len(in_path) == 1 else ())):
        field, column = cells.plain_column(
            name, [table.lines[place] for place in sound], is_typed=table.is_typed
        )
        table.notes += cells.column_notes(field, [table.lines[place] for place in sound])
        field = field.renamed(f"source_{name}") if name in _OWN_FIELDS else field
        fields.append(field)
        values[field.name] = dict(zip(sound, column, strict=True))

    def entry(place: int) -> Entry:
        line, file = table.lines[place], located[place][1]
        if line.fault:
            return Entry(str(line), {}, {}, line.fault)
        return Entry(
            f"{line}: {file}", {"image": file}, {name: column[place] for name, column in values.items()}
        )

    first_fault = next((entry(place) for place, line in enumerate(table.lines) if line.fault), None)
    return Source(
        fields,
        len(located),
        lambda order: map(entry, order),
        classes,
        notes=table.notes,
        first_fault=first_fault,
    )
