"""A folder of images, with a class for each subfolder."""

import dataclasses
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from feedline_daemon.common.file_kinds import refuse_known_file
from feedline_daemon.store.schema import make_field
from feedline_daemon.store.sources.folder_images import pick_images
from feedline_daemon.store.sources.folder_labels import FolderLabels, has_classes
from feedline_daemon.store.sources.folder_walk import list_folder, subfolders
from feedline_daemon.store.sources.options import SourceOptions
from feedline_daemon.store.sources.pairing import (
    MISSING,
    Pairing,
    check_options,
    pair,
    paired_images,
    partner_field,
)
from feedline_daemon.store.sources.partners import check_apart

from .source import Entry, Source

_SKIP_THEM = " (--unpaired skip leaves out all such images)"


def find_images(folder: Path) -> tuple[list[str], list[str]]:
    """The sorted relative paths of the images, and notes on what else is there."""
    refuse_known_file(folder, "a folder")
    files = list_folder(folder)
    (images, notes), names = pick_images(files), files.all_names()
    return [names[number] for number in images.tolist()], notes


def read_folder(
    folder: Path, classes: list[str] | None = None, options: SourceOptions | None = None
) -> Source:
    """Without subfolders of images there are no labels."""
    check_options(options := (options or SourceOptions()).with_paths(str))
    paths, notes = find_images(folder)
    if options.partners:
        return _source_of_pairs(folder, paths, notes, classes, options)
    return source_of_images(folder, paths, notes, classes, depth=1)


def _source_of_pairs(
    folder: Path, paths: list[str], notes: list[str], classes: list[str] | None, options: SourceOptions
) -> Source:
    partners: list[tuple[Pairing, list[str]]] = []
    for role, where in options.partners.items():
        check_apart(folder.resolve(), role, Path(where).resolve())
        names, _ = find_images(Path(where))
        partners.append((pair(role, paths, names, options), names))
    kept, of_pairs = paired_images([pairing for pairing, _ in partners], paths, options, lets_pass=True)
    # No image lies that deep, so no subfolder is a class.
    depth = 1 if classes or has_classes(paths) else sys.maxsize
    images = source_of_images(folder, [paths[n] for n in kept], notes + of_pairs, classes, depth=depth)

    def entries(order: list[int]) -> Iterator[Entry]:
        for position, entry in zip(kept[order].tolist(), images.entries(order), strict=True):
            files, origin, fault = dict(entry.images), entry.origin, entry.fault
            for pairing, names in partners:
                if (partner := pairing.partners[position]) >= 0:
                    files[pairing.role] = file = os.path.join(options.partners[pairing.role], names[partner])
                    origin += f", with {file}"
                else:
                    fault = fault or pairing.fault(position) + _SKIP_THEM * bool(partner == MISSING)
            yield dataclasses.replace(entry, origin=origin, images=files, fault=fault)

    image, *others = images.fields
    return dataclasses.replace(
        images,
        fields=[image, *map(partner_field, options.partners), *others],
        entries=entries,
        first_fault=next((each for each in entries(list(range(len(kept)))) if each.fault), None),
    )


def source_of_images(
    folder: Path, paths: list[str], notes: list[str], classes: list[str] | None, *, depth: int
) -> Source:
    """The top folder of an image is its class, if the image lies at least `depth` folders down."""
    used = {path.partition("/")[0] for path in paths if path.count("/") >= depth}
    labels = FolderLabels(subfolders(folder), used, classes)
    classes, notes = labels.classes, notes + labels.notes

    def entry(place: int) -> Entry:
        path = paths[place]
        file, name = os.path.join(folder, path), path.partition("/")[0]
        label, fault = labels.of(name), None
        if classes and "/" not in path:
            fault = "it lies beside the class folders, not in one"
        elif classes and path.count("/") < depth:
            fault = "it is not in a sequence's folder within a class folder"
        elif classes and label is None:
            fault = f"{name!r} is not a class of --classes-from"
        return Entry(file, {"image": file}, {"path": path, "label": label}, fault)

    fields = [
        make_field("image", "image"),
        *[make_field("label", "int")] * bool(classes),
        make_field("path", "text"),
    ]
    source = Source(fields, len(paths), lambda order: map(entry, order), classes, folder=folder, notes=notes)
    source.first_fault = next((each for each in map(entry, range(len(paths))) if each.fault), None)
    return source
