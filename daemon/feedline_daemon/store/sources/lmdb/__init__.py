"""Somebody else's LMDB, in any of the layouts that other tools write."""
