"""One Arrow or Parquet file, as checked batches of rows."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from feedline import DatasetError
from feedline_daemon.common.file_kinds import refuse_known_kind

from ..file_sets import head_of
from .files import PARQUET

_RANDOM_ACCESS = b"ARROW1"
_NEXT_MESSAGE = b"\xff\xff\xff\xff"
_END_OF_STREAM = _NEXT_MESSAGE + bytes(4)
_PARQUET_ROWS = 128
_PARQUET_ROWS_OF_SOME = 8192
_PARQUET_BUFFER = 4 << 20


@contextlib.contextmanager
def reading(file: Path) -> Iterator[None]:
    """pyarrow raises all of these for a damaged file."""
    try:
        yield
    except DatasetError:
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError, MemoryError, RecursionError) as error:
        cause = " ".join(str(error).split())[:300] or type(error).__name__
        raise DatasetError(f"{file} is damaged, or holds what cannot be read: {cause}") from None


class TableFile:
    """Use it within `reading`. An Arrow file is mapped, so only what is looked at is read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        head = head_of(path)
        magic = next(
            (each for each in (PARQUET, _RANDOM_ACCESS, _NEXT_MESSAGE) if head.startswith(each)), None
        )
        if magic is None:
            refuse_known_kind(path, head, "an Arrow or Parquet file")
            raise DatasetError(f"{path} is {'neither an Arrow nor a Parquet file' if head else 'empty'}")
        with pa.memory_map(bytes(path)) as mapping:
            self._whole = mapping.read_buffer()
        # A stream that ends between two batches would read as a shorter one.
        end = _END_OF_STREAM if magic == _NEXT_MESSAGE else magic
        if self._whole.size <= len(end) or self._whole[-len(end) :].to_pybytes() != end:
            raise DatasetError(f"{path} is cut off; copy or download it again")
        self._magic = magic
        self.schema = self._parquet().schema_arrow if magic == PARQUET else self._arrow(self._whole).schema

    def _parquet(self) -> pq.ParquetFile:
        source = pa.OSFile(bytes(self.path))
        return pq.ParquetFile(
            source, buffer_size=_PARQUET_BUFFER, pre_buffer=False, page_checksum_verification=True
        )

    def _arrow(
        self, source: pa.Buffer | pa.BufferReader
    ) -> pa.ipc.RecordBatchFileReader | pa.ipc.RecordBatchStreamReader:
        opener = pa.ipc.open_file if self._magic == _RANDOM_ACCESS else pa.ipc.open_stream
        return opener(source, options=pa.ipc.IpcReadOptions(use_threads=False))

    def offset_of(self, buffer: pa.Buffer) -> int | None:
        """None unless its bytes lie in the file as they are."""
        offset = buffer.address - self._whole.address
        return offset if 0 <= offset <= self._whole.size - buffer.size else None

    def batches(self, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        """With at least those of `columns` that the file has."""
        for batch in self._unchecked_batches(columns):
            batch.validate(full=True)
            if batch.num_rows:
                yield batch

    def _unchecked_batches(self, columns: list[str] | None) -> Iterator[pa.RecordBatch]:
        if self._magic == PARQUET:
            parquet, rows = self._parquet(), _PARQUET_ROWS if columns is None else _PARQUET_ROWS_OF_SOME
            # One at a time, or pyarrow holds on to what it has read.
            for group in range(parquet.num_row_groups):
                yield from parquet.iter_batches(rows, [group], columns, use_threads=False)
            return
        reader = self._arrow(source := pa.BufferReader(self._whole))
        is_stream = self._magic == _NEXT_MESSAGE
        for batch in reader if is_stream else map(reader.get_batch, range(reader.num_record_batches)):
            if batch.num_rows > max(1 << 20, 8 * self._whole.size):
                raise ValueError(f"a batch claims {batch.num_rows:,} rows")
            yield batch
        if is_stream and source.tell() < self._whole.size:
            raise ValueError("its rows end, and the file goes on")
