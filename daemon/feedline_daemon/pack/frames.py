"""Folders of frames: each folder of images is a sequence."""

import re
from collections import Counter
from pathlib import Path

from .folder import find_images, source_of_images
from .source import Source, SourceSequences


def _natural(name: str) -> tuple[list[str | int], str]:
    """Puts 2.png before 10.png."""
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"([0-9]+)", name))], name


def _place(path: str) -> tuple:
    *folders, file = map(_natural, path.split("/"))
    return folders, file


def read_frames(folder: Path, classes: list[str] | None = None) -> Source:
    """There are labels where the sequences lie in class folders: class/sequence/frame."""
    paths, notes = find_images(folder)
    paths.sort(key=_place)
    source = source_of_images(folder, paths, notes, classes, depth=2)
    source.sequences = SourceSequences.of_lengths(Counter(path.rpartition("/")[0] or "." for path in paths))
    return source
