"""The feedline client: connect to a daemon, or start a private one, and iterate training batches."""

from . import ops, samplers
from ._local import local
from ._stream.batch import Batch
from ._stream.dataset import DatasetInfo
from ._stream.feed import Feed, connect
from ._stream.stream import Stream
from ._version import __version__
from .ops.python_steps import ValuesOnly
from .protocol.errors import BadRecordError, DaemonError, DatasetError, FeedlineError, StateError, UsageError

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
    "ValuesOnly",
    "__version__",
    "connect",
    "local",
    "ops",
    "samplers",
]
