"""Grouping an archive's members into samples, as the webdataset library does."""

import contextlib
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from feedline import DatasetError
from feedline_daemon.common.terminal import as_utf8

from .archive import open_archive

MAX_EXTENSIONS = 256
_KEYS_TO_REMEMBER = 1 << 16


class Part(NamedTuple):
    """One member of a sample, with as much of its data as was asked for."""

    offset: int
    size: int
    data: bytes


@dataclass(slots=True)
class Sample:
    key: str
    # Where its first header begins.
    start: int
    # By extension, in lower case.
    parts: dict[str, Part] = field(default_factory=dict)
    fault: str | None = None


def too_many_extensions(file: Path, key: str, extension: str) -> DatasetError:
    return DatasetError(
        f"{file} is no WebDataset: all after a name's first dot is a field, as in {f'{key}.{extension}'!r}, "
        f"which gives more than {MAX_EXTENSIONS} fields; unpack it, and serve the folder"
    )


def _key_and_extension(name: str) -> tuple[str, str] | None:
    """None for what belongs to no sample: hidden files, such as macOS adds, and `__metadata__`."""
    stem, dot, extension = name[name.rfind("/") + 1 :].partition(".")
    if not (stem and dot) or (name.startswith("__") and name.partition("/")[0].endswith("__")):
        return None
    return name[: -len(extension) - 1], extension.lower()


def read_samples(
    file: Path, wanted: Callable[[str, int], int], start: int = 0
) -> Generator[Sample, None, None]:
    """`wanted` says how many bytes to read of a member with this extension and size."""
    # A key may come again as another sample. With none of the same extensions, it is the rest of the first.
    earlier: dict[str, tuple[str, ...]] = {}
    with contextlib.closing(_runs_of_one_key(file, wanted, start)) as samples:
        for sample in samples:
            if (extensions := earlier.get(sample.key)) and sample.parts.keys().isdisjoint(extensions):
                one, other = (f"{sample.key}.{next(iter(each))}" for each in (extensions, sample.parts))
                raise DatasetError(
                    f"{file} has {one!r} and {other!r} apart, and the members of a sample must be "
                    "neighbours; write it again, as with `tar --sort=name`"
                )
            if len(earlier) < _KEYS_TO_REMEMBER:
                earlier[sample.key] = tuple(sample.parts)
            yield sample


def _runs_of_one_key(
    file: Path, wanted: Callable[[str, int], int], start: int
) -> Generator[Sample, None, None]:
    sample = None
    with open_archive(file) as archive:
        for member in archive.members(start):
            if not (named := _key_and_extension(name := as_utf8(member.name))):
                continue
            key, extension = named
            if sample is None or key != sample.key:
                if sample:
                    yield sample
                sample = Sample(key, member.start)
            if extension in sample.parts:
                sample.fault = f"it has two members named {name!r}"
            elif len(sample.parts) == MAX_EXTENSIONS:
                raise too_many_extensions(file, key, extension)
            if member.is_link:  # to pass over it would lose an image, or empty a caption
                sample.fault = f"{name!r} is a link; write the archive with `tar -h --hard-dereference`"
            data = archive.read(min(member.size, wanted(extension, member.size)))
            sample.parts[extension] = Part(member.offset, member.size, data)
    if sample:
        yield sample
