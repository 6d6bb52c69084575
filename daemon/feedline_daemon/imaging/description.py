"""What is known of an image before its pixels are decoded, and the error for one that does not decode."""

from typing import NamedTuple, TypeAlias

from .orientation import UPRIGHT

CONVERT = "convert it to PNG or JPEG"
STORE_AS_ARRAY = "convert it to 8-bit gray or RGB, or store its values as an array with DatasetWriter"

Box: TypeAlias = tuple[int, int, int, int]  # x, y, width and height


class BadImage(Exception):
    """An image does not decode. The message is a short cause, such as "the JPEG is truncated"."""


class Header(NamedTuple):
    format: str
    height: int  # as stored, before the orientation is applied
    width: int
    orientation: int = UPRIGHT
    bits: int = 8  # of one sample
    signed: bool = False
    inverted: bool = False  # zero is white
    white: int | None = None  # the stored value of white, where the codec does not scale by it
    for_pillow: bool = False  # OpenCV would refuse it, or give wrong pixels
    note: str = ""  # what the file holds that its 8-bit RGB picture does not
