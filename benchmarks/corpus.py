"""The same records in each form that a contestant reads: files, a Caffe LMDB and a feedline dataset."""

import hashlib
import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import lmdb

from . import BenchmarkError, processes

_JPEG_MAGIC = b"\xff\xd8\xff"
_RECORDS_A_TRANSACTION = 512
_VARINT_BYTES = 5


@dataclass(frozen=True)
class Corpus:
    """A record's label is its number, so the labels show which records were delivered."""

    root: Path
    records: int

    @property
    def dataset(self) -> Path:
        return self.root / "dataset"

    @property
    def database(self) -> Path:
        return self.root / "lmdb"

    @property
    def pixels(self) -> Path:
        """Only a corpus of raw images has this array, and it has no files or database."""
        return self.root / "pixels.npy"

    @property
    def beton(self) -> Path:
        """Written when FFCV first needs it."""
        return self.root / "records.beton"

    @property
    def cache_setting(self) -> dict[str, str]:
        """Keeps feedline's index of the database with the records."""
        return {"FEEDLINE_CACHE": str(self.root / "cache")}

    def warm(self, storage: str) -> None:
        """Read a contestant's files into the page cache, which some machines empty of what lies unused."""
        places = {
            "packed": [self.dataset],
            "lmdb": [self.database, self.root / "cache"],
            "files": [self.root / "files"],
            "memory": [],
        }
        room = bytearray(1 << 20)
        for place in places.get(storage, [self.beton]):
            for path in filter(Path.is_file, [place, *place.rglob("*")]):
                with path.open("rb", buffering=0) as file:
                    while file.readinto(room):
                        pass

    def file(self, record: int) -> str:
        return f"{self.root}/files/{record:08d}.jpg"

    def key(self, record: int) -> bytes:
        return b"%08d" % record


def _varint(value: int) -> bytes:
    """Padded to a fixed width, so that a reader finds the JPEG without parsing."""
    *low, high = (value >> 7 * place & 0x7F for place in range(_VARINT_BYTES))
    return bytes([*(digit | 0x80 for digit in low), high])


def _datum_header(label: int, jpeg_bytes: int) -> bytes:
    """The start of Caffe's Datum, which DALI reads: `label`, `encoded`, then the length of `data`."""
    return b"\x28" + _varint(label) + b"\x38\x01\x22" + _varint(jpeg_bytes)


DATUM_HEADER_BYTES = len(_datum_header(0, 0))


def _is_jpeg(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_JPEG_MAGIC)) == _JPEG_MAGIC


def find_photos(folder: Path, limit: int) -> list[Path]:
    """At most `limit` JPEGs, spread evenly over the folder's sorted paths."""
    files = sorted(path for path in folder.rglob("[!.]*") if path.is_file())
    photos = [path for path in files if _is_jpeg(path)]
    if not photos:
        raise BenchmarkError(f"there are no JPEGs in {folder}")
    count = min(limit, len(photos))
    return [photos[number * len(photos) // count] for number in range(count)]


def fingerprint(photos: list[Path]) -> str:
    digest = hashlib.sha256()
    for photo in photos:
        digest.update(photo.read_bytes())
    return digest.hexdigest()[:12]


def prepare(photos: list[Path], records: int, work: Path, deadline: float) -> Corpus:
    """Repeat the photos to `records` separate copies under `work`, unless an earlier run left them there."""
    corpus = Corpus(work.resolve() / f"corpus-{records}-{fingerprint(photos)}", records)
    # Packing comes last and is atomic, so the dataset's presence vouches for the rest.
    if not corpus.dataset.exists():
        shutil.rmtree(corpus.root, ignore_errors=True)
        _write_copies(photos, corpus)
        pack(map(corpus.file, range(records)), corpus.root / "list.txt", corpus.dataset, deadline)
    processes.feedline(["index", corpus.database], deadline, os.environ | corpus.cache_setting)
    return corpus


def _write_copies(photos: list[Path], corpus: Corpus) -> None:
    Path(corpus.file(0)).parent.mkdir(parents=True)
    with lmdb.open(str(corpus.database), map_size=1 << 40) as database:
        for first in range(0, corpus.records, _RECORDS_A_TRANSACTION):
            with database.begin(write=True) as transaction:
                for record in range(first, min(first + _RECORDS_A_TRANSACTION, corpus.records)):
                    jpeg = photos[record % len(photos)].read_bytes()
                    Path(corpus.file(record)).write_bytes(jpeg)
                    transaction.put(corpus.key(record), _datum_header(record, len(jpeg)) + jpeg, append=True)


def pack(files: Iterable[Path | str], listing: Path, dataset: Path, deadline: float) -> None:
    """Each file's label is its number."""
    listing.write_text("".join(f"{file} {record}\n" for record, file in enumerate(files)))
    processes.feedline(["pack", "list", listing, dataset], deadline)
