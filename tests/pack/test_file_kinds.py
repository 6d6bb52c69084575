import gzip
import pickle
import tarfile
import zipfile

import pytest

from feedline import DatasetError
from feedline_daemon.pack.arrays.groups import read_groups
from feedline_daemon.pack.arrays.labelled import read_arrays
from feedline_daemon.pack.captions.reading import CaptionOptions, read_captions
from feedline_daemon.pack.folder import read_folder
from feedline_daemon.pack.lists.listing import ListOptions, read_lists
from support import photos


def write_tar(path):
    with tarfile.open(path, "w") as archive:
        archive.add(__file__, "a.txt")


def write_zip(path, member):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(member, "x")


WRITERS = {
    "a tar archive": write_tar,
    "a Parquet file": lambda path: path.write_bytes(b"PAR1\x15\x04\x15\x10\0\0PAR1"),
    "a zip archive": lambda path: write_zip(path, "a.jpg"),
    "a spreadsheet": lambda path: write_zip(path, "[Content_Types].xml"),
    "a compressed file": lambda path: path.write_bytes(gzip.compress(b"a.jpg 1")),
    "a pickle": lambda path: path.write_bytes(pickle.dumps([1])),
    "a Git LFS pointer": lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\nsize 1"),
    "a web page": lambda path: path.write_text("<!DOCTYPE html>\n<p>Not found"),
    "an XML document": lambda path: path.write_text('<?xml version="1.0"?>\n<annotation/>'),
    "an image": lambda path: path.write_bytes(photos(1)[0]),
}
READERS = {
    "list": lambda path: read_lists([path], ListOptions(), None),
    "captions": lambda path: read_captions([path], CaptionOptions()),
    "arrays": lambda path: read_arrays(path, data=None, labels=None, axes=None, classes=None),
    "hdf5": lambda path: read_groups(path, ".*", "a"),
    "folder": read_folder,
}


@pytest.mark.parametrize("command", READERS)
@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_of_another_kind_is_called_what_it_is(tmp_path, kind, command):
    WRITERS[kind](tmp_path / "data")
    with pytest.raises(DatasetError, match=f"data is {kind}"):
        READERS[command](tmp_path / "data")


def test_a_folder_of_archives_and_an_unknown_binary_file_are_named(tmp_path):
    write_tar(tmp_path / "0.tar")
    with pytest.raises(DatasetError, match="is a tar archive"):
        read_folder(tmp_path)
    (tmp_path / "data").write_bytes(bytes(range(256)))
    with pytest.raises(DatasetError, match="is a binary file"):
        READERS["list"](tmp_path / "data")
