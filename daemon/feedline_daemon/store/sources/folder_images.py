"""Telling whether a folder is one of images, and which of its files are."""

import contextlib
import itertools
import os
import re
from pathlib import Path

import numpy as np

from feedline import DatasetError
from feedline_daemon.common.file_kinds import refuse_known_file
from feedline_daemon.common.image_signatures import DECODED, format_of
from feedline_daemon.common.image_suffixes import IMAGE_SUFFIXES

from .folder_walk import glance_at
from .listing import Listing

_FILES_TO_JUDGE_BY = 20
_DEPTH_AT_A_GLANCE = 3
_ANNOTATION_SUFFIXES = {".txt", ".json", ".xml"}
_OTHER_ENDING = re.compile(
    b"\0"
    + b"".join(
        rb"(?<!\.(?i:%s)\0)" % "|".join(suffix[1:] for suffix in alike).encode()
        for _, alike in itertools.groupby(sorted(IMAGE_SUFFIXES, key=len), len)
    )
)


def _are_mostly_images(names: list[str]) -> bool:
    """Captions and annotations, which each image may have beside it, do not count."""
    suffixes = [os.path.splitext(name)[1].lower() for name in names]
    counted = [suffix in IMAGE_SUFFIXES for suffix in suffixes if suffix not in _ANNOTATION_SUFFIXES]
    return sum(counted) * 2 > len(counted)


def _leads_to_images(folder: Path) -> bool:
    """In itself, or a few folders down, through the first of each."""
    with contextlib.suppress(DatasetError, ValueError):
        for _ in range(_DEPTH_AT_A_GLANCE):
            files, folders = glance_at(folder)
            if _are_mostly_images(files):
                return True
            folder /= min(folders)
    return False


def shows_images(folder: Path) -> bool:
    """Whether images outnumber the other files in it, or below each of two of its first subfolders."""
    files, folders = glance_at(folder)
    with_images = filter(_leads_to_images, (folder / name for name in folders[:_FILES_TO_JUDGE_BY]))
    return _are_mostly_images(files) or len(list(itertools.islice(with_images, 2))) == 2


def _holds_image(file: Path) -> bool:
    if not (os.path.isfile(file) and os.access(file, os.R_OK)):
        return False
    with file.open("rb") as opened:
        return format_of(opened.read(64)) in (*DECODED, "Radiance HDR", "PAM", "PFM")


def pick_images(files: Listing) -> tuple[np.ndarray, list[str]]:
    """The numbers of the images, and notes on what else is there.

    A file that is named as an image counts as one, so that it is an error if it is not.
    """
    ends = np.fromiter((match.end() for match in _OTHER_ENDING.finditer(files.names)), np.int64)
    others = [n for n in (np.searchsorted(files.edges, ends) - 1).tolist() if not _holds_image(files[n])]
    if len(others) == len(files):
        folder = os.fsdecode(files.root)
        for number in others[:_FILES_TO_JUDGE_BY]:
            refuse_known_file(files[number], f"an image, and {folder} has no images")
        held = f"only {len(others):,} other file(s), such as {files.name(0)}" if others else "no files"
        raise DatasetError(f"there are no images in {folder}: it holds {held}")
    images = np.delete(np.arange(len(files)), others)
    if not others:
        return images, []
    return images, [f"ignored {len(others):,} file(s) that are not images, such as {files.name(others[0])}"]
