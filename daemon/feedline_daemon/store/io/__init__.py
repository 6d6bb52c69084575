"""Bytes: files, and ranges of them."""
