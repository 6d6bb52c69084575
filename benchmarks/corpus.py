"""The same records in each form that a contestant reads: files, a Caffe LMDB, tars and a feedline dataset."""

import hashlib
import io
import os
import shutil
import tarfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import lmdb

from feedline_daemon.store.in_place.seek_files import SeekFiles

from . import BenchmarkError, processes

_JPEG_MAGIC = b"\xff\xd8\xff"
_RECORDS_A_TRANSACTION = 512
_VARINT_BYTES = 5
CLASSES = 1000
TARS = 32


@dataclass(frozen=True)
class Corpus:
    """A record's label is its number, so the labels show which records were delivered.

    feedline gives that number anyway, so its packed JPEGs have a class instead: the number modulo CLASSES.
    """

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
    def annotations(self) -> Path:
        """Only a corpus of objects has COCO's JSON."""
        return self.root / "annotations.json"

    @property
    def beton(self) -> Path:
        """Written when FFCV first needs it."""
        return self.root / "records.beton"

    def source(self, storage: str) -> Path:
        """Only a corpus from `prepare_in_place` has "folder" and "tars", and it has no "files" or "lmdb"."""
        return self.dataset if storage == "packed" else self.root / storage

    def cache(self, storage: str) -> Path:
        """Where feedline keeps its indexes of that source."""
        return self.root / f"{storage}-cache"

    def cache_setting(self, storage: str) -> dict[str, str]:
        return {"FEEDLINE_CACHE": str(self.cache(storage))}

    def seek_indexes(self, storage: str) -> int:
        """How many that cache holds. An entry of one byte says that an image can have none."""
        tables = map(SeekFiles, self.cache(storage).glob("*/"))
        return sum(int((lengths > 1).sum()) for table in tables for lengths in table.index_lengths())

    def warm(self, storage: str) -> None:
        """Read a contestant's files into the page cache, which some machines empty of what lies unused."""
        room, is_ffcv = bytearray(1 << 20), storage.endswith(" cache")
        for place in [self.beton] if is_ffcv else [self.source(storage), self.cache(storage)]:
            for path in filter(Path.is_file, [place, *place.rglob("*")]):
                with path.open("rb", buffering=0) as file:
                    while file.readinto(room):
                        pass

    def file(self, record: int) -> str:
        return f"{self.root}/files/{record:08d}.jpg"

    def companion(self, record: int, suffix: str) -> str:
        """In a dense corpus, the record's mask or target."""
        return f"{self.root}/files/{record:08d}.other.{suffix}"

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


def copy_of(photos: list[Path], record: int) -> bytes:
    image = photos[record % len(photos)].read_bytes()
    return numbered(image, record) if image.startswith(_JPEG_MAGIC) else image


def numbered(jpeg: bytes, record: int) -> bytes:
    """With its number in a comment, since feedline would make one seek index for all equal copies."""
    comment = b"%08d" % record
    return jpeg[:2] + b"\xff\xfe" + (2 + len(comment)).to_bytes(2) + comment + jpeg[2:]


def prepare(photos: list[Path], records: int, work: Path, deadline: float) -> Corpus:
    """Repeat the photos to `records` separate copies under `work`, unless an earlier run left them there."""
    corpus = Corpus(work.resolve() / f"copies-{records}-{fingerprint(photos)}", records)
    # Packing comes last and is atomic, so the dataset's presence vouches for the rest.
    if not corpus.dataset.exists():
        shutil.rmtree(corpus.root, ignore_errors=True)
        _write_copies(photos, corpus)
        pack(map(corpus.file, range(records)), corpus.root / "list.txt", corpus.dataset, deadline)
    return corpus


def index_database(corpus: Corpus, deadline: float) -> None:
    """For feedline to serve the LMDB."""
    processes.feedline(["index", corpus.database], deadline, os.environ | corpus.cache_setting("lmdb"))


def _write_copies(photos: list[Path], corpus: Corpus) -> None:
    Path(corpus.file(0)).parent.mkdir(parents=True)
    with lmdb.open(str(corpus.database), map_size=1 << 40) as database:
        for first in range(0, corpus.records, _RECORDS_A_TRANSACTION):
            with database.begin(write=True) as transaction:
                for record in range(first, min(first + _RECORDS_A_TRANSACTION, corpus.records)):
                    jpeg = copy_of(photos, record)
                    Path(corpus.file(record)).write_bytes(jpeg)
                    transaction.put(corpus.key(record), _datum_header(record, len(jpeg)) + jpeg, append=True)


def prepare_in_place(photos: list[Path], records: int, work: Path, deadline: float) -> Corpus:
    """As `prepare`, but as a folder of class folders and as WebDataset tars, both in the records' order."""
    corpus = Corpus(work.resolve() / f"in-place-{records}-{fingerprint(photos)}", records)
    if corpus.dataset.exists():
        return corpus
    shutil.rmtree(corpus.root, ignore_errors=True)
    corpus.source("tars").mkdir(parents=True)
    files = []
    for number in range(TARS):
        with tarfile.open(corpus.source("tars") / f"{number:03d}.tar", "w") as tar:
            for record in range(number * records // TARS, (number + 1) * records // TARS):
                jpeg, label = copy_of(photos, record), record * CLASSES // records
                files.append(corpus.source("folder") / f"{label:03d}" / f"{record:08d}.jpg")
                files[-1].parent.mkdir(parents=True, exist_ok=True)
                files[-1].write_bytes(jpeg)
                for suffix, content in (("cls", b"%d" % label), ("jpg", jpeg)):
                    member = tarfile.TarInfo(f"{record:08d}.{suffix}")
                    # A fraction gives each member a pax header, as webdataset's writer does.
                    member.size, member.mtime = len(content), 0.5
                    tar.addfile(member, io.BytesIO(content))
    pack(files, corpus.root / "list.txt", corpus.dataset, deadline)
    return corpus


def pack(files: Iterable[Path | str], listing: Path, dataset: Path, deadline: float) -> None:
    """Each file's label is its number, modulo CLASSES."""
    listing.write_text("".join(f"{file} {record % CLASSES}\n" for record, file in enumerate(files)))
    processes.feedline(["pack", "list", listing, dataset], deadline)
