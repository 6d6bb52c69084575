"""Telling an image file by its first bytes, without an imaging library."""

import re

_IMAGE = re.compile(
    rb"\xff\xd8\xff|\x89PNG\r\n|RIFF....WEBP|GIF8[79]a|II[*+]\0|MM\0[*+]|BM....\0\0\0\0|P[1-6]\s+[#\d]"
    rb"|\0\0\0\x0cjP|\xffO\xffQ",
    re.DOTALL,
)


def is_image(data: bytes | memoryview) -> bool:
    return _IMAGE.match(data[:32]) is not None
