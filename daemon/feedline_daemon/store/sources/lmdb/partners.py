"""Masks or targets in a database of their own, under the keys of their images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xxhash

from feedline import DatasetError

from ..listing import PartnerFiles
from ..options import SourceOptions
from ..pairing import key_stem, pair, partner_field
from ..records import ABSENT, Ranges
from .database import Database
from .recognition import recognise


def key_texts(keys: Sequence[bytes]) -> list[str]:
    return [key.decode(errors="backslashreplace") for key in keys]


class PartnerDatabase:
    """`images` are the keys of the source's own records."""

    def __init__(
        self, part: PartnerFiles, file: Path, database: Database, images: list[str], options: SourceOptions
    ) -> None:
        self._number, self._file, self._database = part.first, file, database
        try:
            layout, self._keys = recognise(database, SourceOptions())
        except DatasetError as error:
            raise DatasetError(f"its {part.role}s, {file}: {error}") from None
        if layout.options.layout != "images":
            raise DatasetError(
                f"its {part.role}s, {file}, have the layout {layout.options.layout}, and each value must "
                "be an image file; write both into one dataset with feedline_daemon.DatasetWriter"
            )
        self.field = partner_field(part.role)
        self.pairing = pair(part.role, images, key_texts(self._keys), options, key_stem)

    def ranges(self, images: np.ndarray) -> Ranges:
        """For these positions among the images."""
        keys = [self._keys[position] for position in self.pairing.partners[images].tolist()]
        values, offsets = zip(*map(self._database.locate, keys), strict=True)
        return Ranges(
            self._number,
            offsets,
            [len(value) or ABSENT for value in values],
            self.field,
            checksums=np.array(list(map(xxhash.xxh3_64_intdigest, values)), np.uint64),
            causes={
                row: f"its {self.field.name} in {self._file} is empty"
                for row, v in enumerate(values)
                if not v
            },
        )
