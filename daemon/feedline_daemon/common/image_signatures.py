"""Telling an image file by its first bytes, without an imaging library."""

import re

DECODED = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n",
    "WebP": rb"RIFF....WEBP",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "BMP": rb"BM....\0\0\0\0|BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "GIF": rb"GIF8[79]a",
    "PNM": rb"P[1-6]\s+[#\d]",
    "JPEG 2000": rb"\0\0\0\x0cjP|\xffO\xffQ",
    "AVIF": rb"....ftyp(?:....){0,6}avi[fs]",
}
# Known only so that a message can name them.
_NOT_DECODED = {
    "HEIC": rb"....ftyp(?:hei[cxms]|hev[cx]|m[is]f1)",
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "OpenEXR": rb"v/1\x01",
    "Radiance HDR": rb"#\?R(?:ADIANCE|GBE)",
    "PAM": rb"P7\s",
    "PFM": rb"P[Ff]\s+\d",
    "Photoshop": rb"8BPS",
    "ICO": rb"\0\0\x01\0[^\0]\0",
    "QOI": rb"qoif",
    "DICOM": rb".{128}DICM",
    "FITS": rb"SIMPLE  =",
    "SVG": rb"(?:<\?xml.*)?<svg",
}
_PATTERNS = {name: re.compile(pattern, re.DOTALL) for name, pattern in (DECODED | _NOT_DECODED).items()}
_IMAGE = re.compile(b"|".join(DECODED.values()), re.DOTALL)


def is_image(data: bytes | memoryview) -> bool:
    return _IMAGE.match(data[:64]) is not None


def format_of(data: bytes) -> str | None:
    return next((name for name, pattern in _PATTERNS.items() if pattern.match(data, 0, 256)), None)
