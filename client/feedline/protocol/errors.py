"""The errors that feedline raises, on either side of the wire."""


class FeedlineError(Exception):
    """The base of every feedline error."""


class UsageError(FeedlineError, ValueError):
    """An argument, a setting or a request is wrong, or past a limit."""


class DatasetError(FeedlineError):
    """A dataset or a source cannot be read or written."""


class BadRecordError(DatasetError):
    """One record fails its checksum, does not decode, or kills its workers."""


class StateError(FeedlineError, ValueError):
    """A saved state does not belong to this stream."""


class DaemonError(FeedlineError):
    """The daemon cannot be started or reached, or failed at its own work."""
