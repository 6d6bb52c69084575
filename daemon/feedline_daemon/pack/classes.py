"""Class names: where their numbers come from, and a note on neighbours that number them otherwise."""

import contextlib
import itertools
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from feedline import DatasetError
from feedline_daemon.common.class_names import class_name, disagreement
from feedline_daemon.store.manifest import MANIFEST_NAME
from feedline_daemon.store.opening import open_store

from .text_files import read_text

_MOST_NEIGHBOURS = 200


def read_classes(path: Path | str) -> list[str]:
    """Those of a dataset, or of a file with a name on each line. Text is a dataset's URL."""
    if isinstance(path, str) or path.is_dir() or not path.exists():
        if not (classes := open_store(path).manifest.classes):
            raise DatasetError(
                f"{path} has no class names; integer labels keep their values without --classes-from"
            )
        return classes
    lines = map(str.strip, read_text(path, "a list of classes").split("\n"))
    names = [class_name(line) for line in lines if line and not line.startswith("# ")]
    if not names:
        raise DatasetError(f"{path} names no classes; write one on each line")
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise DatasetError(f"{path} names the class {twice[0]!r} twice; each needs a name of its own")
    return names


def neighbour_notes(classes: Sequence[str], out: Path) -> list[str]:
    """On a dataset beside `out` that numbers the same classes in another way, as train may beside val."""
    neighbours: list[Path] = []
    with contextlib.suppress(OSError), os.scandir(out.parent) as found:
        neighbours = [Path(item) for item in itertools.islice(found, _MOST_NEIGHBOURS) if item.name[0] != "."]
    for other in sorted(neighbours):
        with contextlib.suppress(OSError, DatasetError):
            if not (other / MANIFEST_NAME).is_file():
                continue
            if differing := disagreement(classes, open_store(other).manifest.classes):
                name, here, there = differing
                return [
                    f"the class {name!r} has the label {here} here, and {there} in {other}; if they belong "
                    "together, pack the one with fewer classes again, with --classes-from the other"
                ]
    return []
