"""A list of `path label` lines."""

import os
from pathlib import Path

import numpy as np

from feedline import DatasetError

from ..store.fields import make_field
from .source import Entry, Source


def read_list(file: Path, root: Path | None) -> Source:
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        raise DatasetError(f"cannot read {file} as UTF-8 text: {error}") from None
    entries = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            path, label = line.strip().rsplit(None, 1)
            values = {"path": path, "label": np.int64(int(label))}
        except (ValueError, OverflowError):
            raise DatasetError(
                f"{file}, line {number}: {line!r} is not a path and an integer label"
            ) from None
        image = os.path.join(root or file.parent, path)
        entries.append(Entry(f"{file}, line {number}: {image}", {"image": image}, values))
    if not entries:
        raise DatasetError(f"{file} lists no images")
    fields = [make_field("image", "image"), make_field("label", "int"), make_field("path", "text")]
    return Source(fields, entries, len(entries))
