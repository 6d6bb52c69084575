"""The feedline client."""
