"""Looking at a dataset: what it holds, and whether all of it is sound."""
