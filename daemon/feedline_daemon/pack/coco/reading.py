"""A COCO JSON file as a source to pack, with a record for each image."""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from feedline import DatasetError
from feedline_daemon.store.schema import Field, make_field

from ..captions.captioned import locate
from ..source import Entry, Source
from . import categories, objects
from .document import Document, Image, annotation_name, identity, load, parse_annotation


@dataclass
class _Survey:
    """What one pass over the annotations finds. Images and annotations go by their places in the file."""

    by_image: list[list[int]]
    faults: dict[int, str] = field(default_factory=dict)
    segmented: int = 0
    point_counts: set[int] = field(default_factory=set)
    # How many annotations each remark applies to, and the first of them.
    remarks: Counter[str] = field(default_factory=Counter)
    firsts: dict[str, int] = field(default_factory=dict)

    def remark(self, text: str, place: int) -> None:
        self.remarks[text] += 1
        self.firsts.setdefault(text, place)


_UNSEGMENTED = "annotations without a segmentation get an empty mask"


def _image_places(file: Path, images: list[Image]) -> dict[int, int]:
    places: dict[int, int] = {}
    for place, image in enumerate(images):
        if places.setdefault(image.id, place) != place:
            raise DatasetError(
                f"{file}: images[{places[image.id]}] and images[{place}] both have the id {image.id}, "
                "so their objects cannot be told apart; give each an id of its own"
            )
    return places


def _bad_annotation(file: Path, place: int, text: msgspec.Raw, error: Exception) -> tuple[int, str]:
    """Its image's id, and the fault."""
    cause = str(error).replace("`float`, got `null`", "a number, got null, NaN or Infinity")
    known, fault = identity(text), f"{annotation_name(place, text)}: {cause}"
    if known.caption is not None:
        raise DatasetError(f"{file} has captions, not objects; see `feedline pack captions`")
    if known.segments_info is not None:
        raise DatasetError(
            f"{file} is panoptic, with its masks in PNG files; pack an instances file, or write the "
            "segments' ids with feedline_daemon.DatasetWriter"
        )
    if known.image_id is None:
        raise DatasetError(f"{file}, {fault}")
    return known.image_id, fault


def _survey(file: Path, document: Document) -> _Survey:
    places, survey = _image_places(file, document.images), _Survey([[] for _ in document.images])
    point_counts = {category.id: len(category.keypoints or ()) for category in document.categories or ()}
    for place, text in enumerate(document.annotations or ()):
        try:
            objects.check(annotation := parse_annotation(text))
            image_id, fault = annotation.image_id, None
            points, named = len(annotation.keypoints or ()) // 3, point_counts.get(annotation.category_id)
            if points and named and points != named:
                raise ValueError(f"it has {points} keypoints, and its category names {named}")
        except (ValueError, msgspec.DecodeError) as error:
            image_id, fault = _bad_annotation(file, place, text, error)
        if image_id not in places:
            survey.remark("annotations of images that it does not list are left out", place)
        elif fault:
            survey.faults.setdefault(places[image_id], fault)
        else:
            survey.by_image[places[image_id]].append(place)
            survey.segmented += (is_segmented := objects.is_segmented(annotation))
            survey.point_counts.add(points)
            if not is_segmented:
                survey.remark(_UNSEGMENTED, place)
            if oddity := objects.odd_box(annotation, document.images[places[image_id]]):
                survey.remark(oddity, place)
            if point_counts and named is None:
                survey.remark("annotations of a category that it does not list keep their id", place)
    if not survey.segmented:
        del survey.remarks[_UNSEGMENTED]
    return survey


def _fields(has_masks: bool, points: int) -> list[Field]:
    keypoints = make_field("keypoints", "array", dtype=np.float32, shape=(None, points, 3))
    return [
        make_field("image", "image"),
        make_field("image_id", "int"),
        make_field("boxes", "array", dtype=np.float32, shape=(None, 4)).with_role("boxes"),
        make_field("labels", "int", many=True).with_role("objects"),
        make_field("iscrowd", "int", many=True).with_role("objects"),
        *[replace(make_field("masks", "image"), shape=(None,), role="mask")] * has_masks,
        *[keypoints.with_role("keypoints")] * bool(points),
    ]


def _image_file(root: Path, image: Image) -> tuple[str, str | None]:
    """The file, and why it cannot be read. LVIS has only the address, which ends in val2017/NAME."""
    address = (image.coco_url or "").split("/")
    if not (name := image.file_name or address[-1]):
        return "", "it has no file_name"
    _, file = locate(root, name, ["", *address[-2:-1]])
    return file, None if os.path.exists(file) else f"{file} does not exist (--root says where paths start)"


def read_coco(file: Path, root: Path | None) -> Source:
    document, root = load(file), root or file.parent
    if not document.images:
        raise DatasetError(f"{file} lists no images")
    survey, texts = _survey(file, document), document.annotations or []
    has_masks, points = bool(survey.segmented), max(survey.point_counts, default=0)

    def entry(place: int, *, with_objects: bool = True) -> Entry:
        image = document.images[place]
        path, missing = _image_file(root, image)
        size = (image.height, image.width) if image.height and image.width else None
        own = {number: bytes(texts[number]) for number in survey.by_image[place] if with_objects}
        return Entry(
            f"{file}, image {image.id} ({image.file_name or image.coco_url})",
            {"image": path},
            {"image_id": image.id},
            survey.faults.get(place) or missing,
            annotate=objects.Objects(own, size, has_masks, points),
        )

    source = Source(_fields(has_masks, points), len(document.images), lambda order: map(entry, order))
    source.annotated_upright = True
    entries = (entry(place, with_objects=False) for place in range(source.count))
    source.first_fault = next((each for each in entries if each.fault), None)
    for text, count in survey.remarks.items():
        first = annotation_name(survey.firsts[text], texts[survey.firsts[text]])
        source.notes.append(f"{file}: {text}: {count:,}, from {first}")
    _describe_categories(source, document, survey.point_counts - {0})
    return source


def _describe_categories(source: Source, document: Document, point_counts: set[int]) -> None:
    listed = document.categories or []
    source.classes = categories.class_names(listed)
    if listed and source.classes is None:
        source.notes.append("the categories' names are not kept, since their ids are negative or very large")
    if len(point_counts) > 1:
        source.notes.append(f"objects with fewer than {max(point_counts)} keypoints get unlabelled ones")
    if point_counts:
        pairs = categories.keypoint_pairs(listed)
        if pairs and max(map(max, pairs)) < max(point_counts):
            source.keypoint_pairs = pairs
        else:
            source.notes.append(
                "the keypoints' names do not show which are left and right, so give a stream that flips its "
                "keypoint_pairs=; without them, 17 points are taken for COCO's person"
            )
