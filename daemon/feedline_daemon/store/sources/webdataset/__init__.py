"""WebDataset: tar files in which neighbouring members of one name, but for their extension, make a sample."""
