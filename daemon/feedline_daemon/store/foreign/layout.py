"""What every layout provides."""

from typing import Any

from .database import Database
from .options import Reading

Values = dict[str, Any]


def spread(keys: list[bytes], count: int) -> list[bytes]:
    """At most this many, from all over. Several records decide each question, so that a bad one does not."""
    return keys[:: -(-len(keys) // count)]


class UnreadableError(ValueError):
    """One value is not what its layout says."""


class Layout:
    """How samples lie in a database. By default each key that is not metadata is one sample."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading

    def settle(self, database: Database, keys: list[bytes]) -> list[bytes]:
        """The samples' keys in sample order. Also fills in `reading` with what the database shows."""
        return sorted(keys, key=int) if all(map(bytes.isdigit, keys)) else keys

    def parse(self, value: bytes | memoryview) -> Values:
        """A sample's fields. Raises UnreadableError."""
        raise NotImplementedError

    def beside(self, database: Database, key: bytes) -> Values:
        """Small fields that the sample keeps under other keys."""
        return {}
