"""COCO's JSON: `images`, and `annotations` that point at them."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import msgspec

from feedline import DatasetError

from .captioned import Caption, CaptionedImage, locate
from .documents import ImageId, conform
from .vocabulary import split_words

_SPLIT_IN_NAME = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?\d*(?![a-z])", re.IGNORECASE)


class _Image(msgspec.Struct):
    id: ImageId
    file_name: str
    coco_url: str | None = None


class _Annotation(msgspec.Struct):
    image_id: ImageId
    caption: str | None


class _Document(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation]


def read_coco(
    file: Path, document: Any, root: Path, split: str | None, notes: list[str]
) -> list[CaptionedImage]:
    coco = conform(file, document, _Document, "COCO caption JSON")
    named = _SPLIT_IN_NAME.search(file.stem)
    if split is None:
        split = named[1].lower() if named else "train"
        notes.append(f"the images of {file} are in the split {split!r}; --split names another")
    captions: dict[int, list[Caption]] = defaultdict(list)
    for annotation in coco.annotations:
        text = annotation.caption or ""
        captions[annotation.image_id].append(Caption(text, split_words(text)))

    images: list[CaptionedImage] = []
    places: dict[int, int] = {}
    for place, image in enumerate(coco.images):
        if places.setdefault(image.id, place) != place:
            raise DatasetError(
                f"{file}: images[{places[image.id]}] and images[{place}] both have the id {image.id}, "
                "so their captions cannot be told apart; give each an id of its own"
            )
        # COCO's archives unpack into folders such as val2017, which `file_name` leaves out.
        folders = (image.coco_url or "").split("/")[-2:-1] + ([named[0]] if named else [])
        path, found = locate(root, image.file_name, ["", *folders])
        origin = f"{file}, images[{place}] ({image.file_name})"
        images.append(CaptionedImage(origin, image.id, path, split, captions[image.id], found))

    if strays := [place for place, each in enumerate(coco.annotations) if each.image_id not in places]:
        notes.append(
            f"{file}: captions of images that it does not list are left out: {len(strays):,}, "
            f"from annotations[{strays[0]}] (image_id {coco.annotations[strays[0]].image_id})"
        )
    return images
