"""A folder of images, with a class for each subfolder."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import cv2

from feedline import DatasetError

from ..store.fields import make_field
from .source import Entry, Source
from .suffixes import IMAGE_SUFFIXES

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
    """A file that is named as an image counts as one, so that it is an error if it is not."""
    if os.path.splitext(path)[1].lower() in IMAGE_SUFFIXES:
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


def _class_name(folder_name: str) -> str:
    """In one spelling, since macOS has another for accents."""
    return unicodedata.normalize("NFC", os.fsencode(folder_name).decode(errors="backslashreplace"))


def read_folder(folder: Path, classes: list[str] | None = None) -> Source:
    """Without subfolders of images there are no labels."""
    return source_of_images(folder, *find_images(folder), classes, depth=1)


def source_of_images(
    folder: Path, paths: list[str], notes: list[str], classes: list[str] | None, *, depth: int
) -> Source:
    """The top folder of an image is its class, if the image lies at least `depth` folders down."""
    used = {_class_name(path.partition("/")[0]) for path in paths if path.count("/") >= depth}
    if used and not classes:
        # An empty subfolder keeps its number, so that the folders of train and validation agree.
        classes = sorted({_class_name(item.name) for item in _listing(str(folder)) if item.is_dir()})
        notes += [f"the class {name} has no images" for name in classes if name not in used]
    labels = {name: number for number, name in enumerate(classes or ())}

    def entry(place: int) -> Entry:
        path = paths[place]
        file, name = os.path.join(folder, path), path.partition("/")[0]
        label, fault = labels.get(_class_name(name)), None
        if labels and "/" not in path:
            fault = "it lies beside the class folders, not in one"
        elif labels and path.count("/") < depth:
            fault = "it is not in a sequence's folder within a class folder"
        elif labels and label is None:
            fault = f"{name!r} is not a class of --classes-from"
        return Entry(file, {"image": file}, {"path": path, "label": label}, fault)

    fields = [
        make_field("image", "image"),
        *[make_field("label", "int")] * bool(labels),
        make_field("path", "text"),
    ]
    source = Source(fields, len(paths), lambda order: map(entry, order), classes, folder=folder, notes=notes)
    source.first_fault = next((each for each in map(entry, range(len(paths))) if each.fault), None)
    return source
