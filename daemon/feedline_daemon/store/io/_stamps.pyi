def stamps(folder: int, names: bytes, /) -> bytes:
    """A STAMP for each name, which a zero byte ends; all zeros for one that is missing. Raises OSError."""
