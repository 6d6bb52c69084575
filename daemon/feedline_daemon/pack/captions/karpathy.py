"""Karpathy-split JSON: `images`, each with its split and its `sentences`."""

from pathlib import Path
from typing import Any

import msgspec

from .captioned import Caption, CaptionedImage, locate
from .documents import ImageId, conform
from .vocabulary import split_words


class _Sentence(msgspec.Struct):
    raw: str | None = None
    tokens: list[str] | None = None

    def caption(self) -> Caption:
        words = [token for token in self.tokens or () if token.strip()] or split_words(self.raw or "")
        return Caption(self.raw or " ".join(words), words)


class _Image(msgspec.Struct):
    filename: str
    split: str
    sentences: list[_Sentence] | None = None
    filepath: str | None = None
    cocoid: ImageId | None = None
    imgid: ImageId | None = None


class _Document(msgspec.Struct):
    images: list[_Image]


def read_karpathy(file: Path, document: Any, root: Path) -> list[CaptionedImage]:
    images = []
    for place, image in enumerate(conform(file, document, _Document, "Karpathy-split JSON").images):
        path, found = locate(root, image.filename, [image.filepath or ""])
        # COCO's evaluation knows an image by its `cocoid`.
        image_id = next(known for known in (image.cocoid, image.imgid, place) if known is not None)
        captions = [sentence.caption() for sentence in image.sentences or ()]
        origin = f"{file}, images[{place}] ({image.filename})"
        images.append(CaptionedImage(origin, image_id, path, image.split.strip(), captions, found))
    return images
