"""The feedline daemon."""
