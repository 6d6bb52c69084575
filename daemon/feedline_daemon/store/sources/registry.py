"""The formats that are served in place, and which of them a path has."""

import contextlib
import difflib
import importlib
import os
import re
from pathlib import Path

from feedline import DatasetError
from feedline_daemon.common.file_kinds import refuse_known_file

from .format import Found, SourceFormat
from .patterns import expand, is_pattern

# For each name, the module whose FORMAT it is. They are asked in turn; the last two take any file or folder.
FORMATS = {
    "list": ".image_list",
    "webdataset": ".webdataset.format",
    "recordio": ".recordio.format",
    "arrow": ".arrow.format",
    "lmdb": ".lmdb.format",
    "folder": ".folder",
}
_MOST_NEIGHBOURS = 10_000
# By now, it may have been made absolute.
_URL = re.compile(r"(?<![^/])(s3|gs|hf|https?|pipe):[^/]*")


def format_named(name: str) -> SourceFormat:
    # On use: a format's libraries can be slow to import, and packed data needs none.
    return importlib.import_module(FORMATS[name], __package__).FORMAT


def _likely_meant(path: Path) -> Path | None:
    """With the first of its names that does not exist put right."""
    with contextlib.suppress(OSError, StopIteration):
        folder = next(filter(os.path.exists, path.parents))
        wrong, *rest = path.relative_to(folder).parts
        names = {name.lower(): name for name in os.listdir(folder)[:_MOST_NEIGHBOURS]}
        for close in difflib.get_close_matches(wrong.lower(), names):
            if (meant := folder.joinpath(names[close], *rest)).exists():
                return meant
    return None


def find_source(path: Path) -> tuple[str, Found]:
    """With the name of its format."""
    if (url := _URL.search(str(path))) and not os.path.lexists(str(path)[: url.end()]):
        raise DatasetError(
            f"{str(path)[url.start() :]} is a URL, and feedline reads only files; download or mount them"
        )
    try:
        for name in FORMATS:
            if found := format_named(name).find(path):
                return name, found
    except OSError as error:
        raise DatasetError(f"cannot read {path}: {error.strerror}") from None
    if is_pattern(path):
        first = expand(path)[0]
        refuse_known_file(first, "one of the files that a pattern can name")
        raise DatasetError(
            f"{path} matches {first}, and a pattern is for .tar, .rec and .arrow files; name one dataset"
        )
    if path.exists():
        raise DatasetError(f"{path} is neither a file nor a folder")
    meant = _likely_meant(path)
    raise DatasetError(f"{path} does not exist" + (f"; did you mean {meant}?" if meant else ""))
