"""What archives and tables share: checks of their names, and the way out for those that cannot be served."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from feedline import DatasetError
from feedline_daemon.common.file_kinds import HEAD_BYTES

_SPLIT = re.compile(r"(?<![a-z])(train|training|val|valid|validation|dev|test)(?![a-z])")
_NUMBERED = re.compile(r"(.*-)(\d{5})(-of-(\d{5})\D.*)")


def head_of(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            return stream.read(HEAD_BYTES)
    except OSError as error:
        raise DatasetError(f"cannot read {file}: {error.strerror}") from None


def needs_packing(file: Path, cause: str, command: str, source: Path) -> DatasetError:
    return DatasetError(
        f"{file} {cause}, so it cannot be served in place; pack it into a new folder OUT with "
        f"`feedline pack {command} {shlex.quote(str(source))} OUT`"
    )


def naming_notes(files: Sequence[Path]) -> list[str]:
    """On files whose names say that they do not belong together."""
    return _split_notes(files) + _leftover_notes(files)


def _leftover_notes(files: Sequence[Path]) -> list[str]:
    """Saving again into another number of files leaves the earlier ones."""
    firsts: dict[tuple[Path, str], re.Match[str]] = {}
    for file in files:
        named = _NUMBERED.fullmatch(file.name)
        if named and (first := firsts.setdefault((file.parent, named[1]), named))[4] != named[4]:
            return [
                f"{first[0]} and {named[0]} are named like two versions of the same files, so records may "
                f"come twice; a pattern such as '*-of-{first[4]}*' takes one"
            ]
    return []


def _split_notes(files: Sequence[Path]) -> list[str]:
    """Training on the test set is a mistake that nothing else would show."""
    splits = {named[-1]: file for file in reversed(files) if (named := _SPLIT.findall(file.stem.lower()))}
    if len(splits) < 2:
        return []
    first, second = sorted(splits.values())[:2]
    return [
        f"{first.name} and {second.name} are named like different splits, and are taken as one dataset; "
        f"a pattern such as '*{min(splits, key=lambda split: split != 'train')}*{first.suffix}' takes one"
    ]


def refuse_gaps(files: Sequence[Path]) -> None:
    """For the whole of a folder whose files are named as in train-00002-of-00004.parquet."""
    numbers: dict[tuple[str, int], dict[int, Path]] = {}
    for file in files:
        if named := _NUMBERED.fullmatch(file.name):
            numbers.setdefault((named[1], int(named[4])), {})[int(named[2])] = file
    for (prefix, count), present in numbers.items():
        if len(present) < count:
            first = int(count in present)  # some writers count from 1
            lacking = next(number for number in range(first, count + 1) if number not in present)
            some = next(iter(present.values()))
            raise DatasetError(
                f"{some.parent} lacks {prefix}{lacking:05}-of-{count:05}{some.suffix}; fetch it, or take the "
                f"files that are there with the pattern {shlex.quote(f'{some.parent}/*{some.suffix}')}"
            )
