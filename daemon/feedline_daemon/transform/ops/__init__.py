"""The implementation of each op, in the same families as `feedline.ops`."""
