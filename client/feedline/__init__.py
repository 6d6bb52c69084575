"""The feedline client: connect to a daemon, or start a private one, and iterate training batches."""

from . import ops, samplers
from ._batch import Batch
from ._errors import BadRecordError, DaemonError, DatasetError, FeedlineError, StateError, UsageError
from ._feed import DatasetInfo, Feed, connect
from ._local import local
from ._stream import Stream
from ._version import __version__

__all__ = [
    "BadRecordError",
    "Batch",
    "DaemonError",
    "DatasetError",
    "DatasetInfo",
    "Feed",
    "FeedlineError",
    "StateError",
    "Stream",
    "UsageError",
    "__version__",
    "connect",
    "local",
    "ops",
    "samplers",
]
