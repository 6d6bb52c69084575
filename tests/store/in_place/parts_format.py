"""A format for the tests: `.part` files, each a pickled list of Records and then the bytes they point to."""

import contextlib
import pickle

from feedline_daemon.store.sources.format import Found, Scan, SourceFormat
from feedline_daemon.store.sources.listing import Listing
from feedline_daemon.store.sources.patterns import files_named, real_path
from feedline_daemon.store.values import Encoded

# Where the bytes start.
DATA = 8192


def find(path):
    files = files_named(path, (".part",))
    return Found(real_path(path), Listing.of(files)) if files else None


class PartsScan(Scan):
    def __init__(self, found, *_):
        self.files, self.parts, self.classes = found.files, len(found.files), ["a", "b"]

    def records(self, part, start):
        return pickle.loads(self.files[part].read_bytes())[start]


FORMAT = SourceFormat(
    find=find,
    scan=lambda *given: contextlib.nullcontext(PartsScan(*given)),
    parser=lambda _: lambda cell: {"image": Encoded(bytes(cell)[::-1])},
)
