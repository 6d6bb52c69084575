"""Datasets on disk: the manifest, columns and LMDB shards. docs/formats.md describes the bytes."""
