"""Times feedline against its peers. docs/performance.md gives the method."""


class BenchmarkError(Exception):
    """A measurement could not be made, or would not mean what it claims."""
