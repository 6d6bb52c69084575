"""Datasets on disk: packed, or served in place through an index. docs/formats.md describes the bytes."""
