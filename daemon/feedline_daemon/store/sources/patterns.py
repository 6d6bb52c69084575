"""The files that a path stands for: itself, those of a folder, or those of a glob or of {000..331}."""

import glob
import itertools
import math
import os
import re
from pathlib import Path

from feedline import DatasetError

from .folder_images import shows_images

_MOST_NAMES = 1_000_000
_BRACES = re.compile(r"\{(\d{1,18}\.\.\d{1,18}|[^{},]*(?:,[^{},]*)+)\}")
_WILDCARD = re.compile(r"[*?]|\[.+\]")


def _split(path: Path) -> tuple[Path, str]:
    """The last folder on its way that exists, whose name is never a pattern, and the rest."""
    folder = next(filter(os.path.isdir, path.absolute().parents))
    return folder.resolve(), str(path.absolute().relative_to(folder))


def is_pattern(path: Path) -> bool:
    if os.path.lexists(path):
        return False
    rest = _split(path)[1]
    return bool(_BRACES.search(rest) or _WILDCARD.search(rest))


def real_path(path: Path) -> Path:
    """A file keeps its name, since a link's target may have none that tells its format."""
    return path.resolve() if path.is_dir() else Path(*_split(path))


def _choices(inside: str) -> list[str]:
    if "," in inside:
        return inside.split(",")
    first, last = inside.split("..")
    is_padded = any(len(end) > 1 and end[0] == "0" for end in (first, last))
    width, step = max(len(first), len(last)) * is_padded, 1 if int(first) <= int(last) else -1
    numbers = range(int(first), int(last) + step, step)[: _MOST_NAMES + 1]
    return [str(number).zfill(width) for number in numbers]


def _without_braces(pattern: str) -> list[str]:
    pieces = []
    for odd, piece in enumerate(_BRACES.split(pattern)):
        pieces.append(_choices(piece) if odd % 2 else [piece])
        if math.prod(map(len, pieces)) > _MOST_NAMES:
            raise DatasetError(f"{pattern} stands for more than {_MOST_NAMES:,} names")
    return list(map("".join, itertools.product(*pieces)))


def expand(path: Path) -> list[Path]:
    """Braces keep their order, and each name that they spell out must exist. A glob's matches are sorted."""
    if not is_pattern(path):
        return [real_path(path)] if path.exists() else []
    folder, pattern = _split(path)
    found: list[Path] = []
    for name in _without_braces(pattern):
        if (folder / name).exists():
            found.append(folder / name)
        elif not _WILDCARD.search(name):
            raise DatasetError(f"{folder / name} does not exist, and {path} names it")
        elif matches := sorted(glob.glob(name, root_dir=folder, recursive=True)):
            found += (folder / match for match in matches)
        else:
            raise DatasetError(f"no file matches {folder / name}")
    return list(dict.fromkeys(found))


def files_named(path: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Those with one of these lower-case endings. Among images, or beside an LMDB, they are strays."""

    def is_wanted(name: str) -> bool:
        return name.lower().endswith(suffixes)

    if not path.is_dir():
        return [file for file in expand(path) if is_wanted(file.name) and not file.is_dir()]
    if (path / "data.mdb").exists() or shows_images(folder := path.resolve()):
        return []
    names = sorted(name for name in os.listdir(folder) if name[0] != "." and is_wanted(name))
    return [folder / name for name in names if not (folder / name).is_dir()]
