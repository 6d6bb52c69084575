"""Arrow as a format. Parquet is found too, so that the refusal can name the command that takes it."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from ..file_sets import head_of, needs_packing
from ..format import Found, KeyLister, Scan, SourceFormat
from ..listing import Listing
from ..options import SourceOptions
from ..patterns import real_path
from .files import PARQUET, TableFiles, require_pyarrow, table_files


def _find(path: Path) -> Found | None:
    files = table_files(path)
    return Found(real_path(path), Listing.of(files.data + files.beside)) if files.data else None


@contextlib.contextmanager
def _scan(found: Found, options: SourceOptions, list_keys: KeyLister) -> Iterator[Scan]:
    beside = [file for file in found.files if file.suffix == ".json"]
    files = TableFiles(list(found.files)[: len(found.files) - len(beside)], beside)
    for file in files.data:
        if head_of(file).startswith(PARQUET):
            raise needs_packing(file, "is a Parquet file, whose pages have no offsets", "parquet", found.path)
    require_pyarrow(found.path)
    from .scan import TableScan

    yield TableScan(found, files)


FORMAT = SourceFormat(find=_find, scan=_scan)
