"""Which field each extension is. Serving and packing both go by this."""

import contextlib
import itertools
import re
from collections.abc import Sequence
from pathlib import Path

from feedline_daemon.common.image_signatures import is_image
from feedline_daemon.common.image_suffixes import IMAGE_SUFFIXES

from ...schema import Field, make_field
from ..file_sets import naming_notes
from ..format import spread
from . import npy
from .samples import MAX_EXTENSIONS, Part, Sample, read_samples, too_many_extensions

INTEGER = re.compile(rb"(?:\xef\xbb\xbf)?\s*([+-]?\d{1,18})\s*")
KEY = make_field("key", "text")

_FILES_TO_JUDGE_BY = 16
_SAMPLES_TO_JUDGE_BY = 2048
_IMAGES = list(dict.fromkeys(["jpg", "jpeg", "png", "webp", *sorted(each[1:] for each in IMAGE_SUFFIXES)]))
_TEXTS = {"txt", "text", "transcript", "caption", "json", "jsn", "jsonl", "csv", "tsv", "xml", "html", "yaml"}
_INTEGERS = {"cls", "cls2", "class", "label", "count", "index", "inx", "id"}
_RENAMED = {"cls": "label", "txt": "text"}


def _last(extension: str) -> str:
    return extension.rpartition(".")[2]


def _is_text(extension: str) -> bool:
    return _last(extension.removesuffix(".gz")) in _TEXTS


def _holds_images(extension: str, parts: list[Part]) -> bool:
    if _last(extension) in _IMAGES:
        return True
    return not _is_text(extension) and 2 * sum(is_image(part.data) for part in parts) > len(parts)


def _first_samples(files: Sequence[Path]) -> tuple[list[Sample], dict[str, list[Part]]]:
    """With the members of each extension."""
    samples: list[Sample] = []
    seen: dict[str, list[Part]] = {}
    for file in (some := spread(files, _FILES_TO_JUDGE_BY)):
        with contextlib.closing(read_samples(file, lambda *_: npy.HEAD_BYTES)) as of_file:
            for sample in itertools.islice(of_file, _SAMPLES_TO_JUDGE_BY // len(some)):
                samples.append(sample)
                for extension, part in sample.parts.items():
                    seen.setdefault(extension, []).append(part)
                    if len(seen) > MAX_EXTENSIONS:
                        raise too_many_extensions(file, sample.key, extension)
    return samples, seen


def _of_the_image(samples: list[Sample], seen: dict[str, list[Part]]) -> list[str]:
    """The extensions that `image` may have. A PNG that mostly comes beside a JPEG is a field of its own."""
    if not seen.keys() & _IMAGES:
        others = [extension for extension, parts in seen.items() if _holds_images(extension, parts)]
        return others if len(others) == 1 else []
    chosen: list[str] = []
    for extension in _IMAGES:
        beside = sum(extension in each.parts and not each.parts.keys().isdisjoint(chosen) for each in samples)
        if not beside or 2 * beside < len(seen[extension]):
            chosen.append(extension)
    return chosen


def _array_field(name: str, parts: list[Part], *, is_optional: bool) -> Field | None:
    headers = [header for part in parts if (header := npy.header_of(part.data, part.size))]
    forms = {(each.dtype.newbyteorder("<"), len(each.shape), each.shape[1:]) for each in headers}
    if len(forms) != 1 or 2 * len(headers) < len(parts):
        return None
    dtype, shape = headers[0].dtype, headers[0].shape
    if not shape:
        return None if dtype.kind == "c" else make_field(name, "float" if dtype.kind == "f" else "int")
    varies = is_optional or not shape[0] or any(each.shape != shape for each in headers)
    return make_field(name, "array", dtype=dtype, shape=(None, *shape[1:]) if varies else shape)


class Members:
    """The fields of a set of archives, as the first samples of some of them show them."""

    def __init__(self, files: Sequence[Path]) -> None:
        samples, seen = _first_samples(files)
        self.notes = naming_notes(files)
        # The extensions whose members numpy reads.
        self.arrays: set[str] = set()
        self._of_image = _of_the_image(samples, seen)
        # An extension may not take the name of another field.
        self._taken = {"key", *["image"] * bool(self._of_image)}
        self._taken |= {name for extension, name in _RENAMED.items() if extension in seen or name not in seen}
        self._fields = {
            extension: self._judge(extension, parts, is_optional=len(parts) < len(samples))
            for extension, parts in seen.items()
        }
        self._image = make_field("image", "image")
        others = [field for extension, field in self._fields.items() if extension not in self._of_image]
        self.fields = [*[self._image] * bool(self._of_image), *others, KEY]

    def _judge(self, extension: str, parts: list[Part], *, is_optional: bool) -> Field:
        name = _RENAMED.get(extension, extension)
        if extension in self._taken or (extension in _RENAMED and name not in self._taken):
            name = f"source_{extension}"
        if _holds_images(extension, parts):
            return make_field(name, "image")
        if _last(extension) in _INTEGERS:
            numbers = sum(INTEGER.fullmatch(part.data) is not None for part in parts)
            return make_field(name, "int" if 2 * numbers >= len(parts) else "text")
        if _is_text(extension):
            return make_field(name, "text")
        if _last(extension) == "npy" and parts:
            if field := _array_field(name, parts, is_optional=is_optional):
                self.arrays.add(extension)
                return field
            self.notes.append(
                f"the field {name!r} has each file's bytes, since they are not arrays of numbers that differ "
                "in their first length alone"
            )
        return make_field(name, "array", dtype="u1", shape=(None,))

    def field(self, extension: str) -> Field:
        """For a member that is not the sample's image."""
        if extension not in self._fields:
            self._fields[extension] = self._judge(extension, [], is_optional=True)
        return self._fields[extension]

    def of_sample(self, sample: Sample) -> list[tuple[str, Field]]:
        image = next((extension for extension in self._of_image if extension in sample.parts), None)
        return [(each, self._image if each == image else self.field(each)) for each in sample.parts]
