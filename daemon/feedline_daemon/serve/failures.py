"""What a client is told of an exception in the supervisor."""

import logging

from feedline import DaemonError, FeedlineError
from feedline_daemon.common.shortages import shortage

_log = logging.getLogger("feedline")


def explained(error: Exception) -> FeedlineError:
    if isinstance(error, FeedlineError):
        return error.with_traceback(None)  # whose frames would keep a batch's memory alive
    if lacking := shortage(error):
        return DaemonError(f"the daemon is {lacking}")
    _log.error("a request failed", exc_info=error)
    return DaemonError(f"the daemon failed at this request: {error!r}")
