"""One or several caption files as a source to pack."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from feedline import DatasetError, UsageError
from feedline_daemon.common.suggestions import unknown
from feedline_daemon.store.opening import open_store
from feedline_daemon.store.schema import make_field

from ..source import Entry, Source
from . import documents
from .captioned import CaptionedImage
from .coco import read_coco
from .karpathy import read_karpathy
from .prepared import read_prepared
from .vocabulary import SPECIAL_WORDS, Encoder, build_vocabulary

_TRAINING_SPLITS = ("train", "restval")
_DEFAULT_MIN_COUNT = 5
_FIELDS = [
    make_field("image", "image"),
    make_field("id", "int"),
    make_field("path", "text"),
    make_field("split", "text"),
    make_field("captions", "array", dtype="int32", shape=(None,), many=True),
    make_field("references", "text", many=True),
]


@dataclass(frozen=True)
class CaptionOptions:
    root: Path | None = None
    splits: Sequence[str] = ()
    min_count: int | None = None
    max_length: int | None = None
    vocabulary_splits: str | None = None
    vocabulary_from: Path | str | None = None
    images: Path | None = None
    labels: Path | None = None


def _check_options(files: Sequence[Path], options: CaptionOptions) -> None:
    if len(options.splits) not in (0, 1, len(files)):
        raise UsageError(f"give --split once, or once for each file, not {len(options.splits)} times")
    if options.vocabulary_from and (options.min_count or options.vocabulary_splits):
        raise UsageError(
            "--vocabulary-from reuses a vocabulary, so --min-count and --vocabulary-splits have no meaning"
        )
    if (options.images or options.labels) and len(files) > 1:
        raise UsageError("--images and --labels belong to one JSON file; pack each prepared file by itself")


def _form_of(file: Path, document: Any) -> Literal["coco", "karpathy", "prepared"]:
    images = document.get("images") if isinstance(document, dict) else None
    if isinstance(images, list):
        if not images:
            raise DatasetError(f"{file} lists no images")
        if "ix_to_word" in document:
            return "prepared"
        if any(isinstance(image, dict) and "sentences" in image for image in images):
            return "karpathy"
        if "annotations" in document:
            return "coco"
    raise DatasetError(
        f"{file} is no caption file. One is a JSON object with a list `images`, and either `annotations` "
        "(COCO), `sentences` in each image (Karpathy splits) or `ix_to_word` (the prepared form)"
    )


def _read_file(
    file: Path, split: str | None, options: CaptionOptions, notes: list[str]
) -> list[CaptionedImage]:
    document = documents.load(file)
    form = _form_of(file, document)
    if form != "prepared" and (options.images or options.labels):
        raise UsageError(f"{file} has no ix_to_word, so --images and --labels have no meaning for it")
    if form != "coco" and split is not None:
        raise UsageError(f"{file} names each image's split itself; --split is for COCO files")
    folder = file.absolute().parent
    root = options.root or (folder.parent if folder.name == "annotations" else file.parent)
    if form == "prepared":
        notes.append(
            f"the words of {file} get new ids, so a model that was trained on its own does not carry over"
        )
        return read_prepared(file, document, root, options.labels, options.images)
    if form == "karpathy":
        return read_karpathy(file, document, root)
    return read_coco(file, document, root, split, notes)


def _reused_vocabulary(dataset: Path | str) -> list[str]:
    vocabulary = open_store(dataset).manifest.vocabulary
    if not vocabulary or vocabulary[: len(SPECIAL_WORDS)] != SPECIAL_WORDS:
        raise DatasetError(
            f"{dataset} has no vocabulary that begins with {', '.join(SPECIAL_WORDS)}; "
            "--vocabulary-from takes a dataset that `feedline pack captions` made"
        )
    return vocabulary


def _vocabulary_splits(images: Sequence[CaptionedImage], given: str | None) -> Sequence[str]:
    present = sorted({image.split for image in images})
    named = [name.strip() for name in given.split(",")] if given else []
    if missing := [name for name in named if name not in present]:
        raise UsageError(f"--vocabulary-splits: {unknown('split', missing[0], present)}")
    if not named and set(present).isdisjoint(_TRAINING_SPLITS):
        raise UsageError(
            f"no image is in a training split, only in {', '.join(map(repr, present[:20]))}. Reuse the "
            "training set's words with --vocabulary-from DATASET, or name splits with --vocabulary-splits"
        )
    return named or _TRAINING_SPLITS


def _new_vocabulary(sound: Sequence[CaptionedImage], splits: Sequence[str], min_count: int) -> list[str]:
    captions = [caption for image in sound if image.split in splits for caption in image.captions]
    vocabulary = build_vocabulary((word for caption in captions for word in caption.words), min_count)
    if captions and vocabulary == SPECIAL_WORDS:
        raise UsageError(f"no word occurs {min_count} times in the training captions; lower --min-count")
    return vocabulary


def _summary(sound: Sequence[CaptionedImage], encoder: Encoder) -> list[str]:
    splits = Counter(image.split for image in sound)
    captions = [caption.words for image in sound for caption in image.captions if caption.words]
    unknown_share = sum(word not in encoder.ids for words in captions for word in words) / sum(
        map(len, captions)
    )
    notes = [
        "images in each split: " + ", ".join(f"{name} {count:,}" for name, count in splits.most_common(20)),
        f"the vocabulary has {len(encoder.ids):,} words; {unknown_share:.1%} of the text is unknown to it",
    ]
    if encoder.max_length:
        cut = sum(len(words) > encoder.max_length for words in captions)
        notes.append(f"{cut:,} of {len(captions):,} captions are cut to {encoder.max_length} words")
    if wordless := sum(len(image.captions) for image in sound) - len(captions):
        notes.append(f"captions with no word in them are left out: {wordless:,}")
    return notes


def read_captions(files: Sequence[Path], options: CaptionOptions) -> Source:
    _check_options(files, options)
    vocabulary = _reused_vocabulary(options.vocabulary_from) if options.vocabulary_from else None
    notes: list[str] = []
    images: list[CaptionedImage] = []
    for number, file in enumerate(files):
        split = options.splits[number % len(options.splits)] if options.splits else None
        images += _read_file(file, split, options, notes)
    faults = [image.find_fault() for image in images]
    sound = [image for image, fault in zip(images, faults, strict=True) if not fault]
    if vocabulary is None:
        # The prepared form has already given up its rare words.
        min_count = options.min_count or (1 if options.labels or options.images else _DEFAULT_MIN_COUNT)
        vocabulary = _new_vocabulary(sound, _vocabulary_splits(images, options.vocabulary_splits), min_count)
    encoder = Encoder(vocabulary, options.max_length)

    def entry(place: int) -> Entry:
        image = images[place]
        if faults[place]:
            return Entry(image.origin, {}, {}, faults[place])
        captions = [caption for caption in image.captions if caption.words]
        values = {
            "id": image.id,
            "path": image.path,
            "split": image.split,
            "captions": [encoder.encode(caption.words) for caption in captions],
            "references": [caption.text for caption in captions],
        }
        return Entry(image.origin, {"image": image.image() if callable(image.image) else image.image}, values)

    return Source(
        _FIELDS,
        len(images),
        lambda order: map(entry, order),
        vocabulary=vocabulary,
        notes=notes + (_summary(sound, encoder) if sound else []),
        first_fault=next((entry(place) for place, fault in enumerate(faults) if fault), None),
    )
