"""Facing the workers: which part of which batch is made next, by whom, and in what memory."""
