"""What the datasets of these tests hold."""

import zlib

from support import encoded, picture

CLASSES = {
    "pets": ["cat", "dog", "fish"],
    "farm": ["cow", "dog", "cat", "hen"],
    "damaged": ["dog"],
    "folder": ["ant", "dog"],
}
SIZES = {"pets": 30, "farm": 12, "damaged": 6, "database": 5, "folder": 8}


def class_of(name, record):
    """Sorted, and of unequal size."""
    return CLASSES[name][int((record / SIZES[name]) ** 2 * len(CLASSES[name]))]


def image_of(name, record):
    return encoded(picture(zlib.crc32(name.encode()) + record))


def rows_of(stream, *names):
    """The valid rows of one epoch, as tuples of these fields; "index" is the attribute."""
    return [
        tuple(_plain(batch.index[row] if name == "index" else batch[name][row]) for name in names)
        for batch in stream
        for row in batch.valid.nonzero()[0]
    ]


def _plain(value):
    return value.tolist() if hasattr(value, "tolist") else value


def indices(feed, datasets, **options):
    stream = feed.stream(datasets, **{"batch_size": 7, "fields": ["label"]} | options)
    return [index for (index,) in rows_of(stream, "index")]
