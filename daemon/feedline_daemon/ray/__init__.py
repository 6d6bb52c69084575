"""A pool of daemons on a Ray cluster. Ray itself is imported on use."""

from .pool import Pool
from .starting import start_pool

__all__ = ["Pool", "start_pool"]
