"""Somebody else's LMDB, served in place through an index in the user's cache."""
