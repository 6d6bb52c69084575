"""The files of the dataset format: columns, LMDB shards and sequences."""
