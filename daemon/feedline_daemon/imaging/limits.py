"""Limits that the supervisor needs too. This module does not import OpenCV."""

DEFAULT_MAX_PIXELS = 128_000_000
