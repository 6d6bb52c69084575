"""From what users have (folders, lists) to a dataset."""
