"""What every layout provides."""

from ..format import Values
from ..options import SourceOptions
from .database import Database


class DatabaseLayout:
    """How samples lie in a database. By default each key that is not metadata is one sample."""

    def __init__(self, options: SourceOptions) -> None:
        self.options = options

    def settle(self, database: Database, keys: list[bytes]) -> list[bytes]:
        """The samples' keys in sample order. Also fills in `options` with what the database shows."""
        return sorted(keys, key=int) if all(map(bytes.isdigit, keys)) else keys

    def parse(self, value: bytes | memoryview) -> Values:
        """A sample's fields. Raises UnreadableError."""
        raise NotImplementedError

    def beside(self, database: Database, key: bytes) -> Values:
        """Small fields that the sample keeps under other keys."""
        return {}
