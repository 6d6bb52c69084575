"""A folder of images, with a class for each subfolder."""

import os
from collections.abc import Iterator
from pathlib import Path

import cv2

from feedline import DatasetError

from ..store.fields import make_field
from .source import Entry, Source

# A file with one of these endings is meant as an image, so it is an error if it is not one.
_IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".avif", ".heic", ".heif"),
}
_SYSTEM_NAMES = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "__pycache__", "lost+found"}


def _listing(folder: str) -> list[os.DirEntry]:
    try:
        with os.scandir(folder) as found:
            return [item for item in found if item.name[0] != "." and item.name.lower() not in _SYSTEM_NAMES]
    except OSError as error:
        raise DatasetError(f"cannot list the folder {folder}: {error.strerror}") from None


def _files(folder: str, prefix: str = "", above: tuple[str, ...] = ()) -> Iterator[str]:
    """Paths relative to the top. Links are followed, except back to a folder above."""
    if (real := os.path.realpath(folder)) in above:
        return
    for item in _listing(folder):
        if item.is_dir():
            yield from _files(item.path, f"{prefix}{item.name}/", (*above, real))
        else:
            yield prefix + item.name


def _is_image(path: str) -> bool:
    if os.path.splitext(path)[1].lower() in _IMAGE_SUFFIXES:
        return True
    return os.path.isfile(path) and cv2.haveImageReader(os.fsencode(path))  # type: ignore[arg-type]


def find_images(folder: Path) -> tuple[list[str], list[str]]:
    """The sorted relative paths of the images, and notes on what else is there."""
    images: list[str] = []
    others: list[str] = []
    for path in sorted(_files(str(folder))):
        (images if _is_image(os.path.join(folder, path)) else others).append(path)
    if not images:
        raise DatasetError(f"there are no images in {folder}")
    return images, [
        f"ignored {len(others):,} file(s) that are not images, such as {others[0]}"
    ] if others else []


def read_folder(folder: Path) -> Source:
    """Without subfolders of images there are no labels."""
    paths, notes = find_images(folder)
    used = {path.partition("/")[0] for path in paths if "/" in path}
    # An empty subfolder keeps its number, so that the folders of train and validation agree.
    names = sorted(item.name for item in _listing(str(folder)) if item.is_dir()) if used else []
    notes += [f"the class {name} has no images" for name in names if name not in used]
    labels = {name: number for number, name in enumerate(names)}

    def entry(path: str) -> Entry:
        file = os.path.join(folder, path)
        values = {"path": path, "label": labels.get(path.partition("/")[0])}
        stray = bool(names) and "/" not in path
        return Entry(
            file, {"image": file}, values, "it lies beside the class folders, not in one" if stray else None
        )

    fields = [
        make_field("image", "image"),
        *[make_field("label", "int")] * bool(names),
        make_field("path", "text"),
    ]
    classes = [os.fsencode(name).decode(errors="backslashreplace") for name in names]
    return Source(fields, map(entry, paths), len(paths), classes or None, folder, notes)
