"""The files that a command's SRC... stands for."""

from collections.abc import Callable, Sequence
from pathlib import Path

from feedline import DatasetError
from feedline_daemon.store.sources.patterns import expand


def files_of(paths: Sequence[Path], find: Callable[[Path], list[Path]], kind: str) -> list[Path]:
    """`find` goes by names. A file that is named itself is taken whatever it is called."""
    files: list[Path] = []
    for path in paths:
        try:
            found = find(path) or [file for file in expand(path) if file.is_file()]
            if not found and not path.exists():
                raise DatasetError(f"{path} does not exist")
            if not found:
                inner = min(path.glob(f"*/*{kind}"), default=None)
                hint = f"; name the folder that has them, such as {inner.parent}" if inner else ""
                raise DatasetError(f"{path} has no {kind} files{hint}")
        except OSError as error:
            raise DatasetError(f"cannot read {path}: {error.strerror}") from None
        files += found
    return files
