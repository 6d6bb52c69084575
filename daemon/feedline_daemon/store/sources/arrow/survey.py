"""What a column's type leaves open, and only its values show."""

from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from feedline_daemon.common.image_signatures import is_image
from feedline_daemon.common.image_suffixes import IMAGE_SUFFIXES

from .column_types import is_file, is_list
from .values import bytes_and_paths

_FILES_TO_JUDGE_BY = 8


@dataclass
class Survey:
    nulls: int = 0
    # As a message names it.
    first_null: str = ""
    least: int = 0
    greatest: int = 0
    # For each depth of lists, the least and the greatest length.
    lengths: dict[int, tuple[int, int]] = field(default_factory=dict)
    has_null_lists: bool = False
    has_null_items: bool = False
    # For the first few files in it, whether each is an image.
    images: list[bool] = field(default_factory=list)
    has_bytes: bool = False

    def add(self, array: pa.Array, file: Path, first_row: int) -> None:
        if array.null_count and not self.nulls:
            self.first_null = f"{file}, row {first_row + pc.index(array.is_null(), True).as_py()}"
        self.nulls += array.null_count
        if pa.types.is_integer(array.type) and array.null_count < len(array):
            least, greatest = pc.min_max(array).as_py().values()
            self.least, self.greatest = min(self.least, least), max(self.greatest, greatest)
        depth = 0
        while is_list(array.type) and len(array):
            self.has_null_lists |= bool(depth and array.null_count)
            least, greatest = pc.min_max(pc.list_value_length(array).fill_null(0)).as_py().values()
            known = self.lengths.get(depth, (least, greatest))
            self.lengths[depth] = min(known[0], least), max(known[1], greatest)
            array, depth = array.flatten(), depth + 1
        self.has_null_items |= bool(depth and array.null_count)

    @property
    def wants_files(self) -> bool:
        return len(self.images) < _FILES_TO_JUDGE_BY

    def add_files(self, array: pa.Array) -> None:
        array = array.flatten() if is_list(array.type) else array
        if not is_file(array.type):
            return
        data, paths = bytes_and_paths(array)
        for content, path in zip(data, paths, strict=True):
            if not self.wants_files:
                return
            if content.is_valid and content.as_buffer().size:
                self.images.append(is_image(content.as_buffer()[:64].to_pybytes()))
                self.has_bytes = True
            elif path.is_valid:
                self.images.append(Path(path.as_py()).suffix.lower() in IMAGE_SUFFIXES)
