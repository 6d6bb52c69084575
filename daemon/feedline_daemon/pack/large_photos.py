"""The note on photos that have many more pixels than most models take."""

from feedline_daemon.imaging.header import read_header

LARGE_PHOTO = (
    "a photo of 2 megapixels or more is slow to decode whole. If your transform shrinks it, open the stream "
    "with draft=True; without annotations, packing with --resize is faster still"
)

_LEAST_PIXELS = 2_000_000
_LEAST_SHARE = 0.1


def is_large(cell: bytes, max_pixels: int) -> bool:
    header = read_header(cell, max_pixels)
    return header.height * header.width >= _LEAST_PIXELS


def are_rare(count: int, records: int) -> bool:
    """Most collections of small photos have a few large ones."""
    return count < _LEAST_SHARE * records
